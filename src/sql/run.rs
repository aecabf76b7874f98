//! From the text of one statement to its `DataFrame`.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DFSchema, Result, TableReference, not_impl_err};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    Analyze, DdlStatement, Deallocate, DropTable, Explain, LogicalPlan, LogicalPlanBuilder, PlanType,
    Statement as PlanStatement, ToStringifiedPlan,
};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement as DataFusionStatement;
use futures::future::BoxFuture;

use super::reading::{with_own_reading, with_stack_for};
use super::show::describe_columns;
use super::standard::plan_standard;
use super::statement;
use super::statement::Statement;
use super::transactions::Control;
use super::upkeep::{Tended, cluster_for_queries, plan_query};
use crate::ops::OperationNode;
use crate::planner::{
    NewTable, any_node, carried, must_not_be_logged, see_catalogs_through, showing_operations, watched,
    without_query_log,
};
use crate::runtime::ErrorKind;
use crate::scan::IcebergProvider;
use crate::transaction::{SessionTransaction, refuse_in_transaction};

/// As with DataFusion's own `sql`, DDL runs at once, and the rest when its result is collected.
pub(crate) async fn run(context: &SessionContext, sql: &str, options: SQLOptions) -> Result<DataFrame> {
    with_stack_for(sql.len(), plan_and_start(context, sql, options)).await
}

async fn plan_and_start(context: &SessionContext, sql: &str, options: SQLOptions) -> Result<DataFrame> {
    let mut state = with_own_reading(context.state())?;
    let Some(transaction) = SessionTransaction::open(state.config_options()) else {
        let parsed = statement::parse(&state, sql)?;
        return start(context, state, parsed, options).await;
    };
    see_catalogs_through(&mut state, &transaction);
    match statement::parse(&state, sql).inspect_err(|_| transaction.fail())? {
        ending @ (None, Statement::Control(Control::Commit | Control::Rollback)) => {
            start(context, state, ending, options).await
        }
        parsed => {
            let started = transaction.statement(start(context, state, parsed, options)).await?;
            Ok(watched(started, transaction))
        }
    }
}

fn start(
    context: &SessionContext,
    state: SessionState,
    parsed: (Option<DataFusionStatement>, Statement),
    options: SQLOptions,
) -> BoxFuture<'_, Result<DataFrame>> {
    Box::pin(plan_or_run(context, state, parsed, options))
}

async fn plan_or_run(
    context: &SessionContext,
    state: SessionState,
    (explain, statement): (Option<DataFusionStatement>, Statement),
    options: SQLOptions,
) -> Result<DataFrame> {
    let plan = match statement {
        Statement::Standard(statement, form) => Box::pin(plan_standard(state.clone(), *statement, form, false)).await?,
        Statement::Upkeep((Tended::Table(name), upkeep)) => Box::pin(upkeep.plan(&state, name)).await?,
        Statement::CreateTable(mut create) => {
            check_ddl_allowed(options, &create.creation.name)?;
            let is_rehearsal =
                matches!(&explain, Some(DataFusionStatement::Explain(explain)) if !explain.options.analyze);
            match (Box::pin(create.plan(context, &state, is_rehearsal)).await?, &explain) {
                (Some(NewTable::Filled(plan)), Some(_)) => *plan,
                (_, Some(_)) => return not_impl_err!("this statement has no plan to explain"),
                (Some(table), None) => return create.creation.commit(table, context).await.and(nothing(context)),
                (None, None) => return nothing(context),
            }
        }
        _ if explain.is_some() => {
            return not_impl_err!("this statement has no plan to explain");
        }
        Statement::Show(show) => return context.read_batch(Box::pin(show.run(&state)).await?),
        Statement::Use(choice) => {
            check_statement_allowed(options)?;
            return choice.run(context).and_then(|()| nothing(context));
        }
        Statement::CreateView(create) => {
            check_ddl_allowed(options, &create.name)?;
            return Box::pin(create.run(context, &state)).await.and(nothing(context));
        }
        Statement::Control(control) => {
            check_statement_allowed(options)?;
            return control.run(context).await.and(nothing(context));
        }
        Statement::Call(call) => {
            // It may change a table's rows, and what a catalog holds.
            check_dml_allowed(options).and(check_ddl_allowed(options, &TableReference::bare("procedure")))?;
            return context.read_batch(Box::pin(call.run(&state)).await?);
        }
        Statement::Upkeep((Tended::Schema(schema), upkeep)) => {
            check_dml_allowed(options)?;
            return context.read_batch(Box::pin(upkeep.run_on_schema(&state, &schema)).await?);
        }
        Statement::ClusterForQueries(name, log, if_exists) => {
            check_ddl_allowed(options, &name)?;
            if if_exists && !context.table_exist(name.clone())? {
                return nothing(context);
            }
            let log = plan_query(&state, log).await?;
            check_allowed(options, &log)?;
            return context.read_batch(Box::pin(cluster_for_queries(&state, &name, &log)).await?);
        }
        Statement::Ddl(name, ddl) => {
            check_ddl_allowed(options, &name)?;
            return Box::pin(ddl.run(context, &state, name)).await.and(nothing(context));
        }
    };
    let plan = match explain {
        Some(explain) => explained(state.statement_to_plan(explain).await?, plan),
        None => plan,
    };
    check_allowed(options, &plan)?;
    if any_node(&plan, writes_beyond_rollback) {
        refuse_in_transaction(state.config_options(), "only an Iceberg table that exists can be written")?;
    }
    let is_secret = must_not_be_logged(&state, &plan);
    let own = || if is_secret { without_query_log(context.state()) } else { Ok(context.state()) };
    match plan {
        LogicalPlan::DescribeTable(described) => context.read_batch(describe_columns(&described.schema)?),
        LogicalPlan::Explain(_) => Ok(DataFrame::new(showing_operations(own()?), plan)),
        _ if is_secret => Ok(DataFrame::new(own()?, plan)),
        _ => context.execute_logical_plan(plan).await,
    }
}

fn writes_beyond_rollback(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Dml(dml) => IcebergProvider::of(dml.target.as_ref()).is_none(),
        other => matches!(other, LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_))),
    }
}

/// `SQLOptions` knows an operation for DML by its carrier.
fn check_allowed(options: SQLOptions, plan: &LogicalPlan) -> Result<()> {
    let has_operation = any_node(plan, |node| OperationNode::of(node).is_some());
    let verdict = if has_operation { options.verify_plan(&carried(plan.clone())?) } else { options.verify_plan(plan) };
    verdict.map_err(|error| ErrorKind::Denied.error(error.message()))
}

/// `SQLOptions` answers only for plans, so it is shown one of the same kind.
fn check_ddl_allowed(options: SQLOptions, name: &TableReference) -> Result<()> {
    let drop = DropTable { name: name.clone(), if_exists: false, schema: DFSchema::empty().into() };
    let verdict = options.verify_plan(&LogicalPlan::Ddl(DdlStatement::DropTable(drop)));
    verdict.or_else(|_| ErrorKind::Denied.fail("DDL not supported: the SQL options forbid it"))
}

fn check_statement_allowed(options: SQLOptions) -> Result<()> {
    let like_it = PlanStatement::Deallocate(Deallocate { name: String::new() });
    let verdict = options.verify_plan(&LogicalPlan::Statement(like_it));
    verdict.or_else(|_| ErrorKind::Denied.fail("Statement not supported: the SQL options forbid it"))
}

fn check_dml_allowed(options: SQLOptions) -> Result<()> {
    let (rows, target) = (LogicalPlanBuilder::empty(false).build()?, Arc::new(EmptyTable::new(Schema::empty().into())));
    let insert = LogicalPlanBuilder::insert_into(rows, "procedure", provider_as_source(target), InsertOp::Append)?;
    check_allowed(options, &insert.build()?)
}

fn nothing(context: &SessionContext) -> Result<DataFrame> {
    Ok(DataFrame::new(context.state(), LogicalPlanBuilder::empty(false).build()?))
}

/// Puts `plan` in the place of the query that `explain` was planned with.
fn explained(explain: LogicalPlan, plan: LogicalPlan) -> LogicalPlan {
    match explain {
        LogicalPlan::Explain(explain) => {
            let stringified_plans = vec![plan.to_stringified(PlanType::InitialLogicalPlan)];
            LogicalPlan::Explain(Explain { plan: Arc::new(plan), stringified_plans, ..explain })
        }
        LogicalPlan::Analyze(analyze) => LogicalPlan::Analyze(Analyze { input: Arc::new(plan), ..analyze }),
        other => other,
    }
}
