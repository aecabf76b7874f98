//! The window functions that stand for Serac's range operators in a logical plan.
//!
//! DataFusion's rules already know what a window needs: all rows of its input, so no filter or limit moves below it.
//! Parameters and qualified names reach through it, and it unparses. A physical rule then puts the operator in its place.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Documentation, Expr, PartitionEvaluator, Signature, SortExpr, WindowUDF, WindowUDFImpl,
};

use super::arguments::{ANY_ARGUMENTS, only_for_plans, range_count};
use super::range_partition_id::not_planned;
use crate::layout::RangeIds;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RangeWindow {
    /// `(key, n [, is_needed]) OVER ()`, for `range_partition_id`.
    Id,
    /// `(n) OVER (ORDER BY keys)`: even ranges, which may split a heavy key.
    Number,
    /// The same, where each range is to be a partition.
    Partition,
    /// `(n) OVER (ORDER BY columns)`: balanced cells.
    Cell,
}

impl RangeWindow {
    pub(super) const ALL: [Self; 4] = [Self::Id, Self::Number, Self::Partition, Self::Cell];

    pub(crate) fn call(self, arguments: Vec<Expr>, order: Vec<SortExpr>) -> Expr {
        let mut call = WindowFunction::new(Arc::new(WindowUDF::from(self)), arguments);
        call.params.order_by = order;
        Expr::from(call)
    }

    /// The name that users know it by.
    pub(crate) fn function(self) -> &'static str {
        match self {
            Self::Id => "range_partition_id",
            Self::Number | Self::Partition => "repartition_by_range",
            Self::Cell => "cluster_by",
        }
    }

    pub(crate) fn ranges(self, value: Option<&ScalarValue>) -> Result<usize> {
        range_count(self.function(), value)
    }
}

impl WindowUDFImpl for RangeWindow {
    fn name(&self) -> &str {
        match self {
            Self::Id => "serac_range_id",
            Self::Number => "serac_range_number",
            Self::Partition => "serac_range_partition",
            Self::Cell => "serac_cell_number",
        }
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXTS: LazyLock<[Documentation; 4]> =
            LazyLock::new(|| RangeWindow::ALL.map(|own| only_for_plans(own.name())));
        Some(&TEXTS[*self as usize])
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        match (self, args.input_fields().len()) {
            (Self::Id, 2 | 3) | (Self::Number | Self::Partition | Self::Cell, 1) => {
                Ok(Field::new(args.name(), DataType::Int32, false).into())
            }
            _ => plan_err!("{} is a part of Serac's plans; call {}", self.name(), self.function()),
        }
    }

    fn partition_evaluator(&self, _args: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(*self))
    }
}

/// In memory, for a window that has partitions. A correlated subquery gets one for each outer row.
impl PartitionEvaluator for RangeWindow {
    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if *self != Self::Id {
            return not_planned(self.function());
        }
        let count = if rows == 0 { ScalarValue::from(1) } else { ScalarValue::try_from_array(&values[1], 0)? };
        Ok(Arc::new(RangeIds::from_values(&values[0], self.ranges(Some(&count))?)?.column_of(&values[0])?))
    }
}
