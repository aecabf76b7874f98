//! Which parts of a plan run on the cluster.
//!
//! Ballista cuts a plan into stages at its shuffles, gives each task a slice of a stage's partitions,
//! and may run lost tasks again. Only what gives the same rows under all that is sent to it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning, PhysicalExpr};

use super::ballista_exec::BallistaExec;
use super::client_input::ClientInputExec;
use super::repeatable::{Plan, any_remote, can_cut, has_expression, is_row_by_row, is_settled};
use super::scheduler::Scheduler;
use super::ticket::ScanFilter;
use crate::ops::{Input, OneShot, OptimizeWork, RowLevel, Write};
use crate::planner::SpillingJoinExec;
use crate::scan::IcebergScanExec;

/// Protocol buffers nest at most 100 deep, and an operator or an expression takes two or three levels.
const MOST_OPERATOR_DEPTH: usize = 20;
const MOST_EXPRESSION_DEPTH: usize = 16;

pub(crate) struct Placement<'a>(pub(crate) &'a Arc<Scheduler>);

/// Undoes a placement, for a plan that has become part of a larger one. Its joins are left bare, as Ballista knows them.
pub(crate) fn recall(plan: Plan) -> Result<Plan> {
    let recalled = plan.transform_up(|node| {
        match node.is::<BallistaExec>() || node.is::<ClientInputExec>() || node.is::<SpillingJoinExec>() {
            true => Ok(Transformed::yes(Arc::clone(node.children()[0]))),
            false => Ok(Transformed::no(node)),
        }
    });
    Ok(recalled?.data)
}

impl Placement<'_> {
    pub(crate) fn place(&self, plan: Plan) -> Result<Plan> {
        match self.whole(&plan, false)?.filter(has_columns) {
            Some(whole) => Ok(BallistaExec::over(whole, self.0)),
            None => self.offload(&plan),
        }
    }

    /// For a plan whose rows the client needs: sends the largest parts that can go.
    fn offload(&self, plan: &Plan) -> Result<Plan> {
        let remote = match self.write(plan)? {
            None if can_cut(plan) && has_columns(plan) => self.whole(plan, false)?,
            write => write,
        };
        match remote {
            Some(remote) => Ok(BallistaExec::over(remote, self.0)),
            None => Ok(Arc::clone(plan).map_children(|child| self.offload(&child).map(Transformed::yes))?.data),
        }
    }

    /// The write, if the plan is one that the cluster should do.
    fn write(&self, plan: &Plan) -> Result<Option<Plan>> {
        let over = |parent: &Plan, child| replace_children_if_necessary(Arc::clone(parent), vec![child]);
        let rows_of = |parent: &Plan, must_be_settled: bool| {
            let rows = parent.children()[0];
            let sent = self.whole(rows, true)?.filter(|sent| has_scan(sent) && (!must_be_settled || is_settled(sent)));
            sent.map_or_else(|| self.offload(rows).map(ClientInputExec::over), Ok)
        };
        if RowLevel::of(plan).is_some() {
            return over(plan, rows_of(plan, true)?).map(Some);
        }
        let Some(write) = Write::of(plan) else { return Ok(OptimizeWork::of(plan).map(|_| Arc::clone(plan))) };
        let parent = if let Input::Arranged { .. } = write.input { plan.children()[0] } else { plan };
        let rows = rows_of(parent, false)?;
        // Handing over rows that need no sorting costs as much as writing them.
        if rows.is::<ClientInputExec>() && !matches!(write.input, Input::Arranged { is_shuffled: true }) {
            return Ok(None);
        }
        let parent = over(parent, rows)?;
        if Write::of(&parent).is_some() { Ok(Some(parent)) } else { over(plan, parent).map(Some) }
    }

    /// The plan, if its root can run on the cluster. For a write, the client can hand inputs over.
    fn whole(&self, plan: &Plan, may_hand_over: bool) -> Result<Option<Plan>> {
        if depth(plan) > MOST_OPERATOR_DEPTH || !is_sliceable(plan) || !self.can_carry_alone(plan) {
            return Ok(None);
        }
        let mut children = vec![];
        for (index, child) in plan.children().into_iter().enumerate() {
            let can_hand_over = may_hand_over && can_cut(child) && child.properties().output_ordering().is_none();
            let sent = self.whole(child, may_hand_over)?.filter(|sent| can_feed(sent, plan, index));
            children.push(match sent.filter(|sent| has_scan(sent) || !can_hand_over) {
                Some(sent) => sent,
                None if can_hand_over && has_columns(child) => ClientInputExec::over(self.offload(child)?),
                None => return Ok(None),
            });
        }
        replace_children_if_necessary(Arc::clone(plan), children).map(Some)
    }

    /// Tries the operator on empty inputs.
    fn can_carry_alone(&self, plan: &Plan) -> bool {
        let stand_in = |child: &Plan| -> Plan {
            let empty = Arc::new(EmptyExec::new(child.schema()));
            match child.properties().output_ordering() {
                Some(order) => Arc::new(SortExec::new(order.clone(), empty)),
                None => empty,
            }
        };
        let alone = match plan.downcast_ref::<IcebergScanExec>().map(ScanFilter::of) {
            Some(None) => return true,
            Some(Some(filter)) => FilterExec::try_new(filter.expr, Arc::new(EmptyExec::new(filter.schema)))
                .map(|filter| Arc::new(filter) as _),
            None => {
                replace_children_if_necessary(Arc::clone(plan), plan.children().into_iter().map(stand_in).collect())
            }
        };
        !has_expression(plan, |expr| expression_depth(expr) > MOST_EXPRESSION_DEPTH)
            && alone.is_ok_and(|alone| self.0.can_carry(&alone))
    }
}

/// Whether tasks that each see some of the operator's partitions give its rows between them.
fn is_sliceable(plan: &Plan) -> bool {
    if let Some(scan) = plan.downcast_ref::<IcebergScanExec>() {
        return scan.is_repeatable();
    }
    if let Some(shuffle) = plan.downcast_ref::<RepartitionExec>() {
        // Ballista's shuffle keeps no order.
        return matches!(shuffle.partitioning(), Partitioning::Hash(..))
            && plan.properties().output_ordering().is_none();
    }
    let may_swap_sides = plan.is::<HashJoinExec>() || plan.is::<NestedLoopJoinExec>() || plan.is::<CrossJoinExec>();
    if may_swap_sides && plan.properties().output_ordering().is_some() {
        return false;
    }
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        // Ballista changes other joins after their parents were planned for them.
        return *join.partition_mode() == PartitionMode::Partitioned && !join.null_aware;
    }
    if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        // Each task would report the left rows that its own share of the right does not match.
        use JoinType::*;
        return join.right().output_partitioning().partition_count() == 1
            || matches!(join.join_type(), Inner | Right | RightSemi | RightAnti | RightMark);
    }
    is_row_by_row(plan)
        || is_gather(plan)
        || plan.is::<AggregateExec>()
        || plan.is::<SortExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<UnionExec>()
        || plan.is::<CrossJoinExec>()
        || plan.is::<SortMergeJoinExec>()
        || plan.is::<WindowAggExec>()
        || plan.is::<BoundedWindowAggExec>()
}

fn is_gather(plan: &Plan) -> bool {
    plan.is::<CoalescePartitionsExec>() || plan.is::<SortPreservingMergeExec>()
}

fn can_feed(child: &Plan, parent: &Plan, index: usize) -> bool {
    let is_computed_by_each_task = index == 0 && (parent.is::<CrossJoinExec>() || parent.is::<NestedLoopJoinExec>());
    if is_computed_by_each_task || parent.is::<RepartitionExec>() {
        return is_settled(child) && (is_computed_by_each_task || has_columns(child));
    }
    // The scheduler plans a stage's gathers anew, and with them its limits.
    let is_limit = |node: &Plan| node.is::<GlobalLimitExec>() || (is_gather(node) && node.fetch().is_some());
    !(is_gather(parent) || parent.is::<UnionExec>()) || (has_columns(child) && !any_remote(child, &is_limit))
}

/// Ballista's shuffles count rows by their columns.
fn has_columns(plan: &Plan) -> bool {
    !plan.schema().fields().is_empty()
}

fn has_scan(plan: &Plan) -> bool {
    any_remote(plan, &|node| node.is::<IcebergScanExec>())
}

fn depth(plan: &Plan) -> usize {
    1 + plan.children().into_iter().map(depth).max().unwrap_or(0)
}

fn expression_depth(expr: &Arc<dyn PhysicalExpr>) -> usize {
    1 + expr.children().into_iter().map(expression_depth).max().unwrap_or(0)
}
