//! Spark's names for what SQL or DataFusion has under another.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::expr_fn as plain;
use datafusion::functions_nested::expr_fn::{array_element, array_length, array_sort};
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit, when};
use datafusion_spark::function::{bitwise, hash};

use super::computed::{exactly, or_last};
use crate::functions::expansion::Scalar;

fn of_one(arguments: Vec<Expr>, expand: impl FnOnce(Expr) -> Expr) -> Option<Result<Expr>> {
    exactly(arguments).map(|[value]| Ok(expand(value)))
}

fn of_two(arguments: Vec<Expr>, expand: impl FnOnce(Expr, Expr) -> Expr) -> Option<Result<Expr>> {
    exactly(arguments).map(|[one, other]| Ok(expand(one, other)))
}

pub(super) fn all() -> Vec<Scalar> {
    vec![
        Scalar::new("if(condition, then, otherwise)", "One of two values.", |arguments| {
            exactly(arguments).map(|[condition, then, otherwise]| when(condition, then).otherwise(otherwise))
        })
        .taking(|of| *of == DataType::Boolean),
        Scalar::new("mod(a, b)", "The remainder, with the sign of a.", |own| of_two(own, |a, b| a % b)),
        Scalar::new("pmod(a, b)", "The remainder, not below 0 for a positive b.", |own| {
            let [a, b] = exactly(own).filter(|both| !both.iter().any(Expr::is_volatile))?;
            let rest = a % b.clone();
            Some(when(rest.clone().lt(lit(0)), (rest.clone() + b.clone()) % b).otherwise(rest))
        }),
        Scalar::new("try_divide(a, b)", "The quotient as a double, or NULL if b is 0.", |own| {
            of_two(own, |a, b| cast(a, DataType::Float64) / plain::nullif(cast(b, DataType::Float64), lit(0.0)))
        }),
        Scalar::new("isnull(value)", "Whether it is NULL.", |own| of_one(own, Expr::is_null)),
        Scalar::new("isnotnull(value)", "Whether it is not NULL.", |own| of_one(own, Expr::is_not_null)),
        Scalar::new("sign(number)", "-1, 0 or 1.", |own| {
            of_one(own, |value| plain::signum(cast(value, DataType::Float64)))
        }),
        Scalar::new("ceiling(number)", "As ceil.", |own| of_one(own, plain::ceil)),
        Scalar::new("lcase(text)", "As lower.", |own| of_one(own, plain::lower)),
        Scalar::new("ucase(text)", "As upper.", |own| of_one(own, plain::upper)),
        Scalar::new("space(count)", "So many spaces.", |own| of_one(own, |count| plain::repeat(lit(" "), count))),
        Scalar::new("char(code)", "The character of that code modulo 256, or '' if it is negative.", |own| {
            let [code] = exactly(own).filter(|[code]| !code.is_volatile())?;
            let code = cast(code, DataType::Int64);
            Some(when(code.clone().lt(lit(0i64)), lit("")).otherwise(plain::chr(code % lit(256i64))))
        }),
        Scalar::new("len(text)", "As length.", |own| of_one(own, plain::character_length)),
        Scalar::new("startswith(text, start)", "As starts_with.", |own| of_two(own, plain::starts_with)),
        Scalar::new("endswith(text, end)", "As ends_with.", |own| of_two(own, plain::ends_with)),
        Scalar::new("locate(part, text [, start])", "Where the part starts, from 1, or else 0.", locate),
        Scalar::new("negative(number)", "Its negation.", |own| of_one(own, |value| -value))
            .taking(DataType::is_numeric),
        Scalar::new("shiftleft(number, bits)", "Its bits, moved left.", |own| by_width(bitwise::shiftleft(), own)),
        Scalar::new("shiftright(number, bits)", "Its bits, moved right.", |own| by_width(bitwise::shiftright(), own)),
        Scalar::new("shiftrightunsigned(number, bits)", "Its bits, moved right behind zeros.", |own| {
            by_width(bitwise::shiftrightunsigned(), own)
        }),
        Scalar::new("xxhash64(value, ...)", "Spark's hash of 64 bits.", |own| by_width(hash::xxhash64(), own)),
        Scalar::new("get(list, index)", "The item at an index from 0, or NULL.", |own| {
            let [list, index] = exactly(own).filter(|[_, index]| !index.is_volatile())?;
            let index = cast(index, DataType::Int64);
            let place = when(index.clone().gt_eq(lit(0i64)), index + lit(1i64)).otherwise(lit(0i64));
            Some(place.map(|place| array_element(list, place)))
        }),
        Scalar::new("size(collection)", "The number of items in a list or map, or NULL.", |own| of_one(own, size)),
        Scalar::new("array_size(list)", "The number of items.", |own| {
            of_one(own, |list| cast(array_length(list), DataType::Int32))
        }),
        Scalar::new("sort_array(list [, is_ascending])", "The sorted list. NULL is the least.", |own| {
            let [list, is_ascending] = or_last(own, lit(true))?;
            let [order, nulls] = if is_ascending == lit(true) {
                ["ASC", "NULLS FIRST"]
            } else {
                (is_ascending == lit(false)).then_some(["DESC", "NULLS LAST"])?
            };
            Some(Ok(array_sort(list, lit(order), lit(nulls))))
        }),
        Scalar::new("string(value)", "A cast to STRING.", |own| as_type(own, DataType::Utf8View))
            .taking(|of| is_cast_alike(of) || *of == DataType::Date32),
        Scalar::new("int(value)", "A cast to INT.", |own| as_type(own, DataType::Int32)).taking(is_cast_alike),
        Scalar::new("bigint(value)", "A cast to BIGINT.", |own| as_type(own, DataType::Int64)).taking(is_cast_alike),
        Scalar::new("float(value)", "A cast to FLOAT.", |own| as_type(own, DataType::Float32)).taking(is_cast_alike),
        Scalar::new("double(value)", "A cast to DOUBLE.", |own| as_type(own, DataType::Float64)).taking(is_cast_alike),
        Scalar::new("boolean(value)", "A cast to BOOLEAN.", |own| as_type(own, DataType::Boolean)),
    ]
}

fn as_type(arguments: Vec<Expr>, to: DataType) -> Option<Result<Expr>> {
    of_one(arguments, |value| cast(value, to))
}

/// Spark counts a timestamp in seconds, and prints it and nested values otherwise.
fn is_cast_alike(from: &DataType) -> bool {
    !from.is_temporal() && !from.is_nested()
}

/// The result depends on the arguments' types. In Spark a small constant is an INT, and one with a point a decimal.
fn by_width(function: Arc<ScalarUDF>, arguments: Vec<Expr>) -> Option<Result<Expr>> {
    let narrow = |argument: Expr| match argument {
        Expr::Literal(ScalarValue::Int64(Some(value)), _) => Some(i32::try_from(value).map_or(lit(value), lit)),
        Expr::Literal(ScalarValue::Float64(_), _) => None,
        other => Some(other),
    };
    Some(Ok(function.call(arguments.into_iter().map(narrow).collect::<Option<_>>()?)))
}

fn locate(arguments: Vec<Expr>) -> Option<Result<Expr>> {
    if arguments.len() == 2 {
        return of_two(arguments, |part, text| plain::strpos(text, part));
    }
    let [part, text, start] = exactly(arguments).filter(|all| !all.iter().any(Expr::is_volatile))?;
    let start = cast(start, DataType::Int64);
    let found = cast(plain::strpos(plain::substr(text, start.clone()), part.clone()), DataType::Int64);
    let skipped = when(part.eq(lit("")), lit(0i64)).otherwise(start.clone() - lit(1i64)).ok()?;
    let place = plain::nullif(found.clone(), lit(0i64)) + skipped;
    let place = when(start.gt(lit(0i64)), plain::coalesce(vec![place, found])).otherwise(lit(0i64));
    Some(place.map(|place| cast(place, DataType::Int32)))
}

/// The crate's is -1 for NULL, as Spark's is only without ANSI mode.
fn size(collection: Expr) -> Expr {
    plain::nullif(datafusion_spark::function::collection::size().call(vec![collection]), lit(-1i32))
}
