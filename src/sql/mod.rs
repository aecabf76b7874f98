//! The statements, and forms of statements, that DataFusion's parser and planner lack.

mod alter;
mod create;
mod ddl;
mod file_tables;
mod metadata_columns;
mod parser;
mod statement;
mod syntax;
mod time_travel;
mod types;

use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::{DFSchema, Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{
    Analyze, DdlStatement, DmlStatement, DropTable, Explain, LogicalPlan, LogicalPlanBuilder, PlanType,
    Statement as PlanStatement, ToStringifiedPlan, WriteOp,
};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as DataFusionStatement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::Statement::{ExplainTable, ShowColumns, ShowCreate, ShowTables};
use datafusion::sql::sqlparser::ast::{Ident, ObjectNamePart, Statement as SqlStatement, visit_relations};

pub(crate) use ddl::{attach_catalog, attach_warehouse};
pub use parser::split_statements;

use self::statement::Statement;
use self::syntax::Mended;
use crate::planner::workarounds::{
    CHOSEN_UTC, WithoutInferredKeys, lenient_coalesce, long_number, refuse_lost_outer_joins, refuse_misbound_names,
};
use crate::planner::{
    IcebergNamespace, NewTable, Upkeep, check_view, find_iceberg_table, from_serac_sql, from_syntax, plan_upkeep,
};
use crate::scan::IcebergTable;
use crate::storage::share_store;
use crate::table::CommitConflict;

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

/// Plans a statement that DataFusion can parse. With `fills_table`, it is a query whose rows go to a Serac table.
async fn plan_standard(
    mut state: SessionState,
    mut statement: DataFusionStatement,
    fills_table: bool,
) -> Result<LogicalPlan> {
    syntax::check_file_options(&state, &statement)?;
    let mut mended = Mended::default();
    let locations = match &mut statement {
        DataFusionStatement::CopyTo(CopyToStatement { source, target, .. }) => {
            if let CopyToSource::Query(query) = source {
                let mut select = SqlStatement::Query(query.clone());
                mended = prepare_names(&mut state, &mut select).await?;
                if let SqlStatement::Query(prepared) = select {
                    *query = prepared;
                }
            }
            vec![target.clone()]
        }
        DataFusionStatement::CreateExternalTable(create) => create.locations.clone(),
        _ => vec![],
    };
    for location in locations.iter().filter(|location| location.contains("://")) {
        share_store(state.runtime_env(), location)?;
    }
    let DataFusionStatement::Statement(mut statement) = statement else {
        return taken_in(&state, state.statement_to_plan(statement).await?, &mended, fills_table);
    };
    if let ExplainTable { table_name, .. } = statement.as_ref()
        && file_tables::path_of(table_name).is_some()
    {
        let describe = state.sql_to_statement(&format!("DESCRIBE SELECT * FROM {table_name}"), &Default::default())?;
        return Box::pin(plan_standard(state, describe, false)).await;
    }
    if let ShowCreate { obj_name, .. } = statement.as_mut() {
        // DataFusion would show every table of that name, in any schema.
        let defaults = &state.config_options().catalog;
        let missing = [&defaults.default_catalog, &defaults.default_schema]
            .into_iter()
            .take(3usize.saturating_sub(obj_name.0.len()));
        obj_name.0.splice(..0, missing.map(|name| ObjectNamePart::Identifier(Ident::with_quote('"', name))));
    }
    if matches!(*statement, ShowTables { .. } | ShowCreate { .. } | ShowColumns { .. }) {
        state.config_mut().options_mut().catalog.information_schema = true;
    }
    let mended = prepare_names(&mut state, &mut statement).await?;
    let has_declared_types = !matches!(&*statement, SqlStatement::Prepare { data_types, .. } if data_types.is_empty());
    let mut plan = match from_syntax(&state, &statement).await? {
        Some(plan) => plan,
        None => state.statement_to_plan(DataFusionStatement::Statement(statement)).await?,
    };
    if let (LogicalPlan::Statement(PlanStatement::Prepare(prepare)), false) = (&mut plan, has_declared_types) {
        // EXECUTE would round each value to the type that was guessed for it.
        prepare.fields.clear();
    }
    taken_in(&state, plan, &mended, fills_table)
}

fn taken_in(state: &SessionState, plan: LogicalPlan, mended: &Mended, fills_table: bool) -> Result<LogicalPlan> {
    let remedy = "write the name with its table, or the join with ON";
    refuse_misbound_names(&plan, &|name, place| mended.bare_names.contains(&(name.into(), place)), remedy)?;
    refuse_lost_outer_joins(&plan, mended.natural_outer_joins)?;
    from_serac_sql(plan, state.config_options(), fills_table || mended.needs_serac)
}

/// Makes the syntax, tables and columns that DataFusion lacks plannable with `state`, which is
/// the statement's own copy.
async fn prepare_names(state: &mut SessionState, statement: &mut SqlStatement) -> Result<Mended> {
    let mended = syntax::mend(state, statement)?;
    time_travel::resolve_names(state, statement).await?;
    file_tables::open_files(state, statement).await?;
    metadata_columns::expose(state, statement).await?;
    check_views(state, statement).await.map(|()| mended)
}

/// Views live in memory, so looking for them asks no catalog.
async fn check_views(state: &SessionState, statement: &SqlStatement) -> Result<()> {
    let (mut names, folds) = (vec![], state.config_options().sql_parser.enable_ident_normalization);
    let _ = visit_relations(statement, |name| {
        names.extend(object_name_to_table_reference(name.clone(), folds));
        ControlFlow::<()>::Continue(())
    });
    for name in names {
        let Ok(schema) = state.schema_for_ref(name.clone()) else { continue };
        let is_in_memory = schema.is::<MemorySchemaProvider>()
            || (schema.is::<IcebergNamespace>() && stored_in(schema.as_ref(), name.table()).is_none());
        if is_in_memory && let Some(table) = schema.table(name.table()).await? {
            table.get_logical_plan().map_or(Ok(()), |definition| check_view(&definition))?;
        }
    }
    Ok(())
}

/// The namespace, if a table of this name in it is, or would be, a stored one.
fn stored_in<'a>(schema: &'a dyn SchemaProvider, table: &str) -> Option<&'a IcebergNamespace> {
    schema.downcast_ref::<IcebergNamespace>().filter(|namespace| !namespace.is_temporary(table))
}

async fn iceberg_table(state: &SessionState, name: &TableReference) -> Result<IcebergTable> {
    find_iceberg_table(state, name).await?.map_or_else(|| plan_err!("there is no Iceberg table {name}"), Ok)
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
    options.verify_plan(&plan).or_else(|_| plan_err!("{kind} not supported: the SQL options forbid it"))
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
