//! Files that are being written, and go away if their statement fails.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::buffered::BufWriter;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use super::tasks::clean_up;
use super::{CONCURRENT_REQUESTS, Object};

/// Files that no commit names yet. They are deleted when this is dropped, unless they were kept.
#[derive(Debug, Default)]
pub(crate) struct NewFiles(Mutex<Vec<Object>>);

impl NewFiles {
    pub(crate) fn add(&self, object: Object) -> Object {
        self.0.lock().push(object.clone());
        object
    }

    /// Makes the names of the files durable.
    pub(crate) async fn sync_folders(&self) -> Result<()> {
        let files = self.0.lock().clone();
        for file in files.iter().unique_by(|file| file.path.parent()) {
            file.sync_folders(2).await?;
        }
        Ok(())
    }

    /// Stops looking after the files, and returns them.
    pub(crate) fn keep(&self) -> Vec<Object> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        let mut files = self.keep();
        files.retain(|file| file.local_path().map(std::fs::remove_file).is_none());
        if !files.is_empty() {
            clean_up(delete_all(files));
        }
    }
}

/// Tries every file, also after a failure.
pub(crate) async fn delete_all(files: Vec<Object>) -> Result<()> {
    let deletions = stream::iter(files).map(|file| async move { file.delete().await });
    let outcomes: Vec<_> = deletions.buffer_unordered(CONCURRENT_REQUESTS).collect().await;
    stream::iter(outcomes).try_collect().await
}

/// A file on its way to a store, in parts if it is large. Dropping it abandons the parts.
pub(crate) struct Upload {
    object: Object,
    writer: Option<BufWriter>,
}

impl Upload {
    pub(crate) fn new(object: Object) -> Self {
        let writer = BufWriter::new(Arc::clone(&object.store), object.path.clone()).with_max_concurrency(2);
        Self { object, writer: Some(writer) }
    }

    pub(crate) async fn write(&mut self, bytes: Bytes) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            writer.put(bytes).await?;
        }
        Ok(())
    }

    /// Makes the file whole and durable.
    pub(crate) async fn finish(&mut self) -> Result<()> {
        if let Some(mut writer) = self.writer.take() {
            writer.shutdown().await?;
        }
        self.object.sync().await
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer.take().filter(|_| self.object.local_path().is_none()) {
            clean_up(async move { Ok(writer.abort().await?) });
        }
    }
}
