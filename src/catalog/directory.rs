//! The directory catalog: `<warehouse>/<namespace>/<table>`.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::Utc;
use datafusion::common::{Result, plan_err};
use futures::future::OptionFuture;
use uuid::Uuid;

use super::directory_views::DirectoryViews;
use super::folder::TableFolder;
use super::home::{CatalogBackend, DEFAULT_NAMESPACE, Swap, TableHome, folder_in};
use super::linked::{NAMESPACE_MARKER, NamedFolder};
use super::views::ViewStore;
use crate::iceberg::{TableMetadata, TableVersion};
use crate::runtime::{ErrorKind, outcome_unknown};
use crate::storage::{Object, Storage, absolute_location};

/// Where a local warehouse keeps the tables that were dropped without PURGE.
const DROPPED_FOLDER: &str = ".dropped";

#[derive(Debug)]
pub(crate) struct DirectoryCatalog {
    storage: Storage,
    warehouse: String,
    views: DirectoryViews,
}

impl DirectoryCatalog {
    pub(crate) fn new(storage: Storage, warehouse: &str) -> Result<Self> {
        let warehouse = absolute_location(warehouse)?;
        if storage.object(&warehouse)?.local_path().is_some_and(|path| path.is_file()) {
            return plan_err!("the warehouse {warehouse} is a file, not a folder");
        }
        Ok(Self {
            views: DirectoryViews { storage: storage.clone(), warehouse: warehouse.clone() },
            storage,
            warehouse,
        })
    }

    fn location(&self, names: &[&str]) -> Result<String> {
        folder_in(&self.warehouse, names)
    }

    fn object(&self, names: &[&str]) -> Result<Object> {
        self.storage.object(&self.location(names)?)
    }

    fn folder(&self, namespace: &str, name: &str) -> Result<TableFolder> {
        Ok(TableFolder::new(self.storage.clone(), self.location(&[namespace, name])?))
    }

    fn named(&self, namespace: &str, name: &str) -> Result<NamedFolder> {
        Ok(NamedFolder::new(self.storage.clone(), self.location(&[namespace, name])?))
    }

    /// Drops a table and keeps its files. Only a local folder can be moved in one step.
    async fn set_aside(&self, namespace: &str, name: &str, written: &str) -> Result<()> {
        let stamp = format!("{}-{}", Utc::now().format("%Y%m%dT%H%M%SZ"), &Uuid::new_v4().simple().to_string()[..8]);
        let (own, kept) = (self.object(&[namespace, name])?, self.object(&[DROPPED_FOLDER, &stamp, namespace, name])?);
        let (Some(from), Some(to)) = (own.local_path(), kept.local_path()) else {
            return plan_err!(
                "table \"{name}\" is not empty, and in a directory catalog on an object store dropping it deletes its files; write DROP TABLE {written} PURGE to do that"
            );
        };
        tokio::fs::create_dir_all(to.parent().unwrap_or(&to)).await?;
        tokio::fs::rename(from, &to).await?;
        log::warn!("the files of \"{name}\" are kept in {}; DROP TABLE … PURGE would have deleted them", to.display());
        futures::try_join!(kept.sync_folders(4), own.sync_folders(1)).map(drop).map_err(outcome_unknown("the table"))
    }

    async fn folders_in(&self, names: &[&str]) -> Result<Vec<String>> {
        let folders = self.object(names)?.children().await?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| folder.filename().map(String::from)).collect())
    }
}

#[async_trait]
impl CatalogBackend for DirectoryCatalog {
    async fn namespaces(&self) -> Result<Vec<String>> {
        let mut names = self.folders_in(&[]).await?;
        names.retain(|name| name != DEFAULT_NAMESPACE && !name.starts_with('.'));
        names.insert(0, DEFAULT_NAMESPACE.into());
        Ok(names)
    }

    async fn create_namespace(&self, namespace: &str) -> Result<()> {
        if namespace.starts_with('.') {
            return plan_err!("a schema's name cannot start with a dot: \"{namespace}\"");
        }
        self.object(&[namespace, NAMESPACE_MARKER])?.put(vec![]).await
    }

    async fn drop_namespace(&self, namespace: &str) -> Result<()> {
        let folder = self.object(&[namespace])?;
        if let Some(file) =
            folder.descendants().await?.iter().find(|file| file.location.filename() != Some(NAMESPACE_MARKER))
        {
            return plan_err!("schema \"{namespace}\" cannot be dropped: its folder still holds {}", file.location);
        }
        self.object(&[namespace, NAMESPACE_MARKER])?.delete().await?;
        if let Some(path) = folder.local_path().filter(|path| path.exists()) {
            tokio::fs::remove_dir_all(path).await?;
        }
        Ok(())
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let mut tables = Vec::new();
        for name in self.folders_in(&[namespace]).await? {
            if let Ok(folder) = self.folder(namespace, &name)
                && (folder.list().await?.is_table() || self.named(namespace, &name)?.linked().await?.is_some())
            {
                tables.push(name);
            }
        }
        Ok(tables)
    }

    fn always_has(&self, namespace: &str) -> bool {
        namespace == DEFAULT_NAMESPACE
    }

    fn home(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableHome>> {
        Ok(Arc::new(self.named(namespace, name)?))
    }

    fn views(&self) -> Option<&dyn ViewStore> {
        Some(&self.views)
    }

    fn nests_namespaces(&self) -> bool {
        false
    }

    async fn drop_with_schema(&self, namespace: &str, name: &str) -> Result<()> {
        let can_keep_files =
            self.object(&[])?.local_path().is_some() || !self.folder(namespace, name)?.list().await?.is_table();
        self.drop_table(namespace, name, name, !can_keep_files).await
    }

    async fn drop_table(&self, namespace: &str, name: &str, written: &str, purge: bool) -> Result<()> {
        let folder = self.folder(namespace, name)?;
        let named = self.named(namespace, name)?;
        if !folder.list().await?.is_table()
            && let Some(elsewhere) = named.linked().await?
        {
            let table = OptionFuture::from(purge.then(|| elsewhere.find(None))).await.transpose()?.flatten();
            table.iter().try_for_each(|table| elsewhere.check_owns(table).and(table.metadata.check_owns_files()))?;
            named.link()?.delete().await?;
            self.object(&[namespace, name])?.remove_if_empty_folder();
            return if table.is_some() { elsewhere.delete_files().await } else { Ok(()) };
        }
        // A table that no longer parses can still be purged, but a failed request proves nothing.
        let table = match folder.load(None).await {
            Err(error) if purge && matches!(ErrorKind::of(&error), ErrorKind::Corrupt | ErrorKind::Unsupported) => None,
            loaded => Some(loaded?),
        };
        if let Some(table) = table {
            folder.check_not_foreign(&table)?;
            table.metadata.check_owns_files()?;
            if !purge && holds_rows(&table).await? {
                return self.set_aside(namespace, name, written).await;
            }
        }
        folder.delete_files().await
    }

    async fn rename_table(&self, from: (&str, &str), _to: (&str, &str)) -> Result<()> {
        ErrorKind::Unsupported.fail(format!("table \"{}\" cannot be renamed: in a directory catalog its name is its folder, which its metadata records; copy it with CREATE TABLE … AS SELECT, or use a REST or SQL catalog",
            from.1))
    }

    /// A table here is its folder, which gets a copy of the metadata. The other files stay where they are.
    async fn register_table(&self, namespace: &str, name: &str, metadata_file: &str) -> Result<()> {
        let source = TableVersion::open(&self.storage, absolute_location(metadata_file)?, None).await?;
        let folder = self.folder(namespace, name)?;
        folder.check_store().await?;
        match folder.create(TableMetadata { metadata_log: vec![], ..TableMetadata::clone(&source.metadata) }).await? {
            Swap::Committed => Ok(()),
            Swap::Lost => ErrorKind::AlreadyExists.fail(format!("table \"{name}\" already exists")),
            Swap::Unknown(cause) => Err(outcome_unknown("the table")(cause)),
        }
    }
}

/// Whether any branch or tag has a data file.
async fn holds_rows(table: &TableVersion) -> Result<bool> {
    let named = table.metadata.refs.values().map(|named| named.snapshot_id);
    for snapshot_id in named.chain(table.metadata.current_snapshot_id) {
        if table.at(Some(snapshot_id)).has_data_files().await? {
            return Ok(true);
        }
    }
    Ok(false)
}
