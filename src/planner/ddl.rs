//! Attaching catalogs, and creating, dropping and renaming tables.

use datafusion::logical_expr::TableType;
use futures::future::OptionFuture;
use std::sync::Arc;

use datafusion::common::{DFSchema, Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, DropTable, LogicalPlan};
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;

use super::catalog_provider::{IcebergCatalog, IcebergNamespace, stored_in};
use super::create_table::{NewTable, create_table};
use super::lookup::iceberg_table;
use crate::catalog::TableName;
use crate::catalog::{CatalogBackend, DirectoryCatalog, connect};
use crate::iceberg::{MAIN_BRANCH, TableDefinition};
use crate::runtime::TEMPORARY_CATALOG;
use crate::runtime::{CommitConflict, ErrorKind, SeracOptions};
use crate::scan::MetadataTable;
use crate::storage::{Properties, Storage};
use crate::transaction::refuse_in_transaction;

pub(crate) async fn drop_table(
    context: &SessionContext,
    state: &SessionState,
    name: TableReference,
    if_exists: bool,
    purge: bool,
) -> Result<()> {
    let schema = match state.schema_for_ref(name.clone()) {
        Err(_) if if_exists => return Ok(()),
        schema => schema?,
    };
    let table = schema.table(name.table()).await;
    if matches!(&table, Ok(Some(table)) if table.is::<MetadataTable>()) {
        return plan_err!("{name} shows another table's metadata, so it cannot be dropped");
    }
    let is_temporary = name.catalog() == Some(TEMPORARY_CATALOG);
    match (&table, stored_in(schema.as_ref(), name.table())) {
        (Ok(Some(_)), None) if is_temporary => return schema.deregister_table(name.table()).map(drop),
        (Ok(Some(view)), Some(_)) if view.table_type() == TableType::View => {
            return plan_err!("{name} is a view; write DROP VIEW");
        }
        _ => {}
    }
    // A table that cannot be opened exists too.
    match (stored_in(schema.as_ref(), name.table()), !matches!(table, Ok(None))) {
        (Some(namespace), true) => {
            refuse_in_transaction(state.config_options(), "a table cannot be dropped")?;
            namespace
                .catalog
                .drop_table(&namespace.name, name.table(), &name.to_quoted_string(), purge || is_temporary)
                .await
        }
        (None, true) if purge => {
            plan_err!("{name} is a view or an external table, whose files Serac does not delete; drop it without PURGE")
        }
        _ => {
            let statement = DdlStatement::DropTable(DropTable { name, if_exists, schema: Arc::new(DFSchema::empty()) });
            context.execute_logical_plan(LogicalPlan::Ddl(statement)).await.map(drop)
        }
    }
}

/// What the new name leaves out is taken from the old. Returns it in full.
pub(crate) async fn rename_table(
    state: &SessionState,
    from: TableReference,
    to: TableReference,
) -> Result<TableReference> {
    refuse_in_transaction(state.config_options(), "a table cannot be renamed")?;
    iceberg_table(state, &from).await?;
    let defaults = &state.config_options().catalog;
    let from = from.resolve(&defaults.default_catalog, &defaults.default_schema);
    let to = to.resolve(&from.catalog, &from.schema);
    let (old_schema, new_schema) = (state.schema_for_ref(from.clone())?, state.schema_for_ref(to.clone())?);
    if new_schema.table(&to.table).await?.is_some() {
        return ErrorKind::AlreadyExists.fail(format!("table {to} already exists"));
    }
    match stored_in(old_schema.as_ref(), &from.table) {
        None => plan_err!("{from} is an external table; drop it, and create it under the new name"),
        Some(_) if from.catalog != to.catalog => plan_err!("a table cannot be renamed into another catalog"),
        Some(namespace) => namespace
            .catalog
            .rename_table((&from.schema, &from.table), (&to.schema, &to.table))
            .await
            .map(|()| to.into()),
    }
}

/// Makes the table of an existing metadata file known under `name`.
pub(crate) async fn register_table(state: &SessionState, name: &TableReference, metadata_file: &str) -> Result<()> {
    refuse_in_transaction(state.config_options(), "a table cannot be registered")?;
    let schema = state.schema_for_ref(name.clone())?;
    let Some(namespace) = schema.downcast_ref::<IcebergNamespace>() else {
        return plan_err!("{name} would not be in an Iceberg catalog");
    };
    if schema.table(name.table()).await?.is_some() {
        return ErrorKind::AlreadyExists.fail(format!("table {name} already exists"));
    }
    namespace.catalog.register_table(&namespace.name, name.table(), metadata_file).await
}

pub(crate) fn attach_warehouse(context: &SessionContext, name: &str, location: &str) -> Result<()> {
    attach(context, name, Arc::new(DirectoryCatalog::new(Storage::of(&context.runtime_env()), location)?));
    Ok(())
}

pub(crate) async fn attach_catalog(context: &SessionContext, name: &str, properties: &Properties) -> Result<()> {
    attach(context, name, connect(name, properties, Storage::of(&context.runtime_env())).await?);
    Ok(())
}

pub(crate) fn attach(context: &SessionContext, name: &str, catalog: Arc<dyn CatalogBackend>) {
    context.register_catalog(name, Arc::new(IcebergCatalog::new(name, catalog, context)));
}

/// What `CREATE TABLE` says, apart from its rows.
#[derive(Debug)]
pub(crate) struct Creation {
    pub(crate) name: TableReference,
    pub(crate) or_replace: bool,
    pub(crate) if_not_exists: bool,
    pub(crate) definition: TableDefinition,
}

impl Creation {
    /// `None` if there is nothing to do, and then `rows` are not planned.
    pub(crate) async fn plan(
        &self,
        state: &SessionState,
        rows: BoxFuture<'_, Result<Option<LogicalPlan>>>,
        is_rehearsal: bool,
    ) -> Result<Option<NewTable>> {
        let (schema, name) = (state.schema_for_ref(self.name.clone())?, &self.name);
        if self.or_replace && self.if_not_exists {
            return plan_err!("OR REPLACE and IF NOT EXISTS cannot go together");
        }
        let taken =
            |message: String| if self.if_not_exists { Ok(None) } else { ErrorKind::AlreadyExists.fail(message) };
        let namespace = match stored_in(schema.as_ref(), name.table()) {
            Some(namespace) => namespace,
            None if schema.is::<IcebergNamespace>() => {
                return taken(format!("{name} already exists, as a view or an external table"));
            }
            None => return plan_err!("{name} would not be in an Iceberg catalog; attach a warehouse first"),
        };
        let home = namespace.catalog.home(&namespace.name, name.table())?;
        let own_name = TableName::new(&namespace.name, name.table());
        let view = OptionFuture::from(namespace.catalog.views().map(|views| views.find_view(&own_name)));
        let (replaced, view) = futures::join!(home.find(None), view);
        let replaced = replaced?;
        if replaced.is_none() && view.transpose()?.flatten().is_some() {
            return taken(format!("{name} already exists, as a view"));
        }
        if replaced.is_some() && !self.or_replace {
            return taken(format!("table {name} already exists"));
        }
        refuse_in_transaction(state.config_options(), "a table cannot be created")?;
        if replaced.is_some()
            && SeracOptions::of(state.config_options()).branch.is_some_and(|branch| branch != MAIN_BRANCH)
        {
            return plan_err!(
                "table {name} cannot be replaced on a branch, since main would change too; use INSERT OVERWRITE"
            );
        }
        create_table(name.clone(), home, replaced, self.definition.clone(), rows.await?, is_rehearsal).await.map(Some)
    }

    pub(crate) async fn commit(&self, table: NewTable, context: &SessionContext) -> Result<()> {
        match table.commit(context).await {
            // Another writer has created it meanwhile.
            Err(error)
                if self.if_not_exists
                    && CommitConflict::find(&error).is_some()
                    && context.table_exist(self.name.clone())? =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }
}
