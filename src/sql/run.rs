//! From the text of one statement to its `DataFrame`.

use std::future::poll_fn;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, Result, TableReference, not_impl_err};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{
    Analyze, DdlStatement, DmlStatement, DropTable, Explain, LogicalPlan, LogicalPlanBuilder, PlanType,
    ToStringifiedPlan, WriteOp,
};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement as DataFusionStatement;

use super::standard::plan_standard;
use super::statement;
use super::statement::Statement;
use crate::planner::{
    CHOSEN_UTC, NewTable, Upkeep, WithoutInferredKeys, iceberg_table, lenient_coalesce, long_number, plan_upkeep,
};
use crate::runtime::{CommitConflict, ErrorKind};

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
    let state = with_own_reading(context.state())?;
    let (explain, statement) = statement::parse(&state, sql)?;
    let plan = match statement {
        Statement::Standard(statement) => Box::pin(plan_standard(state.clone(), *statement, false)).await?,
        Statement::Upkeep(table, work) => {
            check_allowed(options, &table, false)?;
            let table = iceberg_table(&state, &table).await?;
            let work = match work {
                Upkeep::Optimize { is_full, condition, columns } => {
                    let schema =
                        DFSchema::try_from_qualified_schema(TableReference::bare(&*table.name), &table.schema())?;
                    let condition = condition.map(|sql| state.create_logical_expr_from_sql_expr(*sql, &schema));
                    Upkeep::Optimize {
                        is_full,
                        condition: condition.transpose()?.map(unnormalize_col).map(Box::new),
                        columns,
                    }
                }
                Upkeep::Vacuum { retain_ms, orphan_age_ms, is_dry_run } => {
                    Upkeep::Vacuum { retain_ms, orphan_age_ms, is_dry_run }
                }
            };
            plan_upkeep(table, work)?
        }
        Statement::CreateTable(create) => {
            check_allowed(options, &create.name, true)?;
            let (name, may_exist) = (create.name.clone(), create.if_not_exists);
            let is_rehearsal =
                matches!(&explain, Some(DataFusionStatement::Explain(explain)) if !explain.options.analyze);
            match (Box::pin(create.plan(&state, is_rehearsal)).await?, &explain) {
                (Some(NewTable::Filled(plan)), Some(_)) => *plan,
                (_, Some(_)) => return not_impl_err!("this statement has no plan to explain"),
                (Some(table), None) => {
                    return match table.commit(context).await {
                        // Another writer has created it meanwhile.
                        Err(error)
                            if may_exist && CommitConflict::find(&error).is_some() && context.table_exist(name)? =>
                        {
                            nothing(context)
                        }
                        outcome => outcome.and(nothing(context)),
                    };
                }
                (None, None) => return nothing(context),
            }
        }
        Statement::Ddl(..) if explain.is_some() => return not_impl_err!("this statement has no plan to explain"),
        Statement::Ddl(name, ddl) => {
            check_allowed(options, &name, true)?;
            return Box::pin(ddl.run(context, &state, name)).await.and(nothing(context));
        }
    };
    let plan = match explain {
        Some(explain) => explained(state.statement_to_plan(explain).await?, plan),
        None => plan,
    };
    options.verify_plan(&plan)?;
    context.execute_logical_plan(plan).await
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

/// `SQLOptions` answers only for plans, so it is shown one of the same kind.
fn check_allowed(options: SQLOptions, name: &TableReference, is_ddl: bool) -> Result<()> {
    let empty = LogicalPlanBuilder::empty(false).build()?;
    let source = datafusion::logical_expr::builder::table_source(empty.schema().as_arrow());
    let (plan, kind) = match is_ddl {
        true => (
            LogicalPlan::Ddl(DdlStatement::DropTable(DropTable {
                name: name.clone(),
                if_exists: false,
                schema: Arc::clone(empty.schema()),
            })),
            "DDL",
        ),
        false => (LogicalPlan::Dml(DmlStatement::new(name.clone(), source, WriteOp::Update, Arc::new(empty))), "DML"),
    };
    options
        .verify_plan(&plan)
        .or_else(|_| ErrorKind::Denied.fail(format!("{kind} not supported: the SQL options forbid it")))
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
