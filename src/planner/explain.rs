//! EXPLAIN with each operation under its own name.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::display::{PlanType, ToStringifiedPlan};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Explain, ExplainFormat, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::explain::ExplainExec;

use super::carrier::uncarried;
use crate::runtime::PlanFuture;

/// A copy of the session for one EXPLAIN, whose logical plan would otherwise show [carriers](super::carrier).
pub(crate) fn showing_operations(state: SessionState) -> SessionState {
    let planner = Arc::new(ShowOperations(Arc::clone(state.query_planner())));
    SessionStateBuilder::new_from_existing(state).with_query_planner(planner).build()
}

#[derive(Debug)]
struct ShowOperations(Arc<dyn QueryPlanner + Send + Sync>);

impl ShowOperations {
    async fn plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let LogicalPlan::Explain(explain) = plan else { return self.0.create_physical_plan(plan, session).await };
        let shown = uncarried(LogicalPlan::clone(&explain.plan))?;
        if !matches!(explain.explain_format, ExplainFormat::Indent | ExplainFormat::Tree) {
            // These formats have no physical plan.
            let explain = LogicalPlan::Explain(Explain { plan: shown.into(), ..explain.clone() });
            return self.0.create_physical_plan(&explain, session).await;
        }
        let planned = self.0.create_physical_plan(plan, session).await?;
        let Some(texts) = planned.downcast_ref::<ExplainExec>() else { return Ok(planned) };
        let named = texts.stringified_plans().iter().map(|text| match text.plan_type {
            PlanType::FinalLogicalPlan => shown.to_stringified(PlanType::FinalLogicalPlan),
            _ => text.clone(),
        });
        Ok(Arc::new(ExplainExec::new(planned.schema(), named.collect(), texts.verbose())))
    }
}

impl QueryPlanner for ShowOperations {
    fn create_physical_plan<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'a self,
        plan: &'b LogicalPlan,
        session: &'c dyn Session,
    ) -> PlanFuture<'f> {
        fn boxed<'a>(planner: &'a ShowOperations, plan: &'a LogicalPlan, session: &'a dyn Session) -> PlanFuture<'a> {
            Box::pin(planner.plan(plan, session))
        }
        boxed(self, plan, session)
    }
}
