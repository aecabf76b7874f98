//! Spark's names for what SQL or DataFusion has under another.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::expr_fn as plain;
use datafusion::functions_nested::expr_fn::{array_length, array_sort};
use datafusion::logical_expr::{Expr, cast, lit, when};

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
        Scalar::new("len(text)", "As length.", |own| of_one(own, plain::character_length)),
        Scalar::new("startswith(text, start)", "As starts_with.", |own| of_two(own, plain::starts_with)),
        Scalar::new("endswith(text, end)", "As ends_with.", |own| of_two(own, plain::ends_with)),
        Scalar::new("locate(part, text)", "Where the part starts, from 1, or else 0.", |own| {
            of_two(own, |part, text| plain::strpos(text, part))
        }),
        Scalar::new("rlike(text, regex)", "As regexp_like.", |own| {
            of_two(own, |text, regex| plain::regexp_like(text, regex, None))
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
        Scalar::new("string(value)", "A cast to STRING.", |own| of_one(own, |value| cast(value, DataType::Utf8View))),
        Scalar::new("int(value)", "A cast to INT.", |own| of_one(own, |value| cast(value, DataType::Int32))),
        Scalar::new("bigint(value)", "A cast to BIGINT.", |own| of_one(own, |value| cast(value, DataType::Int64))),
        Scalar::new("double(value)", "A cast to DOUBLE.", |own| of_one(own, |value| cast(value, DataType::Float64))),
        Scalar::new("boolean(value)", "A cast to BOOLEAN.", |own| of_one(own, |value| cast(value, DataType::Boolean))),
    ]
}

/// The crate's is -1 for NULL, as Spark's is only without ANSI mode.
fn size(collection: Expr) -> Expr {
    plain::nullif(datafusion_spark::function::collection::size().call(vec![collection]), lit(-1i32))
}
