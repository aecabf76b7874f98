//! Finding a table, and swapping its metadata.

mod commit;
mod directory;
mod folder;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_datafusion_err};

pub(crate) use commit::{commit_change, commit_metadata};
pub(crate) use directory::DirectoryCatalog;
pub(crate) use folder::table_at;

use crate::table::{Table, TableMetadata};

pub(crate) const DEFAULT_NAMESPACE: &str = "public";

#[async_trait]
pub(crate) trait Catalog: Debug + Send + Sync {
    async fn namespaces(&self) -> Result<Vec<String>>;

    async fn create_namespace(&self, namespace: &str) -> Result<()>;

    /// The namespace must hold no table.
    async fn drop_namespace(&self, namespace: &str) -> Result<()>;

    async fn tables(&self, namespace: &str) -> Result<Vec<String>>;

    /// Where the table of this name is, or would be.
    fn home(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableHome>>;

    async fn drop_table(&self, namespace: &str, name: &str, purge: bool) -> Result<()>;
}

/// The place that says which metadata file is a table's current one.
#[async_trait]
pub(crate) trait TableHome: Debug + Send + Sync {
    /// Equal for two homes of one table.
    fn identity(&self) -> String;

    /// The current version, which is `known` itself if that still is current.
    async fn find(&self, known: Option<&Arc<Table>>) -> Result<Option<Arc<Table>>>;

    /// The location for a table that is created here.
    async fn new_location(&self) -> Result<String>;

    /// Refuses a table that must not be changed from here.
    fn check_owns(&self, table: &Table) -> Result<()>;

    /// Makes `next` current if `base` still is. After an error the outcome is unknown.
    async fn swap(&self, base: &Table, next: TableMetadata) -> Result<Swap>;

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
}
