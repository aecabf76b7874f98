//! Finding a table, and swapping its metadata.

mod commit;
mod directory;
mod folder;
mod pinned;
#[cfg(feature = "rest")]
mod rest;
#[cfg(feature = "sql-catalog")]
mod sql;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};

pub(crate) use commit::{after, commit_change, commit_metadata, commit_new_table, or_conflict, pause};
pub(crate) use directory::DirectoryCatalog;
pub(crate) use folder::table_at;
pub(crate) use pinned::Pinned;

use crate::options::choose;
use crate::storage::{Properties, Storage};
use crate::table::{Table, TableMetadata};

pub(crate) const DEFAULT_NAMESPACE: &str = "public";

/// The levels of a nested namespace are joined by dots.
#[async_trait]
pub(crate) trait Catalog: Debug + Send + Sync {
    async fn namespaces(&self) -> Result<Vec<String>>;

    /// Whether the namespace exists without being created.
    fn always_has(&self, _namespace: &str) -> bool {
        false
    }

    async fn has_namespace(&self, namespace: &str) -> Result<bool> {
        Ok(self.namespaces().await?.iter().any(|name| name == namespace))
    }

    async fn create_namespace(&self, namespace: &str) -> Result<()>;

    /// The namespace must hold no table.
    async fn drop_namespace(&self, namespace: &str) -> Result<()>;

    async fn tables(&self, namespace: &str) -> Result<Vec<String>>;

    /// Where the table of this name is, or would be.
    fn home(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableHome>>;

    /// `written` is the table's name as the statement has it.
    async fn drop_table(&self, namespace: &str, name: &str, written: &str, purge: bool) -> Result<()>;

    /// Each name is a namespace and a table.
    async fn rename_table(&self, from: (&str, &str), to: (&str, &str)) -> Result<()>;
}

/// The place that says which metadata file is a table's current one.
#[async_trait]
pub(crate) trait TableHome: Debug + Send + Sync {
    /// Equal for two homes of one table.
    fn identity(&self) -> String;

    /// The current version, which is `known` itself if that still is current.
    async fn find(&self, known: Option<&Arc<Table>>) -> Result<Option<Arc<Table>>>;

    /// Gives a new table its location, so that files can be written for it. Stores nothing.
    async fn stage(&self, metadata: TableMetadata) -> Result<Table>;

    /// Like [`Self::stage`], for a table that will not be created. It asks nothing of a server.
    async fn sketch(&self, metadata: TableMetadata) -> Result<Table> {
        self.stage(metadata).await
    }

    /// Refuses a table that must not be changed from here.
    fn check_owns(&self, _table: &Table) -> Result<()> {
        Ok(())
    }

    /// Refuses a store that cannot commit safely. It may write, so planning does not call it.
    async fn check_store(&self) -> Result<()> {
        Ok(())
    }

    /// Makes `next` current if `base` still is. An error means that it certainly did not.
    async fn swap(&self, base: &Table, next: TableMetadata) -> Result<Swap>;

    /// Creates a table without rows.
    async fn create(&self, metadata: TableMetadata) -> Result<Swap> {
        let staged = self.stage(metadata).await?;
        self.swap(&staged, TableMetadata::clone(&staged.metadata)).await
    }

    async fn load(&self, known: Option<&Arc<Table>>) -> Result<Arc<Table>> {
        let table = self.find(known).await?;
        table.ok_or_else(|| plan_datafusion_err!("there is no Iceberg table at {}", self.identity()))
    }
}

#[must_use]
pub(crate) enum Swap {
    Committed,
    /// Another writer came first.
    Lost,
    /// The request may have taken effect, or may yet.
    Unknown(DataFusionError),
}

/// Connects to the catalog that `properties` describe.
#[cfg_attr(not(feature = "sql-catalog"), allow(unused_variables))]
pub(crate) async fn connect(name: &str, properties: &Properties, storage: Storage) -> Result<Arc<dyn Catalog>> {
    let kind = choose("catalog type", required(properties, "a", "type")?, &["directory", "rest", "sql"])?;
    Ok(match kind {
        "directory" => Arc::new(DirectoryCatalog::new(
            storage.with_properties("", properties),
            required(properties, "a directory", "warehouse")?,
        )?),
        #[cfg(feature = "rest")]
        "rest" => Arc::new(rest::RestCatalog::connect(properties, storage).await?),
        #[cfg(feature = "sql-catalog")]
        "sql" => Arc::new(sql::SqlCatalog::connect(name, properties, storage).await?),
        _ => return plan_err!("this build has no {kind} catalog; the Cargo features are `rest` and `sql-catalog`"),
    })
}

fn required<'a>(properties: &'a Properties, kind: &str, key: &str) -> Result<&'a str> {
    properties.get(key).ok_or_else(|| plan_datafusion_err!("{kind} catalog needs the property '{key}'"))
}

/// Refuses a name that would not stay one level of a path.
fn check_folder_name(name: &str) -> Result<()> {
    const MAX_NAME_BYTES: usize = 255;
    if matches!(name, "" | "." | "..") || name.contains(['/', '\\']) || name.contains(char::is_control) {
        return plan_err!("{name:?} cannot be a folder's name, so it cannot name a schema or table");
    }
    if name.len() > MAX_NAME_BYTES {
        return plan_err!("a schema or table name may have at most {MAX_NAME_BYTES} bytes");
    }
    Ok(())
}
