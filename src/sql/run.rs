//! From the text of one statement to its `DataFrame`.

use std::future::poll_fn;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DFSchema, Result, TableReference, not_impl_err};
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    Analyze, DdlStatement, Deallocate, DropTable, Explain, LogicalPlan, LogicalPlanBuilder, PlanType,
    Statement as PlanStatement, ToStringifiedPlan,
};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement as DataFusionStatement;
use futures::future::BoxFuture;

use super::standard::plan_standard;
use super::statement;
use super::statement::Statement;
use super::transactions::Control;
use super::upkeep::{Tended, cluster_for_queries, plan_query};
use crate::ops::OperationNode;
use crate::planner::{
    CHOSEN_UTC, NewTable, WithoutInferredKeys, any_node, carried, lenient_coalesce, long_number, must_not_be_logged,
    see_catalogs_through, showing_operations, watched, without_query_log,
};
use crate::runtime::ErrorKind;
use crate::scan::IcebergProvider;
use crate::transaction::{SessionTransaction, refuse_in_transaction};

const STACK_PER_BYTE: usize = 4 << 10;
const MOST_STACK: usize = 64 << 20;

/// As with DataFusion's own `sql`, DDL runs at once, and the rest when its result is collected.
pub(crate) async fn run(context: &SessionContext, sql: &str, options: SQLOptions) -> Result<DataFrame> {
    // The syntax tree is copied and freed by recursion, and can be about as deep as its text is long.
    let stack = sql.len().saturating_mul(STACK_PER_BYTE).min(MOST_STACK);
    let mut running = Box::pin(plan_and_start(context, sql, options));
    poll_fn(|waker| stacker::maybe_grow(stack, MOST_STACK, || running.as_mut().poll(waker))).await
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
            match (Box::pin(create.plan(&state, is_rehearsal)).await?, &explain) {
                (Some(NewTable::Filled(plan)), Some(_)) => *plan,
                (_, Some(_)) => return not_impl_err!("this statement has no plan to explain"),
                (Some(table), None) => return create.creation.commit(table, context).await.and(nothing(context)),
                (None, None) => return nothing(context),
            }
        }
        _ if explain.is_some() => {
            return not_impl_err!("this statement has no plan to explain");
        }
        Statement::Control(control) => {
            let like_it = PlanStatement::Deallocate(Deallocate { name: String::new() });
            let verdict = options.verify_plan(&LogicalPlan::Statement(like_it));
            verdict.or_else(|_| ErrorKind::Denied.fail("Statement not supported: the SQL options forbid it"))?;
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

/// The statement's own copy of the session, whose planner reads SQL as Serac does.
fn with_own_reading(mut state: SessionState) -> Result<SessionState> {
    state.register_udf(long_number().into())?;
    state.register_relation_planner(Arc::new(WithoutInferredKeys::default()))?;
    if state.udf("coalesce").is_ok_and(|function| function == coalesce()) {
        state.register_udf(lenient_coalesce().into())?;
    }
    let options = state.config_mut().options_mut();
    // Without one, TIMESTAMPTZ would have no zone.
    options.execution.time_zone.get_or_insert_with(|| CHOSEN_UTC.into());
    // A LIMIT around a sorted subquery would get any rows.
    options.sql_parser.enable_subquery_sort_elimination = false;
    Ok(state)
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
