//! Casts that mean the same wherever they are moved.
//!
//! DataFusion moves a cast from a column to the constant that it is compared with, and applies it to a file's
//! bounds or to a sort order, also when it rounds, fails or wraps around. So only a cast that keeps every value
//! stays a cast, and the others become a function that it cannot see through.

use std::cmp::Ordering;

use datafusion::arrow::compute::CastOptions;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::format::DEFAULT_FORMAT_OPTIONS;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, Operator, binary_expr, cast, lit, try_cast};

use super::floats::key;
use super::fractions::{to_decimals, to_doubles};
use super::zones::is_utc;
use crate::functions::on_arrays;
use crate::planner::tree::{Compute, Kernel, as_last};

/// These two take a value, the name of the type to cast to, which a plan's SQL needs, and a NULL of that type.
pub(crate) const CAST: Kernel = Kernel {
    name: "cast_as",
    returns: as_last,
    run: Compute::OnValues(|values| convert(values, false)),
    may_fail: true,
};
pub(crate) const TRY_CAST: Kernel = Kernel {
    name: "try_cast_as",
    returns: as_last,
    run: Compute::OnValues(|values| convert(values, true)),
    may_fail: false,
};

pub(crate) fn null_of(of: &DataType) -> Result<Expr> {
    ScalarValue::try_from(of).map(lit)
}

fn convert(values: &[ColumnarValue], is_safe: bool) -> Result<ColumnarValue> {
    match (values[0].data_type(), values[2].data_type()) {
        (DataType::Float32 | DataType::Float64, DataType::Decimal128(precision, scale @ 0..)) => {
            on_arrays(&values[..1], |floats| to_decimals(&floats[0], precision, scale, is_safe))
        }
        (DataType::Decimal128(_, scale), DataType::Float64) => {
            on_arrays(&values[..1], |decimals| Ok(to_doubles(&decimals[0], scale)))
        }
        (_, to) => values[0].cast_to(&to, Some(&CastOptions { safe: is_safe, format_options: DEFAULT_FORMAT_OPTIONS })),
    }
}

pub(super) fn lower(value: Expr, to: &DataType, is_try: bool, schema: &DFSchema) -> Result<Expr> {
    let from = value.get_type(schema)?;
    Ok(match () {
        () if from == *to => value,
        () if keeps_values(&from, to) => cast(value, to.clone()),
        () if to.is_nested() && is_try => try_cast(value, to.clone()),
        () if to.is_nested() => cast(value, to.clone()),
        () if is_try || !may_fail(&from, to) => TRY_CAST.call([value, lit(to.to_string()), null_of(to)?]),
        () => CAST.call([value, lit(to.to_string()), null_of(to)?]),
    })
}

/// The digits before the point that every value of an exact type fits in, and those after it.
fn digits(of: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match of {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal32(all, scale) | Decimal64(all, scale) | Decimal128(all, scale) | Decimal256(all, scale) => {
            (i16::from(*all) - i16::from(*scale), (*scale).into())
        }
        _ => return None,
    })
}

/// Whether the cast never fails, and keeps values apart and in order.
pub(super) fn keeps_values(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let is_binary = |of: &DataType| matches!(of, Binary | LargeBinary | BinaryView);
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (Float32, Float64) | (Int8 | Int16, Float32) | (Int8 | Int16 | Int32, Float64) => true,
        (Dictionary(_, values), _) => keeps_values(values, to),
        _ if from.is_integer() && to.is_integer() => {
            from.primitive_width() < to.primitive_width() && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        _ if to.is_decimal() => digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1),
        (Date32, Timestamp(TimeUnit::Microsecond, zone)) => zone.as_deref().is_none_or(is_utc),
        (Timestamp(from_unit, from_zone), Timestamp(to_unit, to_zone)) => {
            from_unit == to_unit && (from_zone.is_some() || to_zone.as_deref().is_none_or(is_utc))
        }
        _ => {
            (from.is_string() && to.is_string())
                || ((is_binary(from) || matches!(from, FixedSizeBinary(_))) && is_binary(to))
        }
    }
}

pub(super) fn may_fail(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let is_total = match (from, to) {
        (Timestamp(..), Date32 | Time64(_)) | (Time64(_), Time64(_)) => true,
        (Timestamp(TimeUnit::Nanosecond, Some(_)), Timestamp(..)) => true,
        (Boolean, _) => to.is_numeric() || to.is_string(),
        _ if to.is_string() => from.is_numeric() || from.is_temporal(),
        _ => from.is_numeric() && (to.is_floating() || *to == Boolean),
    };
    !is_total && !keeps_values(from, to)
}

/// What `expr` casts, and its type, if a comparison with `literal` can be made in that type.
fn uncast<'a>(expr: &'a Expr, literal: &ScalarValue, schema: &DFSchema) -> Option<(&'a Expr, DataType)> {
    let value = match expr {
        Expr::Cast(cast) => cast.expr.as_ref(),
        _ => &CAST.arguments(expr).or(TRY_CAST.arguments(expr))?[0],
    };
    let (from, to) = (value.get_type(schema).ok()?, literal.data_type());
    let is_in_order = match (&from, literal) {
        (DataType::Timestamp(TimeUnit::Microsecond, zone), ScalarValue::TimestampNanosecond(_, same)) => {
            zone == same && CAST.arguments(expr).is_some()
        }
        (DataType::Time64(TimeUnit::Microsecond), ScalarValue::Time64Nanosecond(_)) => true,
        // Up to there a double holds every integer.
        (DataType::Int64, ScalarValue::Float64(Some(number))) => number.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64,
        (DataType::Null, _) => false,
        _ => keeps_values(&from, &to),
    };
    is_in_order.then_some((value, from))
}

/// The value of the type `to` that is nearest to `literal` on one side, and on which.
fn neighbour(literal: &ScalarValue, to: &DataType) -> Option<(ScalarValue, Ordering)> {
    let near = literal.cast_to(to).ok().filter(|near| !near.is_null())?;
    // Scalars are in the total order of floats, in which -0.0 is below 0.0 and some NaNs are below all numbers.
    let compared = |value: ScalarValue| key(lit(value), &literal.data_type()).as_literal().cloned();
    let side = compared(near.cast_to(&literal.data_type()).ok()?)?.partial_cmp(&compared(literal.clone())?)?;
    Some((near, side))
}

/// `value op literal` without the cast around `value`, so that files can be skipped by it.
pub(super) fn compare_uncast(value: &Expr, op: Operator, literal: &ScalarValue, schema: &DFSchema) -> Option<Expr> {
    use Operator::*;
    let (value, of) = uncast(value, literal, schema)?;
    let ((near, side), value, unknown) = (neighbour(literal, &of)?, value.clone(), lit(ScalarValue::Boolean(None)));
    let op = match (side, op) {
        (Ordering::Equal, _) => op,
        (_, Eq) => return Some(value.is_null().and(unknown)),
        (_, NotEq) => return Some(value.is_not_null().or(unknown)),
        (_, IsDistinctFrom | IsNotDistinctFrom) => return None,
        (Ordering::Less, Gt | GtEq) => Gt,
        (Ordering::Less, _) => LtEq,
        (Ordering::Greater, Gt | GtEq) => GtEq,
        (Ordering::Greater, _) => Lt,
    };
    Some(binary_expr(value, op, lit(near)))
}

/// Likewise for a list of literals, of which those that no value can equal are left out.
pub(super) fn list_uncast(value: &Expr, list: &[Expr], schema: &DFSchema) -> Option<(Expr, Vec<Expr>)> {
    let mut kept = vec![];
    let (inner, of) = uncast(value, list.first()?.as_literal()?, schema)?;
    for literal in list.iter().map(Expr::as_literal) {
        uncast(value, literal?, schema)?;
        match neighbour(literal?, &of)? {
            (near, Ordering::Equal) => kept.push(lit(near)),
            _ => continue,
        }
    }
    (!kept.is_empty()).then(|| (inner.clone(), kept))
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT count(*) FROM t WHERE TRY_CAST(id * 3000000000 AS INT) > 1", "0");
}
