//! A statement runs when its result is collected. If it fails then, so must the transaction that it is part of.

use std::fmt;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;

use super::part::PartOfStatement;
use crate::runtime::PlanFuture;
use crate::transaction::TransactionState;

pub(crate) fn watched(statement: DataFrame, transaction: Arc<TransactionState>) -> DataFrame {
    let (state, plan) = statement.into_parts();
    let planner = Arc::new(Watch { inner: Arc::clone(state.query_planner()), transaction });
    DataFrame::new(SessionStateBuilder::new_from_existing(state).with_query_planner(planner).build(), plan)
}

#[derive(Debug)]
struct Watch {
    inner: Arc<dyn QueryPlanner + Send + Sync>,
    transaction: Arc<TransactionState>,
}

impl Watch {
    async fn plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let input = self.transaction.watch(self.inner.create_physical_plan(plan, session)).await?;
        // A part of the statement is watched with the whole.
        if session.config_options().extensions.get::<PartOfStatement>().is_some() {
            return Ok(input);
        }
        Ok(Arc::new(WatchExec { input, transaction: Arc::clone(&self.transaction) }))
    }
}

impl QueryPlanner for Watch {
    fn create_physical_plan<'a: 'f, 'b: 'f, 'c: 'f, 'f>(
        &'a self,
        plan: &'b LogicalPlan,
        session: &'c dyn Session,
    ) -> PlanFuture<'f> {
        fn boxed<'a>(planner: &'a Watch, plan: &'a LogicalPlan, session: &'a dyn Session) -> PlanFuture<'a> {
            Box::pin(planner.plan(plan, session))
        }
        boxed(self, plan, session)
    }
}

#[derive(Debug)]
struct WatchExec {
    input: Arc<dyn ExecutionPlan>,
    transaction: Arc<TransactionState>,
}

impl ExecutionPlan for WatchExec {
    fn name(&self) -> &str {
        "InTransactionExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.remove(0), transaction: Arc::clone(&self.transaction) }))
    }

    fn apply_expressions(
        &self,
        _f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let transaction = Arc::clone(&self.transaction);
        let batches = self.input.execute(partition, context).inspect_err(|_| transaction.fail())?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.inspect_err(move |_| transaction.fail()))))
    }
}

impl DisplayAs for WatchExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
