//! Running an operation for its report.

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::tree::any_node;
use crate::ops::{Erase, OperationNode, ReportSlot};
use crate::runtime::SeracOptions;

pub(crate) async fn report_of<R: Send + 'static>(state: SessionState, plan: LogicalPlan) -> Result<R> {
    report_if_any(state, plan).await?.ok_or_else(|| internal_datafusion_err!("an operation has left no report"))
}

pub(crate) async fn report_if_any<R: Send + 'static>(mut state: SessionState, plan: LogicalPlan) -> Result<Option<R>> {
    if must_not_be_logged(&state, &plan) {
        state = without_query_log(state)?;
    }
    let report = ReportSlot::add_to(state.config_mut());
    run(&state, &plan).await.map(|()| report.take())
}

/// Not generic, so that it is compiled once.
fn run<'a>(state: &'a SessionState, plan: &'a LogicalPlan) -> BoxFuture<'a, Result<()>> {
    async { collect(state.create_physical_plan(plan).await?, state.task_ctx()).await.map(drop) }.boxed()
}

/// The condition of an ERASE names what must leave no trace.
pub(crate) fn must_not_be_logged(state: &SessionState, plan: &LogicalPlan) -> bool {
    let erases = |node: &LogicalPlan| OperationNode::of(node).is_some_and(|own| own.operation.name() == Erase::NAME);
    SeracOptions::of(state.config_options()).query_log.is_some() && any_node(plan, erases)
}

pub(crate) fn without_query_log(mut state: SessionState) -> Result<SessionState> {
    state.config_mut().options_mut().set("serac.query_log", "")?;
    Ok(state)
}
