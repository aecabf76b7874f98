//! The statements, and forms of statements, that DataFusion's parser and planner lack.

mod alter;
mod create;
mod ddl;
mod dml;
mod file_tables;
mod insert;
mod literals;
mod metadata_columns;
mod parser;
mod statement;
mod time_travel;
mod types;

use std::sync::Arc;

use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{DFSchema, Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{
    Analyze, DdlStatement, DmlStatement, DropTable, Explain, LogicalPlan, LogicalPlanBuilder, PlanType,
    ToStringifiedPlan, WriteOp,
};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::Statement::{ExplainTable, ShowColumns, ShowCreate, ShowTables};
use datafusion::sql::sqlparser::ast::{Ident, ObjectNamePart, Statement as SqlStatement};

pub(crate) use ddl::{attach_catalog, attach_warehouse};
pub use parser::split_statements;

use self::statement::Statement;
use crate::planner::{IcebergNamespace, NewTable, Upkeep, plan_upkeep};
use crate::scan::IcebergTable;
use crate::storage::share_store;
use crate::table::CommitConflict;

/// As with DataFusion's own `sql`, DDL runs at once, and the rest when its result is collected.
pub(crate) async fn run(context: &SessionContext, sql: &str, options: SQLOptions) -> Result<DataFrame> {
    let state = context.state();
    let (explain, statement) = statement::parse(&state, sql)?;
    let plan = match statement {
        Statement::Standard(statement) => Box::pin(plan_standard(state.clone(), *statement)).await?,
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
            match (Box::pin(create.plan(&state)).await?, &explain) {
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

/// Plans a statement that DataFusion can parse.
async fn plan_standard(mut state: SessionState, mut statement: DataFusionStatement) -> Result<LogicalPlan> {
    let locations = match &mut statement {
        DataFusionStatement::CopyTo(CopyToStatement { source, target, .. }) => {
            if let CopyToSource::Query(query) = source {
                let mut select = SqlStatement::Query(query.clone());
                prepare_names(&mut state, &mut select).await?;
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
        return state.statement_to_plan(statement).await;
    };
    if let ExplainTable { table_name, .. } = statement.as_ref()
        && file_tables::path_of(table_name).is_some()
    {
        let describe = state.sql_to_statement(&format!("DESCRIBE SELECT * FROM {table_name}"), &Default::default())?;
        return Box::pin(plan_standard(state, describe)).await;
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
    prepare_names(&mut state, &mut statement).await?;
    if let Some(plan) = insert::plan(&state, &mut statement).await? {
        return Ok(plan);
    }
    match dml::plan(&state, &statement).await? {
        Some(plan) => Ok(plan),
        None => state.statement_to_plan(DataFusionStatement::Statement(statement)).await,
    }
}

/// Makes the tables, columns and literals that DataFusion lacks plannable with `state`, which is
/// the statement's own copy.
async fn prepare_names(state: &mut SessionState, statement: &mut SqlStatement) -> Result<()> {
    time_travel::resolve_names(state, statement).await?;
    file_tables::open_files(state, statement).await?;
    if !state.config_options().sql_parser.parse_float_as_decimal {
        literals::keep_digits(statement);
    }
    metadata_columns::expose(state, statement).await
}

/// The namespace, if a table of this name in it is, or would be, a stored one.
fn stored_in<'a>(schema: &'a dyn SchemaProvider, table: &str) -> Option<&'a IcebergNamespace> {
    schema.downcast_ref::<IcebergNamespace>().filter(|namespace| !namespace.is_temporary(table))
}

async fn find_iceberg_table(state: &SessionState, name: &TableReference) -> Result<Option<IcebergTable>> {
    let Ok(schema) = state.schema_for_ref(name.clone()) else { return Ok(None) };
    Ok(schema.table(name.table()).await?.and_then(|table| table.downcast_ref().cloned()))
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
