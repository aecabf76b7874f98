//! Spark's aggregates that are DataFusion's with an order or a filter.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions_aggregate::approx_distinct::approx_distinct_udaf;
use datafusion::functions_aggregate::bool_and_or::{bool_and_udaf, bool_or_udaf};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::first_last::{first_value_udaf, last_value_udaf};
use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams as Call, NullTreatment};
use datafusion::logical_expr::{AggregateUDF, Expr, lit};

use super::computed::{exactly, or_last};
use crate::functions::expansion::Aggregate;

pub(super) fn all() -> Vec<Aggregate> {
    let is_boolean = |of: &DataType| *of == DataType::Boolean;
    vec![
        Aggregate::new("max_by(value, key)", "The value in a row with the greatest key.", |call| by_key(call, false)),
        Aggregate::new("min_by(value, key)", "The value in a row with the least key.", |call| by_key(call, true)),
        Aggregate::new("count_if(condition)", "The number of rows for which it is true.", |call| {
            let [condition] = exactly(call.args.clone()).filter(|_| is_plain(&call))?;
            done(count_udaf(), Call { args: vec![lit(1i64)], ..filtered(call, condition) })
        })
        .taking(is_boolean),
        Aggregate::new("first(value [, ignores_nulls])", "As first_value.", |call| at_end(first_value_udaf(), call)),
        Aggregate::new("last(value [, ignores_nulls])", "As last_value.", |call| at_end(last_value_udaf(), call)),
        Aggregate::new("every(condition)", "As bool_and.", |call| renamed(bool_and_udaf(), call)).taking(is_boolean),
        Aggregate::new("some(condition)", "As bool_or.", |call| renamed(bool_or_udaf(), call)).taking(is_boolean),
        Aggregate::new("approx_count_distinct(value)", "As approx_distinct.", |call| {
            renamed(approx_distinct_udaf(), call)
        }),
    ]
}

fn done(func: Arc<AggregateUDF>, params: Call) -> Option<Result<Expr>> {
    Some(Ok(Expr::AggregateFunction(AggregateFunction { func, params })))
}

fn is_plain(call: &Call) -> bool {
    !call.distinct && call.order_by.is_empty() && call.null_treatment.is_none()
}

fn filtered(call: Call, condition: Expr) -> Call {
    Call { filter: Some(call.filter.map_or(condition.clone(), |own| own.and(condition)).into()), ..call }
}

fn renamed(function: Arc<AggregateUDF>, call: Call) -> Option<Result<Expr>> {
    (call.args.len() == 1 && call.null_treatment.is_none()).then(|| done(function, call))?
}

fn by_key(call: Call, is_ascending: bool) -> Option<Result<Expr>> {
    let [value, key] = exactly(call.args.clone()).filter(|_| is_plain(&call))?;
    let order_by = vec![key.clone().sort(is_ascending, false)];
    done(first_value_udaf(), Call { args: vec![value], order_by, ..filtered(call, key.is_not_null()) })
}

fn at_end(function: Arc<AggregateUDF>, call: Call) -> Option<Result<Expr>> {
    let [value, ignores_nulls] = or_last(call.args.clone(), lit(false))?;
    // Its type is first asked with a column in the place of the constant.
    let is_known = [lit(true), lit(false)].contains(&ignores_nulls)
        || ignores_nulls.try_as_col().is_some_and(|own| own.name == "1");
    let null_treatment = (ignores_nulls == lit(true)).then_some(NullTreatment::IgnoreNulls).or(call.null_treatment);
    is_known.then(|| done(function, Call { args: vec![value], null_treatment, ..call }))?
}
