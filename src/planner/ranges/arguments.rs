//! The constants and settings that functions need before they run.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, WindowFunctionDefinition};

use crate::functions::{HilbertClusterKey, HilbertIndex, KeyStatisticsFunction, MergeKeyStatistics, RangeWindow};
use crate::planner::constants::folded;
use crate::planner::tree::{any_part, rewrite_parts};
use crate::runtime::SeracOptions;

/// The type of a Hilbert index depends on its first argument, so that is computed before any other type is settled.
pub(crate) fn settle_index_types(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let is_open = |part: &Expr| {
        matches!(part, Expr::ScalarFunction(call)
            if (call.func.inner().is::<HilbertIndex>() || call.func.inner().is::<HilbertClusterKey>())
                && call.args.first().is_some_and(|first| first.as_literal().is_none()))
    };
    rewrite_parts(plan, is_open, |mut part| {
        if let Expr::ScalarFunction(call) = &mut part {
            call.args[0] = folded(std::mem::take(&mut call.args[0]), config)?;
        }
        Ok(part)
    })
}

/// An aggregate cannot read `serac.sketch_size`, so it gets the value as a part of itself.
pub(crate) fn give_sketch_size(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let sketch_size @ Some(_) = SeracOptions::of(config).sketch_size else { return Ok(plan) };
    let sized = |function: &AggregateUDF| match function.inner() {
        own if own.is::<KeyStatisticsFunction>() => Some(AggregateUDF::from(KeyStatisticsFunction { sketch_size })),
        own => own.is::<MergeKeyStatistics>().then(|| MergeKeyStatistics { sketch_size }.into()),
    };
    let is_aggregate = |part: &Expr| match part {
        Expr::AggregateFunction(call) => sized(&call.func).is_some(),
        Expr::WindowFunction(call) => {
            matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(function) if sized(function).is_some())
        }
        _ => false,
    };
    rewrite_parts(plan, is_aggregate, |mut part| {
        let function = match &mut part {
            Expr::AggregateFunction(call) => Some(&mut call.func),
            Expr::WindowFunction(call) => match &mut call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => Some(function),
                WindowFunctionDefinition::WindowUDF(_) => None,
            },
            _ => None,
        };
        function.into_iter().for_each(|function| *function = sized(function).map_or(Arc::clone(function), Arc::new));
        Ok(part)
    })
}

pub(crate) fn is_range_window(node: &LogicalPlan) -> bool {
    let is_ours = |part: &Expr| {
        matches!(part, Expr::WindowFunction(call)
            if matches!(&call.fun, WindowFunctionDefinition::WindowUDF(function) if function.inner().is::<RangeWindow>()))
    };
    matches!(node, LogicalPlan::Window(own) if own.window_expr.iter().any(|call| any_part(call, is_ours)))
}
