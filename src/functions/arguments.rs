//! Checks and conversions that the functions' arguments share.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, DocSection, Documentation, Signature, Volatility};

use crate::layout::{MAX_RANGES, plain_type};

/// The functions check their own arguments, so that an error can name the cause.
pub(crate) static ANY_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));

pub(super) fn documentation(syntax: &str, description: &str) -> Documentation {
    Documentation::builder(
        DocSection { include: true, label: "Serac Functions", description: None },
        description,
        syntax,
    )
    .build()
}

/// For a function that is registered only so that the SQL of a plan runs. Listings leave its section out.
pub(crate) fn only_for_plans(name: &str) -> Documentation {
    let section = DocSection { include: false, label: "Serac's Plans", description: None };
    Documentation::builder(section, "A part of Serac's plans, not meant to be written by hand.", format!("{name}(...)"))
        .build()
}

/// An argument that must be the same integer for every row.
pub(super) fn constant(
    function: &str,
    what: &str,
    value: Option<&ScalarValue>,
    valid: RangeInclusive<i64>,
) -> Result<i64> {
    let expected = format!("{function} takes a constant integer from {} to {} as {what}", valid.start(), valid.end());
    let Some(value) = value else { return plan_err!("{expected}") };
    match value.cast_to(&DataType::Int64) {
        Ok(ScalarValue::Int64(Some(number))) if value.data_type().is_integer() && valid.contains(&number) => Ok(number),
        _ => plan_err!("{expected}, not {value}"),
    }
}

pub(super) fn range_count(function: &str, value: Option<&ScalarValue>) -> Result<usize> {
    constant(function, "the number of ranges", value, 1..=MAX_RANGES as i64).map(|count| count as usize)
}

pub(super) fn scalar(value: &ColumnarValue) -> Option<&ScalarValue> {
    if let ColumnarValue::Scalar(scalar) = value { Some(scalar) } else { None }
}

pub(super) fn check_integers(function: &str, columns: &[FieldRef]) -> Result<()> {
    match columns.iter().map(|column| plain_type(column.data_type())).find(|of| !of.is_integer() && !of.is_null()) {
        Some(other) => {
            plan_err!("{function} takes integers, not {other}; range_partition_id turns any column into one")
        }
        None => Ok(()),
    }
}

/// The low 32 bits of integers that must lie in `valid`. NULL counts as 0.
pub(super) fn coordinates(function: &str, column: &ArrayRef, valid: RangeInclusive<i64>) -> Result<Vec<u32>> {
    let out_of_range = |value: &dyn ToString| {
        exec_datafusion_err!(
            "{function}: {} is out of range; it takes {} to {}",
            value.to_string(),
            valid.start(),
            valid.end()
        )
    };
    let longs = cast_with_options(column, &DataType::Int64, &CastOptions { safe: false, ..CastOptions::default() });
    let longs = longs.map_err(|_| out_of_range(&"a value"))?;
    let longs = longs.as_primitive::<Int64Type>();
    let filled: Vec<i64>;
    let values: &[i64] = match longs.null_count() {
        0 => longs.values(),
        _ => {
            filled = longs.iter().map(Option::unwrap_or_default).collect();
            &filled
        }
    };
    // A check without an early exit runs in vector registers.
    if !values.iter().fold(true, |all, value| all & (value >= valid.start()) & (value <= valid.end())) {
        return Err(out_of_range(values.iter().find(|value| !valid.contains(value)).unwrap_or(&0)));
    }
    Ok(values.iter().map(|value| *value as u32).collect())
}

/// Applies `compute` to the arguments as arrays. Constant arguments give a constant.
pub(crate) fn on_arrays(
    arguments: &[ColumnarValue],
    compute: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = compute(&ColumnarValue::values_to_arrays(arguments)?)?;
    match arguments.iter().all(|argument| scalar(argument).is_some()) {
        true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
        false => Ok(ColumnarValue::Array(result)),
    }
}
