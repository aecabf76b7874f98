//! Puts the range operators in the place of the [windows](RangeWindow) that stand for them.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::windows::{StandardWindowExpr, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{ExecutionPlan, WindowExpr};
use itertools::Itertools;
use recursive::recursive;

use crate::functions::RangeWindow;
use crate::layout::{
    Curve, FileCount, Key, LayoutSpec, MAX_DIMENSIONS, Order, RangeIdCall, RangeIdsExec, RangeRepartitionExec,
};

type Plan = Arc<dyn ExecutionPlan>;

/// Each partition is a task for every operator above, so more ranges than this, or than the cores, share partitions.
const MOST_PARTITIONS: usize = 64;

/// Runs first, before a window's input is sorted and gathered in one partition.
#[derive(Debug)]
pub(crate) struct PlanRangeOperators;

impl PlanRangeOperators {
    pub(crate) const NAME: &str = "serac_range_operators";
}

impl PhysicalOptimizerRule for PlanRangeOperators {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match plan.exists(|node| Ok(calls_of(node).is_some()))? {
            true => with_operators(plan, true, MOST_PARTITIONS.max(config.execution.target_partitions)),
            false => Ok(plan),
        }
    }
}

/// With `is_result`, the plan's partitions are those that the caller gets.
#[recursive]
fn with_operators(plan: Plan, is_result: bool, most_partitions: usize) -> Result<Plan> {
    if let Some(filter) = plan.downcast_ref().filter(|filter| only_keeps_window(filter)) {
        return with_operators(Arc::clone(filter.input()), is_result, most_partitions);
    }
    let keeps_partitions = is_result && (plan.is::<ProjectionExec>() || plan.is::<ScalarSubqueryExec>());
    let child = |(at, child)| with_operators(Arc::clone(child), keeps_partitions && at == 0, most_partitions);
    let mut children: Vec<_> = plan.children().into_iter().enumerate().map(child).try_collect()?;
    match calls_of(&plan).as_deref() {
        Some(calls)
            if calls.iter().all(|(kind, call)| *kind == RangeWindow::Id && !is_volatile(&call.expressions()[0])) =>
        {
            let calls = calls.iter().map(|(kind, call)| {
                let arguments = call.expressions();
                let ranges = kind.ranges(literal(&arguments[1]))?;
                Ok(RangeIdCall { key: Arc::clone(&arguments[0]), ranges, is_needed: arguments.get(2).cloned() })
            });
            Ok(Arc::new(RangeIdsExec::try_new(children.remove(0), calls.collect::<Result<_>>()?, plan.schema())?))
        }
        Some([(kind, call)]) if *kind != RangeWindow::Id => {
            let (input, count) = (children.remove(0), kind.ranges(literal(&call.expressions()[0]))?);
            let partitions =
                if is_result && *kind == RangeWindow::Partition { count } else { count.min(most_partitions) };
            let (keys, number) = (call.order_by().to_vec(), call.field()?);
            Ok(Arc::new(match kind {
                RangeWindow::Cell if (1..=MAX_DIMENSIONS).contains(&keys.len()) => {
                    let order =
                        Order::clustered(Curve::default(), keys.into_iter().map(|key| Key::of(key.expr)).collect(), 1);
                    let spec = LayoutSpec { partitioning: vec![], order, files: FileCount::Exactly(count) };
                    RangeRepartitionExec::into_files(input, spec, number, Some(partitions))?
                }
                _ => RangeRepartitionExec::numbered(input, keys, count, number, partitions)?,
            }))
        }
        _ => replace_children_if_necessary(plan, children),
    }
}

/// The calls of a window over all rows, if each is one of ours.
fn calls_of(plan: &Plan) -> Option<Vec<(RangeWindow, Arc<dyn WindowExpr>)>> {
    let ours = |call: &Arc<dyn WindowExpr>| {
        let function = call.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
        let kind = function.as_any().downcast_ref::<WindowUDFExpr>()?.fun().inner().downcast_ref::<RangeWindow>()?;
        call.partition_by().is_empty().then(|| (*kind, Arc::clone(call)))
    };
    plan.downcast_ref::<WindowAggExec>()?.window_expr().iter().map(ours).collect()
}

/// Whether the condition is `number >= 0`. Such a filter would have DataFusion deal the rows out anew.
fn only_keeps_window(filter: &FilterExec) -> bool {
    let Some(test) = filter.predicate().downcast_ref::<BinaryExpr>() else { return false };
    *test.op() == Operator::GtEq
        && literal(test.right()) == Some(&ScalarValue::from(0))
        && filter.projection().is_none()
        && filter.fetch().is_none()
        && is_number(test.left(), filter.input())
}

fn is_number(value: &Arc<dyn PhysicalExpr>, rows: &Plan) -> bool {
    let Some(column) = value.downcast_ref::<Column>() else { return false };
    match rows.downcast_ref::<ProjectionExec>() {
        Some(projection) => is_number(&projection.expr()[column.index()].expr, projection.input()),
        None => calls_of(rows).is_some() && column.index() + 1 == rows.schema().fields().len(),
    }
}

fn literal(value: &Arc<dyn PhysicalExpr>) -> Option<&ScalarValue> {
    value.downcast_ref().map(Literal::value)
}
