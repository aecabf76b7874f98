//! The statements that change a catalog or a table's definition, and run at once.

use datafusion::catalog::CatalogProvider;
use datafusion::common::{Result, TableReference, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use futures::TryFutureExt;

use crate::iceberg::{Alteration, AsOf};
use crate::ops::{alter, restore};
use crate::planner::{IcebergCatalog, attach_catalog, drop_table, iceberg_table, rename_table};
use crate::runtime::ErrorKind;
use crate::storage::Properties;
use crate::transaction::{SessionTransaction, in_session, refuse_in_transaction};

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
            Self::Alter { alterations, .. } => {
                alter(&table().await?, alterations, SessionTransaction::open(config), &state.task_ctx()).await.map(drop)
            }
            Self::Restore(version) => {
                restore(&table().await?, version, SessionTransaction::open(config), &state.task_ctx()).await
            }
            Self::Rename { to, .. } => rename_table(state, name, to).await.map(drop),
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
