//! Carries an operation through DataFusion's rules, the host's, and whatever query planner the host has.
//!
//! None of them knows our nodes, and a host may replace its planner at any time. But each knows an INSERT for a write,
//! and can plan one into a table of ours. So before they run, an operation's node becomes one, and that table plans
//! the operation.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result, internal_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, EmptyRelation, Expr, ExprSchemable, LogicalPlan, TableType, WriteOp};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, collect};

use super::binding::within;
use super::constants::simplified;
use super::tree::{has_subquery, map_nodes, provider_of};
use crate::iceberg::Predicate;
use crate::ops::{OperationNode, ReportSlot, Rerun, Target};
use crate::runtime::PlanFuture;
use crate::scan::{IcebergProvider, to_predicate};

#[derive(Debug)]
pub(super) struct Carrier(OperationNode);

/// The plan with a carrier in the place of each operation.
pub(crate) fn carried(plan: LogicalPlan) -> Result<LogicalPlan> {
    map_nodes(plan, |node| {
        let Some(own) = OperationNode::of(&node) else { return Ok(node) };
        let carrier = Carrier(OperationNode { input: Arc::default(), ..own.clone() });
        let (name, target) = (own.table_name.clone(), provider_as_source(Arc::new(carrier)));
        let insert = DmlStatement::new(name, target, WriteOp::Insert(InsertOp::Append), Arc::clone(&own.input));
        Ok(LogicalPlan::Dml(DmlStatement { output_schema: Arc::clone(&own.schema), ..insert }))
    })
}

/// Undoes [`carried`].
pub(crate) fn uncarried(plan: LogicalPlan) -> Result<LogicalPlan> {
    map_nodes(plan, |node| {
        Ok(match (&node, provider_of(&node).as_ref().and_then(|table| table.downcast_ref::<Carrier>())) {
            (LogicalPlan::Dml(dml), Some(Carrier(own))) => {
                OperationNode { input: Arc::clone(&dml.input), ..own.clone() }.into()
            }
            _ => node,
        })
    })
}

impl Carrier {
    async fn plan(&self, session: &dyn Session, input: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let OperationNode { operation, table: provider, files, transaction, repeatable, .. } = &self.0;
        let table = if operation.only_adds_rows() { provider.recent().await? } else { provider.current().await? };
        let target = Target::at(table, provider, transaction.clone())?;
        if target.table.metadata.schema().fields != provider.columns() {
            return plan_err!(
                "the columns of table {} have changed since the statement was planned; plan it again, or create an external table again",
                provider.name
            );
        }
        let state = session.as_any().downcast_ref::<SessionState>().filter(|_| !target.table.is_staged());
        let target = Target {
            files: files.clone().map_or(Ok(Predicate::TRUE), |condition| files_where(condition, provider, session))?,
            rerun: state.cloned().zip(repeatable.clone()).map(|(state, statement)| rerun(state, statement)),
            ..target
        };
        operation.plan(target, with_types(input, &self.0.input_types())?, &session.task_ctx())
    }
}

fn rerun(state: SessionState, statement: Arc<LogicalPlan>) -> Rerun {
    Box::new(move |transaction| {
        let (mut state, statement) = (state.clone(), LogicalPlan::clone(&statement));
        Box::pin(async move {
            let report = ReportSlot::add_to(state.config_mut());
            let Ok(plan) = state.create_physical_plan(&within(statement, &transaction)?).await else { return Ok(None) };
            collect(plan, state.task_ctx()).await?;
            Ok(report.take())
        })
    })
}

pub(crate) fn files_where(condition: Expr, table: &IcebergProvider, session: &dyn Session) -> Result<Predicate> {
    let schema = Arc::new(DFSchema::try_from(table.schema())?);
    if has_subquery(&condition) {
        return plan_err!("this condition picks files by their bounds, so it takes no subquery; that of OPTIMIZE does");
    }
    if !matches!(condition.get_type(&schema)?, DataType::Boolean | DataType::Null) {
        return plan_err!("the WHERE of OPTIMIZE must be a boolean, and {condition} is not");
    }
    let rows = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: Arc::clone(&schema) });
    let condition = simplified(condition, rows, session.config().options())?;
    Ok(to_predicate(&session.create_physical_expr(condition, &schema)?, table.fields()))
}

/// Undoes what rules such as `expand_views_at_output` have done to the planned types.
fn with_types(input: Arc<dyn ExecutionPlan>, types: &[DataType]) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = input.schema();
    if schema.fields().iter().map(|field| field.data_type()).eq(types) {
        return Ok(input);
    }
    let columns = schema.fields().iter().zip(types).enumerate().map(|(index, (field, to))| {
        (
            Arc::new(CastExpr::new(Arc::new(Column::new(field.name(), index)), to.clone(), None)) as _,
            field.name().clone(),
        )
    });
    Ok(Arc::new(ProjectionExec::try_new(columns.collect::<Vec<(Arc<dyn PhysicalExpr>, String)>>(), input)?))
}

impl TableProvider for Carrier {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.input_schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn scan<'a: 'f, 'b: 'f, 'c: 'f, 'd: 'f, 'f>(
        &'a self,
        _: &'b dyn Session,
        _: Option<&'c Vec<usize>>,
        _: &'d [Expr],
        _: Option<usize>,
    ) -> PlanFuture<'f> {
        Box::pin(std::future::ready(internal_err!("an operation's carrier cannot be read")))
    }

    fn insert_into<'a: 'f, 'b: 'f, 'f>(
        &'a self,
        session: &'b dyn Session,
        input: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> PlanFuture<'f> {
        fn boxed<'a>(carrier: &'a Carrier, session: &'a dyn Session, input: Arc<dyn ExecutionPlan>) -> PlanFuture<'a> {
            Box::pin(async {
                let plan = carrier.plan(session, input).await;
                plan.inspect_err(|_| carrier.0.transaction.iter().for_each(|transaction| transaction.fail()))
            })
        }
        boxed(self, session, input)
    }
}
