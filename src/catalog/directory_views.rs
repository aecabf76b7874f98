//! The views of a directory catalog: `<warehouse>/<namespace>/.views/<view>/metadata/vN.metadata.json`.
//!
//! They are apart from the tables, where other engines would take them for damaged ones.

use async_trait::async_trait;
use datafusion::common::Result;
use itertools::Itertools;
use serde_json::json;

use super::home::folder_in;
use super::metadata_file::{MetadataFile, version_number};
use super::table_commit::TableName;
use super::views::{StoredView, ViewStore, read_view};
use crate::iceberg::ViewMetadata;
use crate::storage::Storage;

const VIEWS_FOLDER: &str = ".views";

#[derive(Debug)]
pub(super) struct DirectoryViews {
    pub(super) storage: Storage,
    pub(super) warehouse: String,
}

impl DirectoryViews {
    fn location(&self, view: &TableName) -> Result<String> {
        folder_in(&self.warehouse, &[&view.namespace, VIEWS_FOLDER, &view.name])
    }

    /// Oldest first.
    async fn files(&self, view: &TableName) -> Result<Vec<String>> {
        let Ok(folder) = self.location(view).map(|location| location + "/metadata") else { return Ok(vec![]) };
        let names = self.storage.object(&folder)?.file_names(|_| true).await?;
        let versions = names.iter().filter_map(|(name, _)| MetadataFile::parse(name)).sorted();
        Ok(versions.map(|version| format!("{folder}/{}", version.name)).collect())
    }
}

#[async_trait]
impl ViewStore for DirectoryViews {
    async fn view_names(&self, namespace: &str) -> Result<Vec<String>> {
        let (folder, mut names) =
            (self.storage.object(&folder_in(&self.warehouse, &[namespace, VIEWS_FOLDER])?)?, vec![]);
        for name in folder.children().await?.common_prefixes.iter().filter_map(|folder| folder.filename()) {
            if !self.files(&TableName::new(namespace, name)).await?.is_empty() {
                names.push(name.into());
            }
        }
        Ok(names)
    }

    async fn find_view(&self, name: &TableName) -> Result<Option<StoredView>> {
        let Some(newest) = self.files(name).await?.pop() else { return Ok(None) };
        read_view(&self.storage, newest).await.map(Some)
    }

    async fn put_view(&self, name: &TableName, base: Option<&StoredView>, mut next: ViewMetadata) -> Result<bool> {
        next.location = self.location(name)?;
        let number = base.and_then(|base| version_number(&base.file)).unwrap_or(0) + 1;
        let file = self.storage.object(&format!("{}/metadata/v{number}.metadata.json", next.location))?;
        if !self.storage.has_put_if_absent(&file) {
            self.storage.check_put_if_absent(&file).await?;
        }
        let is_new = file.create(json!(next).to_string().into()).await?.is_some();
        file.sync_folders(5).await.map(|()| is_new)
    }

    async fn drop_view(&self, name: &TableName) -> Result<bool> {
        let files = self.files(name).await?;
        // Oldest first, so that a crash cannot bring an old version back.
        for file in &files {
            self.storage.object(file)?.delete().await?;
        }
        for below in ["/metadata", ""].into_iter().filter(|_| !files.is_empty()) {
            self.storage.object(&(self.location(name)? + below))?.remove_if_empty_folder();
        }
        Ok(!files.is_empty())
    }
}
