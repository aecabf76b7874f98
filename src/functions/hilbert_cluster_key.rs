//! `hilbert_cluster_key(num_ranges, c1, …, cn)`

use std::sync::LazyLock;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};

use super::arguments::{ANY_ARGUMENTS, documentation, range_count};
use super::hilbert_index::{hilbert_index, index_field};
use super::range_partition_id::{not_planned, range_partition_id};
use crate::layout::{Hilbert, check_orderable};

/// The Hilbert index of each column's [`range_partition_id`].
pub fn hilbert_cluster_key(ranges: usize, columns: Vec<Expr>) -> Expr {
    ScalarUDF::from(HilbertClusterKey).call([vec![lit(ranges as u64)], columns].concat())
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct HilbertClusterKey;

impl HilbertClusterKey {
    /// What a call stands for.
    pub(crate) fn expand(&self, arguments: &[Expr]) -> Result<Expr> {
        let ranges = self.ranges(arguments.first().and_then(Expr::as_literal))?;
        Ok(hilbert_index(
            ranges.ilog2() + 1,
            arguments[1..].iter().map(|column| range_partition_id(column.clone(), ranges)).collect(),
        ))
    }

    fn ranges(&self, value: Option<&ScalarValue>) -> Result<usize> {
        range_count(self.name(), value)
    }
}

impl ScalarUDFImpl for HilbertClusterKey {
    fn name(&self) -> &str {
        "hilbert_cluster_key"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXT: LazyLock<Documentation> = LazyLock::new(|| {
            documentation(
                "hilbert_cluster_key(num_ranges, c1, ..., cn)",
                "The Hilbert index of the range_partition_id of 2 to 9 columns of any orderable type.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on a constant argument", self.name())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let ranges = args.scalar_arguments[0].map_or(Ok(1), |value| self.ranges(Some(value)))?;
        args.arg_fields.iter().try_for_each(|column| check_orderable(column.data_type()))?;
        Ok(index_field(self.name(), Hilbert::new(ranges.ilog2() + 1, args.arg_fields.len() - 1)?))
    }

    fn invoke_with_args(&self, _args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        not_planned(self.name())
    }
}
