//! `hilbert_point(bits, n, index)`

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, ListArray};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Int64Type, UInt64Type};
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};

use super::arguments::{ANY_ARGUMENTS, constant, documentation, on_arrays, scalar};
use super::hilbert_index::bits;
use crate::layout::{Hilbert, MAX_DIMENSIONS, plain_type};

/// The coordinates at a position on the Hilbert curve, as a list.
pub fn hilbert_point(bits: u32, dimensions: usize, index: Expr) -> Expr {
    ScalarUDF::from(HilbertPoint).call(vec![lit(i64::from(bits)), lit(dimensions as u64), index])
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct HilbertPoint;

impl ScalarUDFImpl for HilbertPoint {
    fn name(&self) -> &str {
        "hilbert_point"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXT: LazyLock<Documentation> = LazyLock::new(|| {
            documentation(
                "hilbert_point(bits, n, index)",
                "The n coordinates at a position on the Hilbert curve, as a list.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [_, _, index] = types else {
            return plan_err!("hilbert_point takes 3 arguments: bits, the number of columns and an index");
        };
        match plain_type(index) {
            of if of.is_integer() || of.is_binary() || of.is_null() => Ok(DataType::new_list(DataType::Int64, true)),
            other => plan_err!("hilbert_point takes an integer or binary index, not {other}"),
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let dimensions =
            constant(self.name(), "the number of columns", scalar(&args.args[1]), 2..=MAX_DIMENSIONS as i64)?;
        let curve = Hilbert::new(bits(self.name(), scalar(&args.args[0]))?, dimensions as usize)?;
        let point = |index: &[u8]| {
            curve.point(index).map(|point| point.into_iter().map(|coordinate| Some(i64::from(coordinate))))
        };
        on_arrays(&args.args[2..], |columns| {
            let points: Result<Vec<_>> = if plain_type(columns[0].data_type()).is_binary() {
                cast(&columns[0], &DataType::BinaryView)?
                    .as_binary_view()
                    .iter()
                    .map(|index| index.map(point).transpose())
                    .collect()
            } else {
                let indexes = cast_with_options(
                    &columns[0],
                    &DataType::UInt64,
                    &CastOptions { safe: false, ..CastOptions::default() },
                );
                let indexes = indexes.map_err(|_| exec_datafusion_err!("the index is out of range: it is negative"))?;
                indexes
                    .as_primitive::<UInt64Type>()
                    .iter()
                    .map(|index| index.map(|index| point(&index.to_be_bytes())).transpose())
                    .collect()
            };
            Ok(Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(points?)))
        })
    }
}
