//! From the properties of `CREATE CATALOG` to a catalog.

use std::sync::Arc;

use datafusion::common::Result;

#[cfg(any(feature = "glue", feature = "sql-catalog"))]
use super::adapter::Adapter;
use super::directory::DirectoryCatalog;
use super::home::CatalogBackend;
use crate::runtime::{ErrorKind, choose};
use crate::storage::{Properties, Storage, required};

/// Connects to the catalog that `properties` describe.
#[cfg_attr(not(feature = "sql-catalog"), allow(unused_variables))]
pub(crate) async fn connect(name: &str, properties: &Properties, storage: Storage) -> Result<Arc<dyn CatalogBackend>> {
    let kind = choose("catalog type", required(properties, "a", "type")?, &["directory", "glue", "rest", "sql"])?;
    let own = storage.with_properties(properties);
    Ok(match kind {
        "directory" => Arc::new(DirectoryCatalog::new(own, required(properties, "a directory", "warehouse")?)?),
        #[cfg(feature = "glue")]
        "glue" => {
            Arc::new(Adapter::of_own(Arc::new(super::glue::GlueCatalog::new(properties, own.clone())?), None, own))
        }
        #[cfg(feature = "rest")]
        "rest" => Arc::new(super::rest::RestCatalog::connect(properties, storage).await?),
        #[cfg(feature = "sql-catalog")]
        "sql" => {
            let catalog = Arc::new(super::sql::SqlCatalog::connect(name, properties).await?);
            let views = super::sql::SqlViews::of(&catalog, &own);
            Arc::new(Adapter::of_own(catalog, views, own))
        }
        _ => {
            return ErrorKind::Unsupported.fail(format!(
                "this build has no {kind} catalog; the Cargo features are `glue`, `rest` and `sql-catalog`"
            ));
        }
    })
}
