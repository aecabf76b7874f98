//! The statements that DataFusion can parse.

use datafusion::catalog::MemorySchemaProvider;
use datafusion::common::{DataFusionError, Result, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, Statement as PlanStatement};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as DataFusionStatement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::Statement as SqlStatement;
use datafusion::sql::sqlparser::ast::Statement::ExplainTable;

use super::letter_case;
use super::syntax::Mended;
use super::table_names::changed_table;
use super::walk::{Part, each_part_of};
use super::{file_tables, metadata_columns, time_travel};
use crate::planner::{
    IcebergNamespace, WriteForm, check_view, check_views_are_readable, from_serac_sql, from_syntax,
    refuse_lost_outer_joins, refuse_misbound_names, remember_tables, stored_in,
};
use crate::runtime::ErrorKind;
use crate::storage::share_store;

/// Plans a statement that DataFusion can parse. With `fills_table`, it is a query whose rows go to a Serac table.
pub(super) async fn plan_standard(
    mut state: SessionState,
    mut statement: DataFusionStatement,
    form: WriteForm,
    fills_table: bool,
) -> Result<LogicalPlan> {
    super::syntax::check_file_options(&state, &statement)?;
    let (mut mended, _opened) = (Mended::default(), remember_tables(&mut state));
    let locations = match &mut statement {
        DataFusionStatement::CopyTo(CopyToStatement { source, target, stored_as, .. }) => {
            if stored_as.is_none() && [".jsonl", ".ndjson"].iter().any(|ending| target.ends_with(ending)) {
                *stored_as = Some("JSON".into());
            }
            if let CopyToSource::Relation(name) = source {
                // As a query, its name means what it does anywhere else.
                *source = CopyToSource::Query(time_travel::parse_query(&state, &format!("SELECT * FROM {name}"))?);
            }
            if let CopyToSource::Query(query) = source {
                let mut select = SqlStatement::Query(query.clone());
                mended = prepare_names(&mut state, &mut select, true).await?;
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
        return Box::pin(plan_standard(state, describe, form, false)).await;
    }
    let mended = prepare_names(&mut state, &mut statement, fills_table).await?;
    let has_declared_types = !matches!(&*statement, SqlStatement::Prepare { data_types, .. } if data_types.is_empty());
    let mut plan = match from_syntax(&state, &statement, form).await? {
        Some(plan) => plan,
        None if form != WriteForm::default() => {
            // It may be that there is no such table.
            state
                .statement_to_plan(DataFusionStatement::Statement(statement))
                .await
                .map(drop)
                .or_else(unless_missing)?;
            return plan_err!("ERASE, BY NAME, REPLACE WHERE and WITH SCHEMA EVOLUTION work only on an Iceberg table");
        }
        None => {
            refuse_change_of_view(&state, &statement).await?;
            state.statement_to_plan(DataFusionStatement::Statement(statement)).await?
        }
    };
    if let (LogicalPlan::Statement(PlanStatement::Prepare(prepare)), false) = (&mut plan, has_declared_types) {
        // EXECUTE would round each value to the type that was guessed for it.
        prepare.fields.clear();
    }
    taken_in(&state, plan, &mended, fills_table)
}

/// DataFusion would stumble over something else first, or find out only when it runs.
async fn refuse_change_of_view(state: &SessionState, statement: &SqlStatement) -> Result<()> {
    let Some(name) = changed_table(statement) else { return Ok(()) };
    let name =
        object_name_to_table_reference(name.clone(), state.config_options().sql_parser.enable_ident_normalization)?;
    let Ok(schema) = state.schema_for_ref(name.clone()) else { return Ok(()) };
    match schema.table(name.table()).await? {
        Some(view) if view.get_logical_plan().is_some() => {
            not_impl_err!(
                "\"{}\" is a view, and changing its rows is not supported; change the table that it reads",
                name.table()
            )
        }
        _ => Ok(()),
    }
}

fn unless_missing(error: DataFusionError) -> Result<()> {
    if ErrorKind::of(&error) == ErrorKind::NotFound { Err(error) } else { Ok(()) }
}

fn taken_in(state: &SessionState, plan: LogicalPlan, mended: &Mended, fills_table: bool) -> Result<LogicalPlan> {
    check_views_are_readable(&plan)?;
    let remedy = "write the name with its table, or the join with ON";
    refuse_misbound_names(&plan, &|name, place| mended.bare_names.contains(&(name.into(), place)), remedy)?;
    refuse_lost_outer_joins(&plan, mended.natural_outer_joins)?;
    from_serac_sql(plan, state.config_options(), fills_table || mended.needs_serac)
}

/// Makes the syntax, tables and columns that DataFusion lacks plannable with `state`, which is
/// the statement's own copy.
async fn prepare_names(state: &mut SessionState, statement: &mut SqlStatement, fills_table: bool) -> Result<Mended> {
    time_travel::resolve_names(state, statement).await?;
    let files = file_tables::open_files(state, statement, fills_table).await?;
    letter_case::respell(state, statement, &files).await?;
    let mended = super::syntax::mend(state, statement)?;
    metadata_columns::expose(state, statement).await?;
    check_views(state, statement).await.map(|()| mended)
}

/// Views live in memory, so looking for them asks no catalog.
async fn check_views(state: &SessionState, statement: &mut SqlStatement) -> Result<()> {
    let (mut names, folds) = (vec![], state.config_options().sql_parser.enable_ident_normalization);
    each_part_of(statement, &mut |part| {
        if let Part::TableName(name) = part {
            names.extend(object_name_to_table_reference(name.clone(), folds))
        }
    })?;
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
