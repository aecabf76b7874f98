//! From a view's text to its plan.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{ResolvedTableReference, Result, internal_err, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::optimizer::Analyzer;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Query, Statement};
use futures::future::BoxFuture;
use itertools::Itertools;

use super::spark_dialect;
use crate::iceberg::{Type, ViewMetadata};
use crate::planner::{WriteForm, remember_tables};
use crate::runtime::{TEMPORARY_CATALOG, TemporaryNames};
use crate::sql::reading::{with_own_reading, with_stack_for};
use crate::sql::standard::plan_standard;
use crate::sql::time_travel::parse_query;

pub(super) const OWN_DIALECT: &str = "serac";
/// The names that the query gave its columns when the view was created, which Spark records too.
pub(super) const QUERY_COLUMNS: &str = "spark.query-column-names";

/// In a temporary view, the names that were temporary when it was written, as JSON.
pub(super) const TEMPORARY_NAMES: &str = "temporary-names";

/// As DataFusion plans the query of a view.
async fn plan_as_view(state: SessionState, query: Box<Query>) -> Result<LogicalPlan> {
    // No catalog has this name, so none is asked for it.
    let mut create = state.sql_to_statement(r#"CREATE VIEW "$view".v.v AS SELECT 1"#, &Default::default())?;
    if let DataFusionStatement::Statement(statement) = &mut create
        && let Statement::CreateView(view) = statement.as_mut()
    {
        view.query = query;
    }
    let LogicalPlan::Ddl(DdlStatement::CreateView(view)) =
        Box::pin(plan_standard(state, create, WriteForm::default(), false)).await?
    else {
        return internal_err!("CREATE VIEW gave another plan");
    };
    let coercion = Analyzer::with_rules(vec![Arc::new(TypeCoercion::new())]);
    coercion.execute_and_check(Arc::unwrap_or_clone(view.input), &ConfigOptions::default(), |_, _| {})
}

/// Gives `state` the names that the view's text was written with, and returns that text, and whether it was Spark's.
pub(super) fn enter(
    state: &mut SessionState,
    name: &ResolvedTableReference,
    view: &ViewMetadata,
) -> Result<(String, bool)> {
    let version = view.version();
    // Another engine may know the view's own catalog by another name.
    let is_meant =
        |name: &String| version.text_in(OWN_DIALECT).is_some() || state.catalog_list().catalog(name).is_some();
    let catalog = version.default_catalog.clone().filter(is_meant);
    let is_temporary = *name.catalog == *TEMPORARY_CATALOG;
    let temporaries = view.properties.get(TEMPORARY_NAMES).filter(|_| is_temporary);
    let temporaries = temporaries.and_then(|names| serde_json::from_str(names).ok()).unwrap_or_default();
    state.config_mut().set_extension(Arc::new(TemporaryNames(temporaries)));
    let (options, usual) = (state.config_mut().options_mut(), ConfigOptions::default());
    options.catalog.default_catalog = catalog.unwrap_or_else(|| name.catalog.to_string());
    options.catalog.default_schema = version.default_namespace.join(".");
    // A stored view must mean the same in every session.
    if !is_temporary {
        options.sql_parser.dialect = usual.sql_parser.dialect;
        options.sql_parser.default_null_ordering = usual.sql_parser.default_null_ordering;
    }
    match (version.text_in(OWN_DIALECT), version.text_in(spark_dialect::NAME)) {
        (Some(own), _) => Ok((own.into(), false)),
        (None, Some(theirs)) => {
            options.sql_parser.default_null_ordering = "nulls_min".into();
            Ok((spark_dialect::from_spark(theirs)?, true))
        }
        _ => not_impl_err!(
            "it is written in the SQL of {}, which may mean something else here",
            version.texts().map(|(dialect, _)| dialect).join(", ")
        ),
    }
}

/// A view that has no columns yet gets those of its query.
pub(crate) fn plan_stored_view(
    state: SessionState,
    name: ResolvedTableReference,
    view: Arc<ViewMetadata>,
) -> BoxFuture<'static, Result<LogicalPlan>> {
    let length = view.version().texts().map(|(_, sql)| sql.len()).max().unwrap_or(0);
    Box::pin(with_stack_for(length, async move {
        let mut state = with_own_reading(state)?;
        let opened = remember_tables(&mut state);
        let (text, is_foreign) = enter(&mut state, &name, &view)?;
        let mut query = parse_query(&state, &text)?;
        let plan = opened.inside(name, plan_as_view(state.clone(), query.clone())).await?;
        if is_foreign && let Some(difference) = spark_dialect::difference(&mut query, &plan)? {
            return not_impl_err!(
                "it is written for Spark, where {difference} means something else; create it again with Serac"
            );
        }
        if view.fields().is_empty() { Ok(plan) } else { as_stored(plan, &view, is_foreign) }
    }))
}

/// The tables may have gained, lost or moved columns since the view was created.
fn as_stored(plan: LogicalPlan, view: &ViewMetadata, is_foreign: bool) -> Result<LogicalPlan> {
    let (fields, columns) = (view.fields(), plan.schema().columns());
    let recorded = view.properties.get(QUERY_COLUMNS).map(|names| names.split(',').collect_vec());
    let recorded = recorded.filter(|names| names.len() == fields.len());
    let is_same_width = columns.len() == fields.len();
    let place_of = |at: usize| {
        let Some(name) = recorded.as_ref().map(|names| names[at]) else { return is_same_width.then_some(at) };
        let is_named = |place: &usize| columns[*place].name.eq_ignore_ascii_case(name);
        // Each engine makes up its own names for expressions.
        let is_made_up = is_same_width && !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        let is_made_up =
            is_made_up || (is_foreign && is_same_width && name.starts_with(|first: char| first.is_ascii_digit()));
        let named = (0..columns.len()).filter(is_named).exactly_one().ok();
        Some(at).filter(|at| *at < columns.len() && is_named(at)).or(named).or(is_made_up.then_some(at))
    };
    let mut values = vec![];
    for (at, field) in fields.iter().enumerate() {
        let Some(place) = place_of(at) else {
            return plan_err!("its query no longer gives its column \"{}\"; create it again", field.name);
        };
        let (value, of) = (Expr::Column(columns[place].clone()), plan.schema().field(place).data_type());
        let is_as_stored =
            !is_foreign || Type::from_arrow("", of, 3).is_ok_and(|of| of.to_arrow() == field.field_type.to_arrow());
        values.push(
            if is_as_stored { value } else { cast(value, field.to_arrow().data_type().clone()) }.alias(&field.name),
        );
    }
    LogicalPlanBuilder::from(plan).project(values)?.build()
}
