//! Gives `range_partition_id` the statistics of its clause's input.
//!
//! ```text
//! range_partition_id(x, n)  =>  range_of(x, (SELECT range_bounds(key_statistics(x), n) FROM input))
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, LogicalPlanBuilder, ident, scalar_subquery};

use crate::functions::{HilbertClusterKey, KeyStatisticsFunction, RangePartitionId, range_bounds, range_of};
use crate::options::SeracOptions;

pub(super) fn gather_statistics(node: LogicalPlan, options: &SeracOptions) -> Result<Transformed<LogicalPlan>> {
    let input = match &node {
        LogicalPlan::Projection(node) => Some(Arc::clone(&node.input)),
        LogicalPlan::Filter(node) => Some(Arc::clone(&node.input)),
        LogicalPlan::Aggregate(node) => Some(Arc::clone(&node.input)),
        LogicalPlan::Sort(node) => Some(Arc::clone(&node.input)),
        LogicalPlan::Window(node) => Some(Arc::clone(&node.input)),
        LogicalPlan::Distinct(Distinct::On(node)) => Some(Arc::clone(&node.input)),
        _ => None,
    };
    let names = NamePreserver::new(&node);
    let rewrite_named = |expr: Expr| {
        if !expr.exists(|part| Ok(needs_rewriting(part, options)))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(rewrite(expr, input.as_ref(), options)?.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(rewrite_named),
        _ => rewrite_named(expr),
    })
}

fn needs_rewriting(expr: &Expr, options: &SeracOptions) -> bool {
    match expr {
        Expr::ScalarFunction(call) => {
            call.func.inner().is::<RangePartitionId>() || call.func.inner().is::<HilbertClusterKey>()
        }
        Expr::AggregateFunction(call) => {
            options.sketch_size.is_some()
                && call
                    .func
                    .inner()
                    .downcast_ref::<KeyStatisticsFunction>()
                    .is_some_and(|function| function.sketch_size.is_none())
        }
        _ => false,
    }
}

fn rewrite(expr: Expr, input: Option<&Arc<LogicalPlan>>, options: &SeracOptions) -> Result<Transformed<Expr>> {
    expr.transform_up(|part| match part {
        _ if !needs_rewriting(&part, options) => Ok(Transformed::no(part)),
        Expr::AggregateFunction(call) => {
            let func = Arc::new(KeyStatisticsFunction { sketch_size: options.sketch_size }.into());
            Ok(Transformed::yes(Expr::AggregateFunction(AggregateFunction { func, ..call })))
        }
        Expr::ScalarFunction(call) if call.func.inner().is::<HilbertClusterKey>() => rewrite(HilbertClusterKey.expand(&call.args)?, input, options),
        Expr::ScalarFunction(call) => {
            let Some(input) = input.filter(|input| input.all_out_ref_exprs().is_empty() && !call.args[0].contains_outer()) else {
                return not_impl_err!("range_partition_id cannot stand in a join condition, VALUES or a correlated subquery; select it as a column first");
            };
            let (ranges, value) = (RangePartitionId.ranges(&call.args)?, call.args[0].clone());
            let statistics = KeyStatisticsFunction { sketch_size: Some(options.sketch_size_for(ranges)) }.call(options.statistics_type, vec![ident("key")]);
            let bounds = LogicalPlanBuilder::from(Arc::clone(input))
                .project([value.clone().alias("key")])?
                .aggregate(Vec::<Expr>::new(), [statistics.alias("statistics")])?
                .project([range_bounds(ident("statistics"), ranges).alias("bounds")])?;
            Ok(Transformed::yes(range_of(value, scalar_subquery(Arc::new(bounds.build()?)))))
        }
        other => Ok(Transformed::no(other)),
    })
}
