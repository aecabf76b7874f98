//! The catalog of a session's temporary views and tables. The tables are Iceberg's too, in a folder that goes with the session.

use std::fs::DirBuilder;
use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use datafusion::prelude::SessionContext;
use parking_lot::Mutex;
use uuid::Uuid;

use super::catalog_provider::{IcebergCatalog, IcebergNamespace};
use crate::catalog::DirectoryCatalog;
use crate::runtime::{ErrorKind, TEMPORARY_CATALOG};
use crate::storage::Storage;

/// Sessions may share their list of catalogs, which has no way to add one only if it is missing.
static ATTACHING: Mutex<()> = Mutex::new(());

/// Attaches the catalog when it is first needed. With `for_tables`, its folder is made too.
pub(crate) fn temporary_schema(context: &SessionContext, for_tables: bool) -> Result<IcebergNamespace> {
    let _alone = ATTACHING.lock();
    if context.catalog(TEMPORARY_CATALOG).is_none() {
        let folder = std::env::temp_dir().join(format!("serac-{}", Uuid::new_v4()));
        let tables = DirectoryCatalog::new(Storage::of(&context.runtime_env()), &folder.to_string_lossy())?;
        let catalog = IcebergCatalog::new(TEMPORARY_CATALOG, Arc::new(tables), context).owning(folder);
        context.register_catalog(TEMPORARY_CATALOG, Arc::new(catalog));
    }
    let catalog = context.catalog(TEMPORARY_CATALOG);
    let own = catalog.as_ref().and_then(|catalog| catalog.downcast_ref::<IcebergCatalog>());
    let own = own.ok_or_else(|| internal_datafusion_err!("another catalog is named {TEMPORARY_CATALOG}"))?;
    if let Some(folder) = own.folder.as_ref().filter(|_| for_tables) {
        make_private_folder(&folder.0)?;
    }
    Ok(own.namespace("public"))
}

fn make_private_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

pub(crate) fn register_temporary_view(
    context: &SessionContext,
    name: &str,
    view: Arc<dyn TableProvider>,
    or_replace: bool,
) -> Result<()> {
    let schema = temporary_schema(context, false)?;
    match (schema.is_temporary(name), schema.table_exist(name)) {
        (false, true) => plan_err!("\"{name}\" is a temporary table, which a view cannot replace; drop it first"),
        (true, _) if !or_replace => ErrorKind::AlreadyExists.fail(format!("temporary view \"{name}\" already exists")),
        _ => {
            schema.hold(name.into(), view);
            Ok(())
        }
    }
}

/// Returns whether there was one.
pub(crate) fn drop_temporary_view(context: &SessionContext, name: &str) -> Result<bool> {
    let schema = temporary_schema(context, false)?;
    Ok(schema.is_temporary(name) && schema.deregister_table(name)?.is_some())
}
