//! `hilbert_index(bits, c1, …, cn)`

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, BinaryArray, Int64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};
use itertools::Itertools;

use super::arguments::{ANY_ARGUMENTS, check_integers, constant, coordinates, documentation, on_arrays, scalar};
use crate::layout::Hilbert;

/// The position on the Hilbert curve of 2 to 9 integers of `bits` bits each.
pub fn hilbert_index(bits: u32, columns: Vec<Expr>) -> Expr {
    ScalarUDF::from(HilbertIndex).call([vec![lit(i64::from(bits))], columns].concat())
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct HilbertIndex;

impl ScalarUDFImpl for HilbertIndex {
    fn name(&self) -> &str {
        "hilbert_index"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXT: LazyLock<Documentation> = LazyLock::new(|| {
            documentation(
                "hilbert_index(bits, c1, ..., cn)",
                "The position on the Hilbert curve of 2 to 9 integers. NULL counts as 0.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on a constant argument", self.name())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        // A planning rule makes any other constant a literal, and the type is then found again.
        let bits = args.scalar_arguments[0].map_or(Ok(1), |value| bits(self.name(), Some(value)))?;
        check_integers(self.name(), &args.arg_fields[1..])?;
        Ok(index_field(self.name(), Hilbert::new(bits, args.arg_fields.len() - 1)?))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bits = bits(self.name(), args.args.first().and_then(scalar))?;
        let curve = Hilbert::new(bits, args.args.len() - 1)?;
        on_arrays(&args.args[1..], |columns| {
            let columns: Vec<_> =
                columns.iter().map(|column| coordinates(self.name(), column, 0..=(1 << bits) - 1)).try_collect()?;
            let columns = columns.iter().map(Vec::as_slice).collect_vec();
            match curve.index_bits() {
                ..64 => Ok(Arc::new(Int64Array::from(
                    curve.index(&columns)?.into_iter().map(|index| index as i64).collect_vec(),
                ))),
                _ => equal_width_binary(curve.index_bytes(&columns)?, curve.index_width()),
            }
        })
    }
}

pub(super) fn bits(function: &str, value: Option<&ScalarValue>) -> Result<u32> {
    constant(function, "the number of bits", value, 1..=32).map(|bits| bits as u32)
}

pub(super) fn index_field(name: &str, curve: Hilbert) -> FieldRef {
    Arc::new(Field::new(name, if curve.index_bits() < 64 { DataType::Int64 } else { DataType::Binary }, false))
}

pub(super) fn equal_width_binary(bytes: Vec<u8>, width: usize) -> Result<ArrayRef> {
    Ok(Arc::new(BinaryArray::try_new(
        OffsetBuffer::from_repeated_length(width, bytes.len() / width),
        bytes.into(),
        None,
    )?))
}
