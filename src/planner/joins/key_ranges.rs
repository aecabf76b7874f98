//! The least and greatest keys of a join's left side, by which the right side skips files.
//!
//! DataFusion's join finds them as it builds its hash table, which in rounds comes after the right side has been read.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{NullEquality, Result};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::conjunction;
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;

/// By the index of the key.
pub(super) struct KeyRanges(Vec<(usize, MinAccumulator, MaxAccumulator)>);

impl KeyRanges {
    pub(super) fn new(join: &HashJoinExec) -> Result<Self> {
        let mut ranges = vec![];
        for (key, (left, _)) in join.on().iter().enumerate() {
            let of = left.data_type(&join.left().schema())?;
            // A range would leave out NULL, NaN and one of the zeros.
            let has_range = of.is_integer()
                || of.is_decimal()
                || matches!(of, DataType::Date32 | DataType::Timestamp(..))
                || of.is_string();
            if has_range && join.null_equality() == NullEquality::NullEqualsNothing {
                ranges.push((key, MinAccumulator::try_new(&of)?, MaxAccumulator::try_new(&of)?));
            }
        }
        Ok(Self(ranges))
    }

    pub(super) fn observe(&mut self, keys: &[ArrayRef]) -> Result<()> {
        self.0.iter_mut().try_for_each(|(key, least, greatest)| {
            least.update_batch(&keys[*key..=*key])?;
            greatest.update_batch(&keys[*key..=*key])
        })
    }

    /// Fills in the filter that DataFusion has given the right side, if it has.
    pub(super) fn tell(&mut self, join: &HashJoinExec) -> Result<()> {
        let mut conditions = vec![];
        for (key, least, greatest) in &mut self.0 {
            for (operator, bound) in [(Operator::GtEq, least.evaluate()?), (Operator::LtEq, greatest.evaluate()?)] {
                conditions.push(Arc::new(BinaryExpr::new(Arc::clone(&join.on()[*key].1), operator, lit(bound))) as _);
            }
        }
        let (condition, filters) = (conjunction(conditions), join.dynamic_expressions_produced());
        for filter in filters.iter().filter_map(|filter| filter.downcast_ref::<DynamicFilterPhysicalExpr>()) {
            filter.update(Arc::clone(&condition))?;
            filter.mark_complete();
        }
        Ok(())
    }
}
