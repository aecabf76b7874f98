//! `interleave_bits(c1, …, cn)`

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use itertools::Itertools;

use super::arguments::{ANY_ARGUMENTS, check_integers, coordinates, documentation, on_arrays};
use super::hilbert_index::equal_width_binary;

/// The Z-order of 32-bit integers, first column most significant.
pub fn interleave_bits(columns: Vec<Expr>) -> Expr {
    ScalarUDF::from(InterleaveBits).call(columns)
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct InterleaveBits;

impl ScalarUDFImpl for InterleaveBits {
    fn name(&self) -> &str {
        "interleave_bits"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXT: LazyLock<Documentation> = LazyLock::new(|| {
            documentation(
                "interleave_bits(c1, ..., cn)",
                "The Z-order of 32-bit integers, in 4n bytes. NULL counts as 0.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Binary)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        check_integers(self.name(), args.arg_fields)?;
        Ok(Arc::new(Field::new(self.name(), DataType::Binary, false)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&args.args, |columns| {
            let columns: Vec<_> = columns
                .iter()
                .map(|column| coordinates(self.name(), column, i32::MIN.into()..=u32::MAX.into()))
                .try_collect()?;
            equal_width_binary(
                crate::layout::interleave_bits(&columns.iter().map(Vec::as_slice).collect_vec())?,
                4 * columns.len(),
            )
        })
    }
}
