//! Running an operation for its report.

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::ops::ReportSlot;

pub(crate) async fn report_of<R: Send + 'static>(mut state: SessionState, plan: LogicalPlan) -> Result<R> {
    let report = ReportSlot::add_to(state.config_mut());
    run(&state, &plan).await.and_then(|()| report.take())
}

/// Not generic, so that it is compiled once.
fn run<'a>(state: &'a SessionState, plan: &'a LogicalPlan) -> BoxFuture<'a, Result<()>> {
    async { collect(state.create_physical_plan(plan).await?, state.task_ctx()).await.map(drop) }.boxed()
}
