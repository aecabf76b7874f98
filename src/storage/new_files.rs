//! Files that are being written, and go away if their statement fails.

use bytes::Bytes;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::{ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use uuid::Uuid;

use super::object::{CONCURRENT_REQUESTS, Object};
use crate::runtime::clean_up;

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

impl Object {
    /// Writes a file unless it exists, and says whether it did.
    pub(crate) async fn create(&self, bytes: Bytes) -> Result<bool> {
        let outcome = if self.local_path().is_some() {
            // Synced before it gets its name, so that a power cut cannot leave the name on an empty file.
            let staged = NewFiles::default();
            let draft = staged.add(self.sibling(&format!("{}.draft", Uuid::new_v4())));
            draft.put(bytes).await?;
            self.store.copy_if_not_exists(&draft.path, &self.path).await
        } else {
            self.store.put_opts(&self.path, bytes.into(), PutMode::Create.into()).await.map(drop)
        };
        match outcome {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }
}
