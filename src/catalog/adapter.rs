//! Gives a [`Catalog`]'s tables their homes: it reads, writes and deletes the files that the catalog only names.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use datafusion::common::Result;
use uuid::Uuid;

use super::home::check_free;
use super::home::{CatalogBackend, MetadataFiles, Swap, TableHome, check_folder_name};
use super::interface::{Catalog, CommitOutcome, Location};
use super::table_commit::{TableCommit, TableName};
use super::views::ViewStore;
use crate::iceberg::{TableMetadata, TableVersion, purgeable_files};
use crate::runtime::after;
use crate::storage::{NewFiles, Storage, Vended, Vendor, absolute_location, delete_all, forbids_listing};

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    catalog: Arc<dyn Catalog>,
    storage: Storage,
    /// Whether a commit is known to be lost unless its base file is the current one. A host's may check less.
    compares_files: bool,
    views: Option<Arc<dyn ViewStore>>,
}

#[derive(Debug)]
struct NamedTable {
    adapter: Adapter,
    name: TableName,
}

/// Renews the properties that have come with a table's location.
struct Renewal {
    catalog: Arc<dyn Catalog>,
    table: TableName,
}

impl Adapter {
    pub(crate) fn new(catalog: Arc<dyn Catalog>, storage: Storage) -> Self {
        Self { catalog, storage, compares_files: false, views: None }
    }

    #[cfg(any(feature = "glue", feature = "sql-catalog"))]
    pub(super) fn of_own(catalog: Arc<dyn Catalog>, views: Option<Arc<dyn ViewStore>>, storage: Storage) -> Self {
        Self { catalog, storage, compares_files: true, views }
    }

    fn storage_of(&self, table: &TableName, location: &Location) -> Storage {
        if location.properties.is_empty() {
            return self.storage.clone();
        }
        let renewal = Renewal { catalog: Arc::clone(&self.catalog), table: table.clone() };
        self.storage.with_vended(vec![(String::new(), location.properties.clone())], Arc::new(renewal))
    }
}

#[async_trait]
impl Vendor for Renewal {
    fn name(&self) -> String {
        format!("{} for {:?}.{:?}", self.catalog.address(), self.table.namespace, self.table.name)
    }

    async fn renew(&self) -> Result<Vended> {
        let location = match self.catalog.metadata_file(&self.table).await? {
            Some(file) => file,
            None => self.catalog.new_table_folder(&self.table).await?,
        };
        Ok(vec![(String::new(), location.properties)])
    }
}

#[async_trait]
impl CatalogBackend for Adapter {
    async fn namespaces(&self) -> Result<Vec<String>> {
        self.catalog.namespaces().await
    }

    async fn has_namespace(&self, namespace: &str) -> Result<bool> {
        self.catalog.has_namespace(namespace).await
    }

    async fn create_namespace(&self, namespace: &str) -> Result<()> {
        self.catalog.create_namespace(namespace).await
    }

    async fn drop_namespace(&self, namespace: &str) -> Result<()> {
        self.catalog.drop_namespace(namespace).await
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        self.catalog.tables(namespace).await
    }

    fn views(&self) -> Option<&dyn ViewStore> {
        self.views.as_deref()
    }

    fn home(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableHome>> {
        Ok(Arc::new(NamedTable { adapter: self.clone(), name: TableName::new(namespace, name) }))
    }

    async fn drop_table(&self, namespace: &str, name: &str, _written: &str, purge: bool) -> Result<()> {
        let files =
            if purge { purgeable_files(&*self.home(namespace, name)?.load(None).await?).await? } else { vec![] };
        self.catalog.drop_table(&TableName::new(namespace, name)).await?;
        delete_all(files).await.map_err(after("the table was dropped"))
    }

    async fn rename_table(&self, from: (&str, &str), to: (&str, &str)) -> Result<()> {
        self.catalog.rename_table(&TableName::new(from.0, from.1), &TableName::new(to.0, to.1)).await
    }

    async fn register_table(&self, namespace: &str, name: &str, metadata_file: &str) -> Result<()> {
        let location = absolute_location(metadata_file)?;
        TableVersion::open(&self.storage, location.clone(), None).await?;
        self.catalog.register_table(&TableName::new(namespace, name), &location).await
    }
}

#[async_trait]
impl TableHome for NamedTable {
    fn identity(&self) -> String {
        format!("{:?}.{:?} in {}", self.name.namespace, self.name.name, self.adapter.catalog.address())
    }

    async fn find(&self, known: Option<&Arc<TableVersion>>) -> Result<Option<Arc<TableVersion>>> {
        let mut file = self.adapter.catalog.metadata_file(&self.name).await?;
        while let Some(tried) = file {
            let opened =
                TableVersion::open(&self.adapter.storage_of(&self.name, &tried), tried.url.clone(), known).await;
            // Clean-up after newer commits may have removed it.
            file = if opened.is_ok() {
                Some(tried.clone())
            } else {
                self.adapter.catalog.metadata_file(&self.name).await?
            };
            if file.as_ref().is_some_and(|newest| newest.url == tried.url) {
                return opened.map(Some);
            }
        }
        Ok(None)
    }

    async fn stage(&self, metadata: TableMetadata) -> Result<TableVersion> {
        [&self.name.namespace, &self.name.name].into_iter().try_for_each(|name| check_folder_name(name))?;
        if !metadata.location.is_empty() {
            let folder = self.adapter.catalog.new_table_folder(&self.name).await;
            let storage = folder.map_or(self.adapter.storage.clone(), |own| self.adapter.storage_of(&self.name, &own));
            check_free(&storage, &metadata.location).await?;
            return Ok(TableVersion::new(metadata, None, storage));
        }
        let folder = self.adapter.catalog.new_table_folder(&self.name).await?;
        let (storage, mut location) = (self.adapter.storage_of(&self.name, &folder), absolute_location(&folder.url)?);
        // A renamed or dropped table keeps its folder, and two tables must not share one.
        let is_free = match storage.object(&format!("{location}/metadata"))?.children().await {
            Err(error) if forbids_listing(&error) => false,
            listed => listed?.objects.is_empty(),
        };
        if !is_free {
            location = format!("{location}-{:08x}", Uuid::new_v4().as_fields().0);
        }
        Ok(TableVersion::new(TableMetadata { location, ..metadata }, None, storage))
    }

    async fn swap(&self, base: &TableVersion, next: TableMetadata) -> Result<Swap> {
        self.swap_together(vec![(self.name.clone(), base, next)]).await
    }

    fn notices_any_change(&self) -> bool {
        self.adapter.compares_files
    }

    fn membership(&self) -> Option<(String, TableName)> {
        let catalog = &self.adapter.catalog;
        catalog.can_commit_together().then(|| (catalog.address(), self.name.clone()))
    }

    async fn swap_together(&self, swaps: Vec<(TableName, &TableVersion, TableMetadata)>) -> Result<Swap> {
        let (mut commits, mut bases) = (vec![], vec![]);
        for (name, base, mut next) in swaps {
            bases.push((base, base.stamp_successor(&mut next)?));
            commits.push(TableCommit::new(name, base, next));
        }
        let outcome = match commits.as_slice() {
            [only] => self.adapter.catalog.commit(only).await,
            several => self.adapter.catalog.commit_together(several).await,
        };
        let outcome = match outcome {
            Ok(CommitOutcome::Committed) => {
                for (commit, (base, unlogged)) in commits.iter().zip(&bases) {
                    // A catalog that writes metadata itself also deletes it.
                    if commit.file.initialized()
                        && let Err(error) = base.retire(&commit.next, unlogged).await
                    {
                        log::warn!("committed to {}, but could not tidy up after it: {error}", base.metadata.location);
                    }
                }
                return Ok(Swap::Committed);
            }
            Err(error) if commits.iter().any(|commit| commit.has_failed.load(Ordering::Relaxed)) => Err(error),
            Err(error) => return Ok(Swap::Unknown(error)),
            Ok(CommitOutcome::Lost) => Ok(Swap::Lost),
            Ok(CommitOutcome::Refused(error)) => Err(error),
        };
        for commit in &commits {
            // A client that has repeated its request is told that it lost, to itself.
            if let Some((location, object)) = commit.file.get()
                && (outcome.is_err() || self.is_certainly_unused(commit.table(), location).await)
            {
                NewFiles::default().add(object.clone());
            }
        }
        outcome
    }

    async fn metadata_files(&self) -> Result<Option<MetadataFiles>> {
        let reachable = |(name, file): (TableName, Location)| {
            let storage = self.adapter.storage_of(&name, &file);
            (name, (storage, file.url))
        };
        Ok(self.adapter.catalog.metadata_files().await?.map(|files| files.into_iter().map(reachable).collect()))
    }
}

impl NamedTable {
    async fn is_certainly_unused(&self, name: &TableName, location: &str) -> bool {
        let names_it = |table: &TableVersion| {
            table.metadata_location.as_deref() == Some(location)
                || table.metadata.metadata_log.iter().any(|entry| entry.metadata_file == location)
        };
        let owner = Self { adapter: self.adapter.clone(), name: name.clone() };
        owner.find(None).await.is_ok_and(|table| !table.is_some_and(|table| names_it(&table)))
    }
}
