//! Aggregates and windows: the keys that they compare, and the calls that DataFusion gets wrong.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, WindowFunctionDefinition};

use super::floats::as_key_in;
use super::guards::behind_filter;
use super::reductions::Reduction;
use super::sliding::Recomputed;

/// The aggregates that take DISTINCT, and do nothing with it.
const IGNORE_DISTINCT: [&str; 6] = ["corr", "covar_", "regr_", "nth_value", "approx_percentile", "approx_median"];
/// Given an ORDER BY that means nothing to them, some of these panic.
const IGNORE_ORDER: [&str; 9] = ["count", "sum", "avg", "min", "max", "bool_", "bit_", "var", "stddev"];
/// The aggregates that take a row out of a sliding frame by arithmetic, which leaves a trace of it in floats.
const SUBTRACT: [&str; 7] = ["sum", "avg", "var", "stddev", "corr", "covar_", "regr_"];
/// The aggregates that cannot take a row out of a frame, or do it wrongly.
const CANNOT_SLIDE: [&str; 3] = ["bit_", "bool_", "string_agg"];
/// With ten digits to spare, DataFusion's sum of decimals cannot overflow before ten billion rows.
const MOST_UNCHECKED_DIGITS: u8 = 28;

/// `expr` is a grouping key, or a call of an aggregate or a window function.
pub(super) fn mend(expr: Expr, is_grouped: bool, context: &SimplifyContext) -> Result<Expr> {
    let schema = context.schema();
    let as_keys = |values: &mut dyn Iterator<Item = &mut Expr>| {
        for value in values {
            *value = as_key_in(std::mem::take(value), schema)?;
        }
        Result::<()>::Ok(())
    };
    match expr {
        Expr::Alias(mut alias) => {
            *alias.expr = mend(*alias.expr, is_grouped, context)?;
            Ok(Expr::Alias(alias))
        }
        Expr::AggregateFunction(mut call) => {
            let params = &mut call.params;
            if is_one_of(&call.func, &IGNORE_ORDER) {
                params.order_by.clear();
            }
            as_keys(&mut params.order_by.iter_mut().map(|key| &mut key.expr))?;
            if let Some(condition) = &params.filter {
                behind_filter(&mut params.args, condition, schema)?;
            }
            call.func = mended(call.func, &mut params.args, params.distinct, is_grouped, schema)?;
            // A host's function may exist only to be rewritten.
            match call.func.simplify().filter(|_| call.func.name() != "percentile_cont") {
                Some(rewrite) => rewrite(call, context),
                None => Ok(Expr::AggregateFunction(call)),
            }
        }
        Expr::WindowFunction(mut window) => {
            let params = &mut window.params;
            as_keys(&mut params.partition_by.iter_mut().chain(params.order_by.iter_mut().map(|key| &mut key.expr)))?;
            if let Some(condition) = &params.filter {
                behind_filter(&mut params.args, condition, schema)?;
            }
            match &mut window.fun {
                WindowFunctionDefinition::AggregateUDF(function) => {
                    *function = mended(Arc::clone(function), &mut params.args, params.distinct, false, schema)?;
                    let of = params.args.first().map(|argument| argument.get_type(schema)).transpose()?;
                    let must_recompute = (is_one_of(function, &SUBTRACT) && of.is_some_and(|of| of.is_floating()))
                        || is_one_of(function, &CANNOT_SLIDE)
                        || (params.distinct && function.inner().is::<Reduction>());
                    if must_recompute && !params.window_frame.start_bound.is_unbounded() {
                        *function = Arc::new(Recomputed(Arc::clone(function)).into());
                    }
                }
                WindowFunctionDefinition::WindowUDF(function) if params.distinct => {
                    return not_impl_err!("{} takes no DISTINCT", function.name());
                }
                WindowFunctionDefinition::WindowUDF(function) => {
                    if let Some(rewrite) = function.simplify() {
                        return rewrite(*window, context);
                    }
                }
            }
            Ok(Expr::WindowFunction(window))
        }
        key => as_key_in(key, schema),
    }
}

fn is_one_of(function: &AggregateUDF, prefixes: &[&str]) -> bool {
    let name = function.name();
    let is_stock = |name: &str| all_default_aggregate_functions().iter().any(|own| own.name() == name);
    prefixes.iter().any(|prefix| name.starts_with(prefix)) && is_stock(name)
}

fn mended(
    function: Arc<AggregateUDF>,
    arguments: &mut [Expr],
    is_distinct: bool,
    is_grouped: bool,
    schema: &DFSchema,
) -> Result<Arc<AggregateUDF>> {
    if is_distinct && is_one_of(&function, &IGNORE_DISTINCT) {
        return not_impl_err!("{} takes no DISTINCT", function.name());
    }
    if is_distinct || matches!(function.name(), "min" | "max") {
        for argument in arguments.iter_mut() {
            *argument = as_key_in(std::mem::take(argument), schema)?;
        }
    }
    let reduction = match (function.name(), arguments.first().map(|value| value.get_type(schema)).transpose()?) {
        ("sum", Some(DataType::Int64 | DataType::UInt64)) => Reduction::Sum,
        ("sum", Some(DataType::Decimal128(digits, _))) if digits > MOST_UNCHECKED_DIGITS => Reduction::Sum,
        ("min", Some(DataType::Float32 | DataType::Float64)) if is_grouped => Reduction::Least,
        ("max", Some(DataType::Float32 | DataType::Float64)) if is_grouped => Reduction::Greatest,
        _ => return Ok(function),
    };
    Ok(Arc::new(reduction.into()))
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT regr_count(DISTINCT a, a) FROM t", "2");
    super::still_wrong::still_wrong(
        "SELECT sum(100 / (id - 1)) FILTER (WHERE id <> 1) FROM t WHERE a = 1 GROUP BY a",
        "100",
    );
}
