//! A table of a directory catalog. It is in the folder of its name, or else at the LOCATION that a file there gives.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;

use super::folder::TableFolder;
use super::home::{DEFAULT_NAMESPACE, Swap, TableHome, check_free};
use crate::iceberg::{TableMetadata, TableVersion};
use crate::runtime::ErrorKind;
use crate::storage::{Object, Storage, absolute_location, same_location};

/// An object store has no empty folders, so this file stands for one.
pub(super) const NAMESPACE_MARKER: &str = ".namespace";
const LINK_FILE: &str = "location.text";

#[derive(Debug)]
pub(super) struct NamedFolder {
    storage: Storage,
    location: String,
    own: Arc<TableFolder>,
    /// Where the table was last found, or is about to be created, if that is elsewhere.
    elsewhere: Mutex<Option<Arc<TableFolder>>>,
}

impl NamedFolder {
    pub(super) fn new(storage: Storage, location: String) -> Self {
        let own = Arc::new(TableFolder::new(storage.clone(), location.clone()));
        Self { storage, location, own, elsewhere: Mutex::default() }
    }

    pub(super) fn link(&self) -> Result<Object> {
        self.storage.object(&format!("{}/{LINK_FILE}", self.location))
    }

    /// The folder that the link names, if there is one.
    pub(super) async fn linked(&self) -> Result<Option<TableFolder>> {
        if self.storage.object(&self.location)?.local_path().is_some_and(|path| !path.is_dir()) {
            return Ok(None);
        }
        match self.link()?.read().await {
            Err(error) if ErrorKind::of(&error) == ErrorKind::NotFound => Ok(None),
            text => Ok(Some(TableFolder::new(self.storage.clone(), String::from_utf8_lossy(&text?).trim_end().into()))),
        }
    }

    /// There it would pass for a table of another name, and could be dropped or replaced as that one.
    async fn check_outside_schemas(&self, location: &str) -> Result<()> {
        let mut above = self.location.rsplitn(3, '/').skip(1);
        let (own, warehouse) = (above.next().unwrap_or_default(), above.next().unwrap_or_default());
        let location = absolute_location(location)?;
        let Some(rest) = format!("{location}/").strip_prefix(&format!("{warehouse}/")).map(String::from) else {
            return Ok(());
        };
        let first = rest.split('/').next().unwrap_or_default();
        let marker = async { self.storage.object(&format!("{warehouse}/{first}/{NAMESPACE_MARKER}"))?.read().await };
        if ["", own, DEFAULT_NAMESPACE].contains(&first) || marker.await.is_ok() {
            return plan_err!(
                "the LOCATION {location} is where the warehouse keeps its own tables; choose another, or none"
            );
        }
        Ok(())
    }

    fn folder(&self) -> Arc<TableFolder> {
        self.elsewhere.lock().clone().unwrap_or_else(|| Arc::clone(&self.own))
    }
}

#[async_trait]
impl TableHome for NamedFolder {
    fn identity(&self) -> String {
        self.location.clone()
    }

    async fn find(&self, known: Option<&Arc<TableVersion>>) -> Result<Option<Arc<TableVersion>>> {
        if let Some(table) = self.own.find(known).await? {
            *self.elsewhere.lock() = None;
            return Ok(Some(table));
        }
        let Some(folder) = self.linked().await?.map(Arc::new) else { return Ok(None) };
        let Some(table) = folder.find(known).await? else {
            return ErrorKind::Corrupt
                .fail(format!("the table's LOCATION, {}, holds no table; drop it", folder.identity()));
        };
        *self.elsewhere.lock() = Some(folder);
        Ok(Some(table))
    }

    async fn stage(&self, metadata: TableMetadata) -> Result<TableVersion> {
        if !metadata.location.is_empty() && !same_location(&metadata.location, &self.location) {
            self.check_outside_schemas(&metadata.location).await?;
            check_free(&self.storage, &metadata.location).await?;
            *self.elsewhere.lock() = Some(TableFolder::new(self.storage.clone(), metadata.location.clone()).into());
        }
        self.folder().stage(metadata).await
    }

    fn check_owns(&self, table: &TableVersion) -> Result<()> {
        self.folder().check_owns(table)
    }

    async fn check_store(&self) -> Result<()> {
        self.folder().check_store().await
    }

    fn notices_any_change(&self) -> bool {
        true
    }

    async fn prepare_swap(&self) {
        self.folder().prepare_swap().await
    }

    /// A new table at a LOCATION is made whole there, and then gets its name.
    async fn swap(&self, base: &TableVersion, next: TableMetadata) -> Result<Swap> {
        let (elsewhere, location) = (self.elsewhere.lock().clone(), next.location.clone());
        let Some(folder) = elsewhere else { return self.own.swap(base, next).await };
        let outcome = folder.swap(base, next).await?;
        if base.metadata_location.is_some() || !matches!(outcome, Swap::Committed) {
            return Ok(outcome);
        }
        let link = self.link()?;
        let claim = async {
            let is_won = !self.own.list().await?.is_table()
                && (link.create(location.clone().into()).await?.is_some() || link.read().await? == location);
            if is_won { link.sync_folders(3).await } else { folder.delete_files().await }.map(|()| is_won)
        };
        Ok(claim.await.map_or_else(Swap::Unknown, |is_won| if is_won { Swap::Committed } else { Swap::Lost }))
    }
}
