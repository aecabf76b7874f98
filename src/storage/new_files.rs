//! Files that are being written, and go away if their statement fails.

use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use futures::{StreamExt, stream};
use itertools::Itertools;
use object_store::Error::{AlreadyExists, NotFound};
use object_store::{ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use uuid::Uuid;

use super::object::{CONCURRENT_REQUESTS, Object, Tag};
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

/// Tries every file, also after a failure. Stores take many names in one request: S3 a thousand.
pub(crate) async fn delete_all(files: Vec<Object>) -> Result<()> {
    let (remote, local): (Vec<_>, Vec<_>) = files.into_iter().partition(Object::is_remote);
    let deletions = stream::iter(local).map(|file| async move { file.delete().await });
    let mut outcomes: Vec<_> = deletions.buffer_unordered(CONCURRENT_REQUESTS).collect().await;
    for files in remote.into_iter().into_group_map_by(|file| file.store_id).into_values() {
        let store = Arc::clone(&files[0].store);
        let deletions = store.delete_stream(stream::iter(files).map(|file| Ok(file.path)).boxed());
        let failures = deletions.filter_map(|outcome| ready(outcome.err())).collect::<Vec<_>>().await.into_iter();
        outcomes.extend(failures.filter(|error| !matches!(error, NotFound { .. })).map(|error| Err(error.into())));
    }
    outcomes.into_iter().collect()
}

impl Object {
    /// Writes a file unless it exists. If it did so, it gives the file's tag, where there is one.
    pub(crate) async fn create(&self, bytes: Bytes) -> Result<Option<Option<Tag>>> {
        let outcome = if self.is_remote() {
            self.store.put_opts(&self.path, bytes.into(), PutMode::Create.into()).await.map(|put| Tag::of(put.e_tag))
        } else {
            // Synced before it gets its name, so that a power cut cannot leave the name on an empty file.
            let staged = NewFiles::default();
            let draft = staged.add(self.sibling(&format!("{}.draft", Uuid::new_v4())));
            draft.put(bytes).await?;
            self.store.copy_if_not_exists(&draft.path, &self.path).await.map(|()| None)
        };
        match outcome {
            Err(AlreadyExists { .. }) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }
}
