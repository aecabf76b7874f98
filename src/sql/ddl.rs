//! The statements that change a catalog or a table's definition, and run at once.

use std::sync::Arc;

use datafusion::catalog::CatalogProvider;
use datafusion::common::{DFSchema, Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, DropTable, LogicalPlan};
use datafusion::prelude::SessionContext;

use crate::catalog::{CatalogBackend, DirectoryCatalog, connect};
use crate::iceberg::{Alteration, AsOf, TableMetadata};
use crate::planner::{IcebergCatalog, iceberg_table, stored_in};
use crate::runtime::ErrorKind;
use crate::scan::{IcebergProvider, MetadataTable};
use crate::storage::{Properties, Storage};
use crate::transaction::commit_metadata;

pub(super) enum Ddl {
    Alter { alterations: Vec<Alteration>, if_exists: bool },
    Restore(AsOf),
    Rename { to: TableReference, if_exists: bool },
    Drop { if_exists: bool, purge: bool },
    CreateCatalog { properties: Properties, if_not_exists: bool },
    CreateSchema { if_not_exists: bool },
    DropSchema { if_exists: bool },
}

impl Ddl {
    /// A schema's `name` has its catalog in the place of a table's schema.
    pub(super) async fn run(self, context: &SessionContext, state: &SessionState, name: TableReference) -> Result<()> {
        let catalog = name.schema().and_then(|catalog| context.catalog(catalog));
        let own_catalog = || {
            let own = catalog.as_ref().and_then(|catalog| catalog.downcast_ref::<IcebergCatalog>());
            own.ok_or_else(|| plan_datafusion_err!("{name} is not in an Iceberg catalog"))
        };
        match self {
            Self::Alter { if_exists: true, .. } | Self::Rename { if_exists: true, .. }
                if !context.table_exist(name.clone())? =>
            {
                Ok(())
            }
            Self::Alter { alterations, .. } => alter(&iceberg_table(state, &name).await?, &alterations).await,
            Self::Restore(version) => {
                let table = iceberg_table(state, &name).await?;
                let spec_of_files = table.planned.spec_of_files(&version).await?;
                alter(&table, &[Alteration::Restore { version, spec_of_files }]).await
            }
            Self::Rename { to, .. } => rename(state, name, to).await,
            Self::Drop { if_exists, purge } => drop_table(context, state, name, if_exists, purge).await,
            Self::CreateCatalog { properties, if_not_exists } => match context.catalog(name.table()) {
                None => attach_catalog(context, name.table(), &properties).await,
                Some(_) if if_not_exists => Ok(()),
                Some(_) => ErrorKind::AlreadyExists.fail(format!("catalog {name} already exists")),
            },
            Self::CreateSchema { if_not_exists } => match own_catalog()?.catalog.has_namespace(name.table()).await? {
                false => own_catalog()?.catalog.create_namespace(name.table()).await,
                true if if_not_exists => Ok(()),
                true => ErrorKind::AlreadyExists.fail(format!("schema \"{}\" already exists", name.table())),
            },
            Self::DropSchema { if_exists } => match own_catalog()?.deregister_schema(name.table(), false)? {
                None if !if_exists => ErrorKind::NotFound.fail(format!("there is no schema \"{}\"", name.table())),
                _ => Ok(()),
            },
        }
    }
}

async fn alter(table: &IcebergProvider, alterations: &[Alteration]) -> Result<()> {
    let altered = |metadata: &TableMetadata| metadata.check_readable().and_then(|()| metadata.altered(alterations));
    commit_metadata(table.home.as_ref(), altered).await.map(drop)
}

async fn drop_table(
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
    // A table that cannot be opened exists too.
    match (stored_in(schema.as_ref(), name.table()), !matches!(table, Ok(None))) {
        (Some(namespace), true) => {
            namespace.catalog.drop_table(&namespace.name, name.table(), &name.to_quoted_string(), purge).await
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

/// What the new name leaves out is taken from the old.
async fn rename(state: &SessionState, from: TableReference, to: TableReference) -> Result<()> {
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
        Some(namespace) => namespace.catalog.rename_table((&from.schema, &from.table), (&to.schema, &to.table)).await,
    }
}

pub(crate) fn attach_warehouse(context: &SessionContext, name: &str, location: &str) -> Result<()> {
    attach(context, name, Arc::new(DirectoryCatalog::new(Storage::of(&context.runtime_env()), location)?));
    Ok(())
}

pub(crate) async fn attach_catalog(context: &SessionContext, name: &str, properties: &Properties) -> Result<()> {
    attach(context, name, connect(name, properties, Storage::of(&context.runtime_env())).await?);
    Ok(())
}

fn attach(context: &SessionContext, name: &str, catalog: Arc<dyn CatalogBackend>) {
    context.register_catalog(name, Arc::new(IcebergCatalog::new(catalog, context.runtime_env())));
}
