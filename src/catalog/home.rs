//! What Serac asks of each kind of catalog.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, plan_err};

use super::table_commit::TableName;
use super::views::ViewStore;
use crate::iceberg::{TableMetadata, TableVersion};
use crate::runtime::{CommitConflict, ErrorKind};
use crate::storage::Storage;

pub(crate) const DEFAULT_NAMESPACE: &str = "public";

/// The levels of a nested namespace are joined by dots.
#[async_trait]
pub(crate) trait CatalogBackend: Debug + Send + Sync {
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

    /// `None` for a catalog that holds no views.
    fn views(&self) -> Option<&dyn ViewStore>;

    /// Whether a dot in a namespace's name divides levels.
    fn nests_namespaces(&self) -> bool {
        true
    }

    /// Drops a table for `DROP SCHEMA … CASCADE`. Its files stay, if they can.
    async fn drop_with_schema(&self, namespace: &str, name: &str) -> Result<()> {
        self.drop_table(namespace, name, name, false).await
    }

    /// Where the table of this name is, or would be.
    fn home(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableHome>>;

    /// `written` is the table's name as the statement has it.
    async fn drop_table(&self, namespace: &str, name: &str, written: &str, purge: bool) -> Result<()>;

    /// Each name is a namespace and a table.
    async fn rename_table(&self, from: (&str, &str), to: (&str, &str)) -> Result<()>;

    /// Adds a table whose metadata file exists already.
    async fn register_table(&self, namespace: &str, name: &str, metadata_file: &str) -> Result<()>;
}

/// The location of each table's metadata file, and the way to it.
pub(super) type MetadataFiles = HashMap<TableName, (Storage, String)>;

/// The place that says which metadata file is a table's current one.
#[async_trait]
pub(crate) trait TableHome: Debug + Send + Sync {
    /// Equal for two homes of one table.
    fn identity(&self) -> String;

    /// The current version, which is `known` itself if that still is current.
    async fn find(&self, known: Option<&Arc<TableVersion>>) -> Result<Option<Arc<TableVersion>>>;

    /// Gives a new table a location, unless it has one, so that files can be written for it. Stores nothing.
    async fn stage(&self, metadata: TableMetadata) -> Result<TableVersion>;

    /// Like [`Self::stage`], for a table that will not be created. It asks nothing of a server.
    async fn sketch(&self, metadata: TableMetadata) -> Result<TableVersion> {
        self.stage(metadata).await
    }

    /// Refuses a table that must not be changed from here.
    fn check_owns(&self, _table: &TableVersion) -> Result<()> {
        Ok(())
    }

    /// Refuses a store that cannot commit safely. It may write, so planning does not call it.
    async fn check_store(&self) -> Result<()> {
        Ok(())
    }

    /// Asks now what the next swap would ask first, so that the manifests can be written meanwhile.
    async fn prepare_swap(&self) {}

    /// Makes `next` current if `base` still is. An error means that it certainly did not.
    async fn swap(&self, base: &TableVersion, next: TableMetadata) -> Result<Swap>;

    /// Whether a swap is lost if the table has changed in any way since its base. A REST catalog checks less.
    fn notices_any_change(&self) -> bool {
        false
    }

    /// The catalog's address and the table's name, if that catalog can swap several tables at once.
    fn membership(&self) -> Option<(String, TableName)> {
        None
    }

    /// Like [`Self::swap`], for members of this table's catalog: all are swapped, or none.
    async fn swap_together(&self, _swaps: Vec<(TableName, &TableVersion, TableMetadata)>) -> Result<Swap> {
        ErrorKind::Unsupported.fail(format!("{} cannot be committed with other tables", self.identity()))
    }

    /// Those of this table's catalog at one instant, if it can tell.
    async fn metadata_files(&self) -> Result<Option<MetadataFiles>> {
        Ok(None)
    }

    /// Creates a table without rows.
    async fn create(&self, metadata: TableMetadata) -> Result<Swap> {
        let staged = self.stage(metadata).await?;
        self.swap(&staged, TableMetadata::clone(&staged.metadata)).await
    }

    async fn load(&self, known: Option<&Arc<TableVersion>>) -> Result<Arc<TableVersion>> {
        let table = self.find(known).await?;
        table.ok_or_else(|| ErrorKind::NotFound.error(format!("there is no Iceberg table at {}", self.identity())))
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

pub(super) fn folder_in(warehouse: &str, names: &[&str]) -> Result<String> {
    names.iter().try_for_each(|name| check_folder_name(name))?;
    Ok([&[warehouse], names].concat().join("/"))
}

/// Refuses a LOCATION that holds a table, or files which VACUUM would take for a new table's orphans. Nor may it lie
/// among the files of another table, which would go with that one.
pub(super) async fn check_free(storage: &Storage, location: &str) -> Result<()> {
    for folder in ["metadata", "data"] {
        for (at, _) in format!("{location}/").match_indices(&format!("/{folder}/")) {
            let Ok(outer) = storage.object(&format!("{}/metadata", &location[..at])) else { continue };
            // A folder above may well be closed to this user.
            let files = outer.children().await.map(|listing| listing.objects).unwrap_or_default();
            if files.iter().any(|file| file.location.as_ref().contains(".metadata.json")) {
                return plan_err!("the LOCATION {location} is inside the table at {}", &location[..at]);
            }
        }
        if let Some(file) = storage.object(&format!("{location}/{folder}"))?.descendants().await?.first() {
            return ErrorKind::AlreadyExists.fail(format!(
                "the LOCATION {location} is not free: it holds {}; to use a table that is there, call system.register_table. DROP TABLE deletes files only with PURGE",
                file.location
            ));
        }
    }
    Ok(())
}

/// Refuses a name that would not stay one level of a path.
pub(super) fn check_folder_name(name: &str) -> Result<()> {
    const MAX_NAME_BYTES: usize = 255;
    if matches!(name, "" | "." | "..") || name.contains(['/', '\\']) || name.contains(char::is_control) {
        return plan_err!("{name:?} cannot be a folder's name, so it cannot name a schema or table");
    }
    if name.len() > MAX_NAME_BYTES {
        return plan_err!("a schema or table name may have at most {MAX_NAME_BYTES} bytes");
    }
    Ok(())
}

/// A failure before the commit is a conflict if VACUUM has taken the snapshot that was being read.
pub(crate) async fn or_conflict<T>(home: &dyn TableHome, planned: &TableVersion, outcome: Result<T>) -> Result<T> {
    let error = match outcome {
        Err(error) if CommitConflict::find(&error).is_none() && !planned.is_staged() => error,
        settled => return settled,
    };
    let stored = planned.stored_metadata();
    let head = stored.refs.get(planned.metadata.branch_name()).map(|head| head.snapshot_id);
    match (head.or(stored.current_snapshot_id), home.find(None).await) {
        (Some(id), Ok(Some(current))) if current.metadata.snapshot_by_id(id).is_none() => {
            CommitConflict::because("another writer expired the snapshot that the statement was reading")
        }
        _ => Err(error),
    }
}
