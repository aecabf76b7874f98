//! Which joins of a Serac statement may spill.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, Partitioning};
use recursive::recursive;

use super::exec::SpillingJoinExec;
use crate::ops::{OneShot, RowLevel};
use crate::planner::statement::runs_serac_statement;

type Plan = Arc<dyn ExecutionPlan>;

/// It comes last, so that DataFusion's rules have seen the joins as they know them.
#[derive(Debug)]
pub(crate) struct SpillJoins;

impl PhysicalOptimizerRule for SpillJoins {
    fn name(&self) -> &str {
        "serac_spill_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let mut joins = 0;
        plan.apply(|node| {
            joins += usize::from(node.is::<HashJoinExec>());
            Ok(TreeNodeRecursion::Continue)
        })?;
        if joins == 0 || !runs_serac_statement(&plan, config) { Ok(plan) } else { spilling(plan, true, joins) }
    }
}

#[recursive]
fn spilling(plan: Plan, may_order_matter: bool, joins: usize) -> Result<Plan> {
    if plan.is::<SpillingJoinExec>() || plan.is::<RecursiveQueryExec>() {
        return Ok(plan);
    }
    let below = !ignores_order(&plan) && (may_order_matter || !only_passes_order_on(&plan));
    let plan = plan.map_children(|child| {
        let new = spilling(Arc::clone(&child), below, joins)?;
        Ok(Transformed::new_transformed(Arc::clone(&new), !Arc::ptr_eq(&child, &new)))
    })?;
    Ok(match plan.data.downcast_ref().is_some_and(|join| can_run_in_rounds(join, may_order_matter)) {
        true => SpillingJoinExec::over(plan.data, joins),
        false => plan.data,
    })
}

fn ignores_order(plan: &Plan) -> bool {
    let is_unordered = |own: &AggregateExec| {
        *own.input_order_mode() == InputOrderMode::Linear
            && own.aggr_expr().iter().all(|call| call.order_bys().is_empty())
    };
    RowLevel::of(plan).is_some() || plan.downcast_ref().is_some_and(is_unordered)
}

fn only_passes_order_on(plan: &Plan) -> bool {
    let deals_out = plan.downcast_ref::<RepartitionExec>().is_some_and(|own| !own.preserve_order());
    let is_row_by_row = plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<HashJoinExec>();
    plan.fetch().is_none() && (deals_out || is_row_by_row || plan.is::<CoalescePartitionsExec>())
}

/// Rounds give the rows in another order, and those of a broadcast join in other partitions.
fn can_run_in_rounds(join: &HashJoinExec, may_order_matter: bool) -> bool {
    let promises_partitions = !matches!(
        join.properties().partitioning,
        Partitioning::UnknownPartitioning(_) | Partitioning::RoundRobinBatch(_)
    );
    !(join.null_aware
        || join.fetch().is_some()
        || join.properties().boundedness.is_unbounded()
        || join.on().iter().any(|(left, right)| is_volatile(left) || is_volatile(right))
        || (may_order_matter && join.properties().output_ordering().is_some())
        || (promises_partitions && *join.partition_mode() != PartitionMode::Partitioned))
}
