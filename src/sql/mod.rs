//! The statements, and forms of statements, that DataFusion's parser and planner lack.

mod alter;
mod create;
mod dml;
mod file_tables;
mod literals;
mod metadata_columns;
mod parser;
mod statement;
mod types;

use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::{
    Analyze, DdlStatement, DmlStatement, DropTable, Explain, LogicalPlan, LogicalPlanBuilder, PlanType,
    ToStringifiedPlan, WriteOp,
};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::Statement::{ExplainTable, ShowColumns, ShowCreate, ShowTables};

pub use parser::split_statements;

use self::statement::{Ddl, Statement};
use crate::catalog::{DirectoryCatalog, commit_metadata};
use crate::planner::{IcebergCatalog, IcebergNamespace, NewTable, plan_optimize};
use crate::scan::IcebergTable;

/// As with DataFusion's own `sql`, DDL runs at once, and the rest when its result is collected.
pub(crate) async fn run(context: &SessionContext, sql: &str, options: SQLOptions) -> Result<DataFrame> {
    let state = context.state();
    let (explain, statement) = statement::parse(&state, sql)?;
    let plan = match statement {
        Statement::Standard(statement) => Box::pin(plan_standard(state.clone(), *statement)).await?,
        Statement::Optimize { table, is_full, condition, columns } => {
            check_allowed(options, &table, false)?;
            let table = iceberg_table(&state, &table).await?;
            let schema = datafusion::catalog::TableProvider::schema(&table).try_into()?;
            let condition =
                condition.map(|condition| state.create_logical_expr_from_sql_expr(*condition, &schema)).transpose()?;
            plan_optimize(&table, is_full, condition, &columns)?
        }
        Statement::CreateTable(create) => {
            check_allowed(options, &create.name, true)?;
            match (Box::pin(create.plan(&state)).await?, &explain) {
                (Some(NewTable::Filled(plan)), Some(_)) => *plan,
                (_, Some(_)) => return not_impl_err!("this statement has no plan to explain"),
                (Some(NewTable::Filled(plan)), None) => {
                    return context.execute_logical_plan(*plan).await?.collect().await.and(nothing(context));
                }
                (Some(NewTable::Empty(table)), None) => {
                    return NewTable::commit_empty(&table).await.and(nothing(context));
                }
                (None, None) => return nothing(context),
            }
        }
        Statement::Ddl(..) if explain.is_some() => return not_impl_err!("this statement has no plan to explain"),
        Statement::Ddl(name, ddl) => {
            check_allowed(options, &name, true)?;
            return Box::pin(run_ddl(context, &state, name, ddl)).await.and(nothing(context));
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
async fn plan_standard(mut state: SessionState, statement: DataFusionStatement) -> Result<LogicalPlan> {
    if let DataFusionStatement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) = &statement {
        file_tables::open_files(&mut state, query).await?;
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
    file_tables::open_files(&mut state, &statement).await?;
    if matches!(*statement, ShowTables { .. } | ShowCreate { .. } | ShowColumns { .. }) {
        state.config_mut().options_mut().catalog.information_schema = true;
    }
    literals::fit_insert(&state, &mut statement).await?;
    metadata_columns::expose(&mut state, &mut statement).await?;
    match dml::plan(&state, &statement).await? {
        Some(plan) => Ok(plan),
        None => state.statement_to_plan(DataFusionStatement::Statement(statement)).await,
    }
}

async fn run_ddl(context: &SessionContext, state: &SessionState, name: TableReference, ddl: Ddl) -> Result<()> {
    match ddl {
        Ddl::Alter { alterations, if_exists } => {
            if if_exists && !context.table_exist(name.clone())? {
                return Ok(());
            }
            let table = iceberg_table(state, &name).await?;
            table.planned.check_readable()?;
            commit_metadata(table.home.as_ref(), |metadata| metadata.altered(&alterations)).await
        }
        Ddl::Drop { if_exists, purge } => {
            let schema = state.schema_for_ref(name.clone())?;
            match (stored_in(schema.as_ref(), name.table()), schema.table_exist(name.table())) {
                (Some(namespace), true) => namespace.catalog.drop_table(&namespace.name, name.table(), purge).await,
                (None, true) if purge => plan_err!(
                    "{name} is a view or an external table, whose files Serac does not delete; drop it without PURGE"
                ),
                _ => {
                    let drop = DropTable { name, if_exists, schema: Arc::new(datafusion::common::DFSchema::empty()) };
                    context
                        .execute_logical_plan(LogicalPlan::Ddl(DdlStatement::DropTable(drop)))
                        .await
                        .map(std::mem::drop)
                }
            }
        }
        Ddl::CreateCatalog { properties, if_not_exists } => {
            if context.catalog(name.table()).is_some() {
                return if if_not_exists { Ok(()) } else { plan_err!("catalog {name} already exists") };
            }
            match (properties.get("type").map(String::as_str), properties.get("warehouse")) {
                (Some("directory"), Some(warehouse)) => attach_warehouse(context, name.table(), warehouse),
                (Some("directory"), None) => plan_err!("a directory catalog needs the property 'warehouse'"),
                (other, _) => not_impl_err!(
                    "the catalog type '{}' is not supported; expected: directory",
                    other.unwrap_or_default()
                ),
            }
        }
    }
}

pub(crate) fn attach_warehouse(context: &SessionContext, name: &str, location: &str) -> Result<()> {
    let catalog = DirectoryCatalog::new(context.runtime_env(), location)?;
    context.register_catalog(name, Arc::new(IcebergCatalog::new(Arc::new(catalog), context.runtime_env())));
    Ok(())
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
