//! From the properties of `CREATE CATALOG` to a catalog.

use std::sync::Arc;

use datafusion::common::Result;

use super::adapter::Adapter;
use super::directory::DirectoryCatalog;
use super::home::CatalogBackend;
use crate::runtime::{ErrorKind, choose};
use crate::storage::{Properties, Storage, required};

/// Connects to the catalog that `properties` describe.
#[cfg_attr(not(feature = "sql-catalog"), allow(unused_variables))]
pub(crate) async fn connect(name: &str, properties: &Properties, storage: Storage) -> Result<Arc<dyn CatalogBackend>> {
    let kind = choose("catalog type", required(properties, "a", "type")?, &["directory", "rest", "sql"])?;
    Ok(match kind {
        "directory" => Arc::new(DirectoryCatalog::new(
            storage.with_properties("", properties),
            required(properties, "a directory", "warehouse")?,
        )?),
        #[cfg(feature = "rest")]
        "rest" => Arc::new(super::rest::RestCatalog::connect(properties, storage).await?),
        #[cfg(feature = "sql-catalog")]
        "sql" => Arc::new(Adapter {
            catalog: Arc::new(super::sql::SqlCatalog::connect(name, properties).await?),
            storage: storage.with_properties("", properties),
        }),
        _ => {
            return ErrorKind::Unsupported
                .fail(format!("this build has no {kind} catalog; the Cargo features are `rest` and `sql-catalog`"));
        }
    })
}
