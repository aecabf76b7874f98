//! The statements that change a catalog or a table's definition, and run at once.

use datafusion::catalog::CatalogProvider;
use datafusion::catalog::SchemaProvider;
use datafusion::common::{Result, TableReference, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionContext;
use futures::TryFutureExt;
use itertools::Itertools;

use super::views::{Dependents, drop_view};
use crate::catalog::TableName;
use crate::iceberg::{Alteration, AsOf};
use crate::ops::{alter, restore};
use crate::planner::IcebergNamespace;
use crate::planner::{IcebergCatalog, attach_catalog, drop_table, iceberg_table, rename_table};
use crate::runtime::ErrorKind;
use crate::storage::Properties;
use crate::transaction::{SessionTransaction, in_session, refuse_in_transaction};

pub(super) enum Ddl {
    Alter {
        alterations: Vec<Alteration>,
        if_exists: bool,
    },
    Restore(AsOf),
    Rename {
        to: TableReference,
        if_exists: bool,
    },
    Drop {
        if_exists: bool,
        purge: bool,
        dependents: Dependents,
    },
    DropView {
        if_exists: bool,
        dependents: Dependents,
    },
    /// No table is cached, so it only looks for one.
    Refresh,
    CreateCatalog {
        properties: Properties,
        if_not_exists: bool,
    },
    CreateSchema {
        if_not_exists: bool,
    },
    DropSchema {
        if_exists: bool,
        cascades: bool,
    },
}

impl Ddl {
    /// A schema's `name` has its catalog in the place of a table's schema.
    pub(super) async fn run(self, context: &SessionContext, state: &SessionState, name: TableReference) -> Result<()> {
        let catalog = name.schema().and_then(|catalog| context.catalog(catalog));
        let own_catalog = || {
            let own = catalog.as_ref().and_then(|catalog| catalog.downcast_ref::<IcebergCatalog>());
            own.ok_or_else(|| plan_datafusion_err!("{name} is not in an Iceberg catalog"))
        };
        let config = state.config_options();
        let table = || iceberg_table(state, &name).map_ok(|table| in_session(&table, config));
        if matches!(self, Self::CreateSchema { .. } | Self::DropSchema { .. }) {
            refuse_in_transaction(config, "a schema cannot be created or dropped")?;
        }
        match self {
            Self::Alter { if_exists: true, .. } | Self::Rename { if_exists: true, .. }
                if !context.table_exist(name.clone())? =>
            {
                Ok(())
            }
            Self::Alter { mut alterations, .. } => {
                let table = table().await?;
                alterations.iter_mut().for_each(|alteration| alteration.respell(table.planned.metadata.schema()));
                alter(&table, alterations, SessionTransaction::open(config), &state.task_ctx()).await.map(drop)
            }
            Self::Restore(version) => {
                restore(&table().await?, version, SessionTransaction::open(config), &state.task_ctx()).await
            }
            Self::Rename { to, .. } => rename_table(state, name, to).await.map(drop),
            Self::Drop { if_exists, purge, dependents } => {
                dependents.around(state, &name, drop_table(context, state, name.clone(), if_exists, purge)).await
            }
            Self::DropView { if_exists, dependents } => {
                dependents.around(state, &name, drop_view(context, state, &name, if_exists)).await
            }
            Self::Refresh => context.table_provider(name).await.map(drop),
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
            Self::DropSchema { if_exists, cascades } => {
                if cascades {
                    empty_schema(own_catalog()?, name.table()).await?;
                }
                match own_catalog()?.deregister_schema(name.table(), false)? {
                    None if !if_exists => ErrorKind::NotFound.fail(format!("there is no schema \"{}\"", name.table())),
                    _ => Ok(()),
                }
            }
        }
    }
}

/// Drops what a schema holds, and the schemas inside it. Files stay, but for those of the tables that are their folders.
async fn empty_schema(catalog: &IcebergCatalog, name: &str) -> Result<()> {
    let is_inside = |other: &String| catalog.catalog.nests_namespaces() && other.starts_with(&format!("{name}."));
    let inner = catalog.catalog.namespaces().await?.into_iter().filter(is_inside).sorted().rev();
    for schema_name in inner.chain([name.to_owned()]) {
        let Some(schema) = catalog.schema(&schema_name) else { continue };
        let Some(own) = schema.downcast_ref::<IcebergNamespace>() else { continue };
        // A name that the session holds may hide a stored one.
        for (table, _) in own.listing().await?.iter().filter(|(table, _)| own.is_temporary(table)) {
            own.deregister_table(table)?;
        }
        for (table, kind) in own.listing().await? {
            match own.catalog.views().filter(|_| kind == TableType::View) {
                Some(views) => views.drop_view(&TableName::new(&schema_name, table)).await.map(drop)?,
                None => own.catalog.drop_with_schema(&schema_name, &table).await?,
            }
        }
        if schema_name != name {
            catalog.deregister_schema(&schema_name, false)?;
        }
    }
    Ok(())
}
