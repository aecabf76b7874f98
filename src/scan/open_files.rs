//! What the reads of one remote file share while any of them runs.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::common::Result;
use object_store::ObjectStoreExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::iceberg::{FileId, LiveFile, TableVersion};
use crate::runtime::unreadable;
use crate::storage::Object;

pub(crate) struct OpenFile {
    /// It keeps the end of the file, or all of it.
    pub(crate) object: Object,
    size: u64,
    /// The rows that no position delete removes, if any is removed.
    pub(super) undeleted: OnceCell<Option<BooleanBuffer>>,
}

#[derive(Default)]
pub(super) struct OpenFiles(Mutex<HashMap<(FileId, String), Weak<OpenFile>>>);

impl OpenFiles {
    /// `is_all_needed` has the whole file fetched at once, unless it is open already.
    pub(super) fn open(&self, table: &TableVersion, live: &LiveFile, is_all_needed: bool) -> Result<Arc<OpenFile>> {
        let (path, size) = (&live.file.path, live.file.size);
        let object = table
            .kept_files
            .get(path)
            .map_or_else(|| table.object(path).map(|file| file.of_size(size, is_all_needed)), Ok)?;
        let new = Arc::new(OpenFile { object, size, undeleted: OnceCell::new() });
        if !new.object.is_remote() {
            return Ok(new);
        }
        let mut files = self.0.lock();
        files.retain(|_, file| file.strong_count() > 0);
        let known = files.entry((live.id, live.file.path.clone())).or_default();
        Ok(known.upgrade().unwrap_or_else(|| {
            *known = Arc::downgrade(&new);
            new
        }))
    }
}

impl OpenFile {
    /// Fetches now what the first read would.
    pub(crate) async fn fetched(self: Arc<Self>) -> Result<Arc<Self>> {
        let Object { store, path, .. } = &self.object;
        let last_byte = self.size.saturating_sub(1)..self.size;
        store.get_range(path, last_byte).await.map_err(unreadable(&self.object.location()))?;
        Ok(self)
    }
}
