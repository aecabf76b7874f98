//! The trait through which a host brings a catalog of its own.

use std::fmt::Debug;

use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result};

use super::table_commit::{TableCommit, TableName};
use crate::runtime::ErrorKind;
use crate::storage::Properties;

/// A catalog that knows where each table's current metadata file is.
///
/// Serac reads and writes the files. The catalog names tables, and decides which of two commits wins. Attach one with
/// [`SeracContext::register_serac_catalog`](crate::SeracContext::register_serac_catalog); `examples/own_catalog.rs`
/// has a whole one.
///
/// The levels of a nested namespace are joined by dots. Make errors with [`ErrorKind::error`], so that callers can
/// tell them apart. Some methods are called from DataFusion's blocking hooks, on a thread and runtime of their own.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// Where the catalog is, for messages. It must be equal for two connections to one catalog, and differ otherwise.
    fn address(&self) -> String;

    /// The names of all namespaces, which SQL calls schemas.
    async fn namespaces(&self) -> Result<Vec<String>>;

    /// Whether a namespace exists. By default it is looked for among all.
    async fn has_namespace(&self, namespace: &str) -> Result<bool> {
        Ok(self.namespaces().await?.iter().any(|name| name == namespace))
    }

    /// The names of a namespace's tables.
    async fn tables(&self, namespace: &str) -> Result<Vec<String>>;

    /// A table's current metadata file, or `None` if there is no such table.
    async fn metadata_file(&self, table: &TableName) -> Result<Option<Location>>;

    /// Makes a commit current, in one atomic step, if the table still is what the commit builds on.
    ///
    /// An error means that the commit may have taken effect. Serac then looks for it, and deletes no file.
    async fn commit(&self, commit: &TableCommit) -> Result<CommitOutcome>;

    /// Whether the catalog has [`Self::commit_together`], so that a transaction may write several of its tables.
    fn can_commit_together(&self) -> bool {
        false
    }

    /// Like [`Self::commit`], for several tables in one atomic step. If one commit is lost, all are.
    async fn commit_together(&self, _commits: &[TableCommit]) -> Result<CommitOutcome> {
        Ok(CommitOutcome::Refused(ErrorKind::Unsupported.error("this catalog cannot commit several tables at once")))
    }

    /// Every table's current metadata file, all as they were at one instant, if the catalog can tell.
    ///
    /// Without it, a reader that has seen one table before a commit of several, and then opens another, gets a conflict.
    async fn metadata_files(&self) -> Result<Option<Vec<(TableName, Location)>>> {
        Ok(None)
    }

    /// Adds a table whose metadata file exists already.
    async fn register_table(&self, _table: &TableName, _metadata_file: &str) -> Result<()> {
        unsupported("register a table")
    }

    /// The folder for a table that is about to be created. Its first commit creates it.
    async fn new_table_folder(&self, _table: &TableName) -> Result<Location> {
        unsupported("create a table")
    }

    /// Adds a namespace.
    async fn create_namespace(&self, _namespace: &str) -> Result<()> {
        unsupported("create a schema")
    }

    /// Removes a namespace that has no table.
    async fn drop_namespace(&self, _namespace: &str) -> Result<()> {
        unsupported("drop a schema")
    }

    /// Forgets a table. For `PURGE`, Serac deletes its files afterwards.
    async fn drop_table(&self, _table: &TableName) -> Result<()> {
        unsupported("drop a table")
    }

    /// Gives a table another name. Its files stay where they are.
    async fn rename_table(&self, _from: &TableName, _to: &TableName) -> Result<()> {
        unsupported("rename a table")
    }
}

fn unsupported<T>(what: &str) -> Result<T> {
    ErrorKind::Unsupported.fail(format!("this catalog cannot {what}"))
}

/// A path or URL, and what it takes to reach the files there. Text converts into one.
#[derive(Clone, Debug)]
pub struct Location {
    pub(super) url: String,
    pub(super) properties: Properties,
}

impl Location {
    /// Adds the storage properties that `CREATE CATALOG` takes, such as `s3.access-key-id`.
    ///
    /// When their credentials expire or are refused, Serac asks the catalog for the table's location again.
    pub fn with_properties(self, properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        let more = properties.into_iter().map(|(key, value)| (key.into(), value.into()));
        let own = self.properties.iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
        Self { properties: own.chain(more).collect(), url: self.url }
    }
}

impl<T: Into<String>> From<T> for Location {
    fn from(url: T) -> Self {
        Self { url: url.into(), properties: Properties::default() }
    }
}

/// What a catalog knows to have become of a commit.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum CommitOutcome {
    /// It is the table's current version.
    Committed,
    /// Another writer came first. Serac checks for conflicts, and tries again on top of that writer's commit.
    Lost,
    /// It has certainly not taken effect, and never will. Serac deletes the statement's files.
    Refused(DataFusionError),
}
