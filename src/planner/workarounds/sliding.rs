//! An aggregate over a sliding frame, computed anew for each row.
//!
//! DataFusion subtracts the rows that leave the frame. A NaN then never leaves, and 1e20 takes the small numbers with it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use itertools::Itertools;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Recomputed(pub(super) Arc<AggregateUDF>);

impl AggregateUDFImpl for Recomputed {
    fn name(&self) -> &str {
        "recomputed"
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn default_value(&self, of: &DataType) -> Result<ScalarValue> {
        self.0.default_value(of)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let call =
            AggregateExprBuilder::new(Arc::clone(&self.0), args.exprs.into()).schema(Arc::new(args.schema.clone()));
        Ok(Box::new(Frame { call: call.alias(args.name).with_distinct(args.is_distinct).build()?, rows: vec![] }))
    }
}

#[derive(Debug)]
struct Frame {
    call: AggregateFunctionExpr,
    /// A column for each argument.
    rows: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.rows = match self.rows.is_empty() {
            true => values.into(),
            false => self.rows.iter().zip(values).map(|(old, new)| concat(&[old, new])).try_collect()?,
        };
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let gone = values[0].len();
        self.rows.iter_mut().for_each(|column| *column = column.slice(gone, column.len() - gone));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut fresh = self.call.create_accumulator()?;
        if !self.rows.is_empty() {
            fresh.update_batch(&self.rows)?;
        }
        fresh.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.rows.iter().map(Array::get_array_memory_size).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window's frame has no partial state")
    }

    fn merge_batch(&mut self, _states: &[ArrayRef]) -> Result<()> {
        internal_err!("a window's frame has no partial state")
    }
}

#[test]
fn datafusion_still_needs_it() {
    let sums = "SELECT sum(CASE WHEN id = 1 THEN 1e20 ELSE 1.0 END) OVER (ORDER BY id ROWS CURRENT ROW) AS s FROM t";
    super::still_wrong::still_wrong(&format!("SELECT min(s) FROM ({sums})"), "1.0");
}
