//! Whether a plan gives the same rows when it is cut up, or run again.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::physical_expr::AcrossPartitions;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning, PhysicalExpr};

use super::client_input::ClientInputExec;
use super::task::TaskExec;

pub(super) type Plan = Arc<dyn ExecutionPlan>;

pub(super) fn is_row_by_row(plan: &Plan) -> bool {
    plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<UnnestExec>() || plan.is::<CooperativeExec>()
}

/// Whether a task that runs again gives the same rows. If not, its readers could get a mix.
pub(super) fn is_settled(plan: &Plan) -> bool {
    !any_remote(plan, &|node| {
        node.fetch().is_some() || node.is::<GlobalLimitExec>() || has_expression(node, is_volatile)
    })
}

/// Whether it also gives them in the same order.
pub(super) fn is_replayable(plan: &Plan) -> bool {
    plan.is::<TaskExec>() || (is_row_by_row(plan) && is_settled(plan) && is_replayable(plan.children()[0]))
}

/// Whether no reader of the plan depends on which partition a row is in.
pub(super) fn can_cut(plan: &Plan) -> bool {
    let properties = plan.properties();
    let constants = properties.eq_properties.constants();
    plan.output_partitioning().partition_count() == 1
        || (matches!(properties.partitioning, Partitioning::UnknownPartitioning(_) | Partitioning::RoundRobinBatch(_))
            && properties.output_ordering().is_none()
            && constants.iter().all(|constant| constant.across_partitions != AcrossPartitions::Heterogeneous))
}

pub(super) fn any_remote(plan: &Plan, test: &dyn Fn(&Plan) -> bool) -> bool {
    !plan.is::<ClientInputExec>() && (test(plan) || plan.children().into_iter().any(|child| any_remote(child, test)))
}

pub(super) fn has_expression(plan: &Plan, test: fn(&Arc<dyn PhysicalExpr>) -> bool) -> bool {
    let search = plan.apply_expressions(&mut |expr| {
        Ok(if test(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    !matches!(search, Ok(TreeNodeRecursion::Continue))
}
