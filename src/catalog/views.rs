//! What Serac asks of a catalog that holds views.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, exec_datafusion_err};

use super::table_commit::TableName;
use crate::iceberg::ViewMetadata;
use crate::runtime::unreadable;
use crate::storage::Storage;

#[derive(Clone, Debug)]
pub(crate) struct StoredView {
    pub(crate) metadata: Arc<ViewMetadata>,
    pub(super) file: String,
}

#[async_trait]
pub(crate) trait ViewStore: Debug + Send + Sync {
    async fn view_names(&self, namespace: &str) -> Result<Vec<String>>;

    async fn find_view(&self, name: &TableName) -> Result<Option<StoredView>>;

    /// Creates a view, or replaces `base`. `false` if another writer came first.
    async fn put_view(&self, name: &TableName, base: Option<&StoredView>, next: ViewMetadata) -> Result<bool>;

    /// Says whether there was one. It reads no metadata, so that a damaged view can be dropped.
    async fn drop_view(&self, name: &TableName) -> Result<bool>;
}

pub(super) async fn read_view(storage: &Storage, file: String) -> Result<StoredView> {
    let read = async {
        let bytes = storage.object(&file)?.read().await?;
        // Java compresses a view's metadata unless it is told not to.
        let json = match file.ends_with(".gz.metadata.json") || file.ends_with(".gz") {
            true => serde_json::from_reader(flate2::read::GzDecoder::new(&bytes[..])),
            false => serde_json::from_slice(&bytes),
        };
        ViewMetadata::parse(json.map_err(|error| exec_datafusion_err!("{error}"))?)
    };
    Ok(StoredView { metadata: read.await.map_err(unreadable(&file))?.into(), file })
}
