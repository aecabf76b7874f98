//! DROP VIEW, and what becomes of the views that read a dropped table or view.

use datafusion::common::{DFSchema, ResolvedTableReference, Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, DropView, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion::sql::planner::object_name_to_table_reference;

use super::reading::enter;
use crate::catalog::TableName;
use crate::iceberg::ViewMetadata;
use crate::planner::{IcebergCatalog, stored_in};
use crate::runtime::{ErrorKind, TEMPORARY_CATALOG};
use crate::sql::parser::join_namespace;
use crate::sql::table_names::each_table_name;
use crate::sql::time_travel::{parse_query, take_version};
use crate::transaction::refuse_in_transaction;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sql) enum Dependents {
    /// As in Spark, they fail when they are next read.
    Stay,
    /// `CASCADE`
    Go,
    /// `RESTRICT`
    Forbid,
}

pub(in crate::sql) async fn drop_view(
    context: &SessionContext,
    state: &SessionState,
    name: &TableReference,
    if_exists: bool,
) -> Result<()> {
    let schema = match state.schema_for_ref(name.clone()) {
        Err(_) if if_exists => return Ok(()),
        schema => schema?,
    };
    let Some(namespace) = stored_in(schema.as_ref(), name.table()) else {
        let drop = DropView { name: name.clone(), if_exists, schema: DFSchema::empty().into() };
        return context.execute_logical_plan(LogicalPlan::Ddl(DdlStatement::DropView(drop))).await.map(|_| ());
    };
    refuse_in_transaction(state.config_options(), "only a temporary view can be dropped")?;
    if let Some(views) = namespace.catalog.views()
        && views.drop_view(&TableName::new(&namespace.name, name.table())).await?
    {
        return Ok(());
    }
    match (if_exists, schema.table_exist(name.table())) {
        (true, _) => Ok(()),
        (false, true) => plan_err!("{} is a table, not a view; write DROP TABLE", name.table()),
        (false, false) => ErrorKind::NotFound.fail(format!("there is no view {name}")),
    }
}

impl Dependents {
    /// Runs the drop of `name`. Only the stored views of its own catalog count.
    pub(in crate::sql) async fn around(
        self,
        state: &SessionState,
        name: &TableReference,
        drop: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let defaults = &state.config_options().catalog;
        let name = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
        let catalog = state
            .catalog_list()
            .catalog(&name.catalog)
            .filter(|_| self != Self::Stay && *name.catalog != *TEMPORARY_CATALOG);
        let own = catalog.as_ref().and_then(|catalog| catalog.downcast_ref::<IcebergCatalog>());
        let Some((catalog, views)) = own.and_then(|own| Some((&own.catalog, own.catalog.views()?))) else {
            return drop.await;
        };
        let mut others = vec![];
        for schema in catalog.namespaces().await? {
            for table in views.view_names(&schema).await? {
                let Some(view) = views.find_view(&TableName::new(&schema, &table)).await? else { continue };
                let full = ResolvedTableReference { schema: (*schema).into(), table: table.into(), ..name.clone() };
                others.push((sources_of(state, &full, &view.metadata).unwrap_or_default(), full));
            }
        }
        let mut doomed = vec![name];
        while let Some(at) = others.iter().position(|(sources, _)| sources.iter().any(|source| doomed.contains(source)))
        {
            doomed.push(others.remove(at).1);
        }
        if let (Self::Forbid, [name, reader, ..]) = (self, doomed.as_slice()) {
            return plan_err!("view {reader} reads {name}; drop it first, or write CASCADE");
        }
        drop.await?;
        for view in &doomed[1..] {
            views.drop_view(&TableName::new(&*view.schema, &*view.table)).await?;
        }
        Ok(())
    }
}

fn sources_of(
    state: &SessionState,
    name: &ResolvedTableReference,
    view: &ViewMetadata,
) -> Result<Vec<ResolvedTableReference>> {
    let (mut state, mut sources) = (state.clone(), vec![]);
    let (text, _) = enter(&mut state, name, view)?;
    let (options, mut query) = (state.config_options(), parse_query(&state, &text)?);
    each_table_name(&state, &mut query, &mut |name| {
        take_version(name);
        join_namespace(&state, name);
        let name = object_name_to_table_reference(name.clone(), options.sql_parser.enable_ident_normalization)?;
        sources.push(name.resolve(&options.catalog.default_catalog, &options.catalog.default_schema));
        Ok(())
    })?;
    Ok(sources)
}
