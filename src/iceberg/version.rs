//! One version of a table, and the files of its current snapshot.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::common::{Result, exec_datafusion_err};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::data_file::{Content, DataFile, ManifestEntry};
use super::delete_index::DeleteIndex;
use super::manifest_list::ManifestFile;
use super::metadata::{MAIN_BRANCH, MetadataLogEntry, Snapshot, TableMetadata};
use super::predicate::Predicate;
use super::pruner::Pruner;
use super::reading::{entries_of, is_last_seen, manifests_of, read_metadata, removed_entries_of};
use crate::storage::{CONCURRENT_REQUESTS, KeptFiles, Object, Storage, Tag, delete_all, is_remote, same_location};

/// A data file's place in a snapshot: its manifest's index, then its entry's.
pub(crate) type FileId = u64;

/// A data file with the delete files that apply to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LiveFile {
    pub(crate) id: FileId,
    pub(crate) file: Arc<DataFile>,
    pub(crate) sequence_number: i64,
    pub(crate) deletes: Vec<ManifestEntry>,
}

impl LiveFile {
    /// Rows that are certainly deleted, going by metadata alone.
    pub(crate) fn known_deleted_rows(&self) -> u64 {
        let own = self.deletes.iter().filter(|delete| delete.file.only_target().is_some());
        own.map(|delete| delete.file.record_count).sum::<u64>().min(self.file.record_count)
    }

    pub(crate) fn has_equality_deletes(&self) -> bool {
        self.deletes.iter().any(|delete| delete.file.content == Content::EqualityDeletes)
    }
}

/// An immutable version of a table. It reads each manifest at most once.
pub(crate) struct TableVersion {
    pub(crate) metadata: Arc<TableMetadata>,
    /// `None` until the table's first commit.
    pub(crate) metadata_location: Option<String>,
    /// The metadata in that file, if [`Self::metadata`] is to replace it.
    stored: Option<Arc<TableMetadata>>,
    /// Whether that is so only through changes that a transaction has not committed yet.
    is_draft: bool,
    /// The version of which this one is only a view: on a branch, or with the definition that a statement needs.
    whole: Option<Arc<Self>>,
    /// The views on branches that are in use, so that each reads its manifests once.
    branches: Mutex<HashMap<String, Weak<Self>>>,
    pub(crate) storage: Storage,
    manifests: OnceCell<Vec<ManifestFile>>,
    entries: Mutex<HashMap<usize, Arc<Vec<ManifestEntry>>>>,
    /// Small remote files in which a statement has looked for rows to change. It will read some again.
    pub(crate) kept_files: KeptFiles,
}

impl TableVersion {
    pub(crate) fn new(
        metadata: impl Into<Arc<TableMetadata>>,
        metadata_location: Option<String>,
        storage: Storage,
    ) -> Self {
        Self {
            metadata: metadata.into(),
            metadata_location,
            stored: None,
            is_draft: false,
            whole: None,
            branches: Mutex::default(),
            storage,
            manifests: OnceCell::new(),
            entries: Mutex::default(),
            kept_files: KeptFiles::default(),
        }
    }

    /// This table under a new definition, which the next commit makes current.
    pub(crate) fn replaced_by(&self, metadata: TableMetadata) -> Self {
        let replacement = Self::new(metadata, self.metadata_location.clone(), self.storage.clone());
        Self { stored: Some(Arc::clone(&self.metadata)), ..replacement }
    }

    /// This table after a transaction's changes so far.
    pub(crate) fn drafted(&self, metadata: TableMetadata) -> Self {
        Self { is_draft: true, ..self.replaced_by(metadata) }
    }

    /// A view of this version. A change that is made of it goes to its branch, and leaves out its other differences.
    pub(crate) fn seen_as(self: &Arc<Self>, metadata: TableMetadata) -> Arc<Self> {
        let whole = self.whole();
        Arc::new(Self {
            stored: Some(Arc::clone(whole.stored.as_ref().unwrap_or(&whole.metadata))),
            is_draft: !whole.is_staged(),
            whole: Some(Arc::clone(whole)),
            ..Self::new(metadata, whole.metadata_location.clone(), whole.storage.clone())
        })
    }

    pub(crate) fn whole(self: &Arc<Self>) -> &Arc<Self> {
        self.whole.as_ref().unwrap_or(self)
    }

    pub(crate) fn on_branch(self: &Arc<Self>, name: &str) -> Result<Arc<Self>> {
        let whole = self.whole();
        if name == MAIN_BRANCH {
            return Ok(Arc::clone(whole));
        }
        let mut branches = whole.branches.lock();
        if let Some(known) = branches.get(name).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let view = whole.seen_as(whole.metadata.on_branch(name)?);
        branches.insert(name.into(), Arc::downgrade(&view));
        Ok(view)
    }

    /// The files of a snapshot under today's columns. `None` has no files.
    pub(crate) fn at(&self, snapshot_id: Option<i64>) -> Self {
        self.replaced_by(TableMetadata { current_snapshot_id: snapshot_id, ..TableMetadata::clone(&self.metadata) })
    }

    /// Whether the table's definition waits for its first commit.
    pub(crate) fn is_staged(&self) -> bool {
        (self.stored.is_some() && !self.is_draft) || self.metadata_location.is_none()
    }

    pub(crate) fn stored_metadata(&self) -> &TableMetadata {
        self.stored.as_ref().unwrap_or(&self.metadata)
    }

    /// Stamps `next` as this version's successor. Returns the metadata files that leave its log.
    pub(crate) fn stamp_successor(&self, next: &mut TableMetadata) -> Result<Vec<String>> {
        let timestamp_ms = self.stored_metadata().last_updated_ms;
        next.last_updated_ms = next.last_updated_ms.max(super::metadata::now_ms());
        let entry =
            self.metadata_location.clone().map(|metadata_file| MetadataLogEntry { timestamp_ms, metadata_file });
        next.metadata_log.extend(entry);
        let surplus = next.metadata_log.len().saturating_sub(next.previous_versions_kept()?);
        Ok(next.metadata_log.drain(..surplus).map(|entry| entry.metadata_file).collect())
    }

    /// Follows the commit of `next`. Deletes the files that have left its log, if it asks for that.
    pub(crate) async fn retire(&self, next: &TableMetadata, unlogged: &[String]) -> Result<()> {
        // Each version repeats the whole history, so a run of commits would fill memory with files that nobody reads.
        if let Some(location) = &self.metadata_location {
            self.object(location)?.leave_page_cache();
        }
        let mut files = vec![];
        for location in unlogged.iter().filter(|_| next.deletes_old_metadata().unwrap_or(false)) {
            let (folder, _) = location.rsplit_once('/').unwrap_or_default();
            let own_folders = [next.metadata_folder(), format!("{}/metadata", next.location)];
            if own_folders.iter().any(|own| same_location(own, folder)) {
                files.push(self.object(location)?);
            }
        }
        delete_all(files).await
    }

    /// Reads a metadata file.
    pub(crate) async fn open(storage: &Storage, location: String, known: Option<&Arc<Self>>) -> Result<Arc<Self>> {
        Ok(Self::open_listed(storage, location, None).await?.or_known(known))
    }

    /// `tag` is what a listing has just said of the file.
    pub(crate) async fn open_listed(storage: &Storage, location: String, tag: Option<&Tag>) -> Result<Self> {
        let metadata = read_metadata(storage, &location, tag).await?;
        Ok(Self::new(metadata, Some(location), storage.clone()))
    }

    /// Whether each request for its files is a round trip.
    pub(crate) fn is_remote(&self) -> bool {
        is_remote(&self.metadata.location)
    }

    /// Whether this process has seen no other version of the table since.
    pub(crate) fn is_last_seen(&self) -> bool {
        self.metadata_location.as_ref().is_some_and(|location| is_last_seen(&self.storage, location))
    }

    /// `known`, with the manifests that it has read, if it is this version.
    pub(crate) fn or_known(self, known: Option<&Arc<Self>>) -> Arc<Self> {
        // A table that was dropped and created again has the same file names.
        let is_same = |known: &&Arc<Self>| {
            (&known.metadata_location, &known.metadata) == (&self.metadata_location, &self.metadata)
                && known.storage.has_same_properties(&self.storage)
        };
        known.filter(is_same).cloned().unwrap_or_else(|| Arc::new(self))
    }

    pub(crate) fn object(&self, location: &str) -> Result<Object> {
        self.storage.object(location)
    }

    /// The data files that may hold a row for which `predicate` is true.
    pub(crate) async fn files(&self, predicate: &Predicate) -> Result<Vec<LiveFile>> {
        self.files_in(predicate, &|_| true).await
    }

    /// Only those that the chosen manifests list.
    pub(super) async fn files_in(
        &self,
        predicate: &Predicate,
        choose: &(dyn Fn(&ManifestFile) -> bool + Sync),
    ) -> Result<Vec<LiveFile>> {
        let pruner = Pruner::new(&self.metadata);
        let wanted = |manifest: &ManifestFile| pruner.manifest(predicate, manifest).may_be_true;
        let (data, deletes) = futures::try_join!(
            self.entries_where(|manifest| !manifest.holds_deletes && choose(manifest) && wanted(manifest)),
            self.entries_where(|manifest| manifest.holds_deletes && wanted(manifest)),
        )?;
        let index = DeleteIndex::new(&self.metadata, deletes.iter().flat_map(|(_, entries)| entries.iter()))?;
        let mut files = Vec::new();
        for (manifest, entries) in &data {
            for (position, entry) in entries.iter().enumerate() {
                if entry.file.record_count == 0 || !pruner.file(predicate, &entry.file).may_be_true {
                    continue;
                }
                let deletes = index.deletes_of(entry)?;
                deletes.iter().chain([entry]).try_for_each(|entry| entry.file.check_readable())?;
                let id = (*manifest as u64) << 32 | position as u64;
                files.push(LiveFile {
                    id,
                    file: Arc::clone(&entry.file),
                    sequence_number: entry.sequence_number,
                    deletes,
                });
            }
        }
        Ok(files)
    }

    /// The files that a scan of this version gave these ids.
    pub(crate) async fn files_by_id(&self, ids: &[FileId]) -> Result<Vec<LiveFile>> {
        let deletes = self.entries_where(|manifest| manifest.holds_deletes).await?;
        let index = DeleteIndex::new(&self.metadata, deletes.iter().flat_map(|(_, entries)| entries.iter()))?;
        let mut files = Vec::new();
        for id in ids {
            let entries = self.entries((id >> 32) as usize).await?;
            let entry =
                entries.get(*id as u32 as usize).ok_or_else(|| exec_datafusion_err!("there is no file {id}"))?;
            let (file, deletes) = (Arc::clone(&entry.file), index.deletes_of(entry)?);
            files.push(LiveFile { id: *id, file, sequence_number: entry.sequence_number, deletes });
        }
        Ok(files)
    }

    pub(crate) async fn equality_deletes_after(&self, sequence_number: i64) -> Result<Vec<ManifestEntry>> {
        let manifests = self.entries_where(|own| own.holds_deletes && own.sequence_number > sequence_number).await?;
        let entries = manifests.iter().flat_map(|(_, entries)| entries.iter());
        let is_new = |entry: &&ManifestEntry| entry.sequence_number > sequence_number;
        Ok(entries.filter(|entry| entry.file.content == Content::EqualityDeletes).filter(is_new).cloned().collect())
    }

    pub(crate) async fn has_data_files(&self) -> Result<bool> {
        let data = self.entries_where(|manifest| !manifest.holds_deletes).await?;
        Ok(data.iter().any(|(_, entries)| !entries.is_empty()))
    }

    pub(crate) async fn manifests(&self) -> Result<&[ManifestFile]> {
        let read = || async {
            let Some(snapshot) = self.metadata.snapshot() else { return Ok(vec![]) };
            self.manifests_of(snapshot).await
        };
        Ok(self.manifests.get_or_try_init(read).await?)
    }

    pub(super) async fn manifests_of(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        manifests_of(&self.storage, snapshot).await
    }

    /// The live entries of the chosen manifests, each with its index.
    pub(crate) async fn entries_where(
        &self,
        choose: impl Fn(&ManifestFile) -> bool,
    ) -> Result<Vec<(usize, Arc<Vec<ManifestEntry>>)>> {
        let manifests = self.manifests().await?;
        let chosen: Vec<_> =
            (0..manifests.len()).filter(|at| manifests[*at].may_have_live_files() && choose(&manifests[*at])).collect();
        let read = |index| async move { Ok((index, self.entries(index).await?)) };
        stream::iter(chosen).map(read).buffered(CONCURRENT_REQUESTS).try_collect().await
    }

    pub(super) async fn entries(&self, index: usize) -> Result<Arc<Vec<ManifestEntry>>> {
        if let Some(entries) = self.entries.lock().get(&index) {
            return Ok(Arc::clone(entries));
        }
        let manifest = self.manifests().await?.get(index).cloned();
        let manifest = manifest.ok_or_else(|| exec_datafusion_err!("there is no manifest {index}"))?;
        let entries = self.entries_of(manifest).await?;
        self.entries.lock().insert(index, Arc::clone(&entries));
        Ok(entries)
    }

    pub(crate) async fn removed_entries_of(&self, manifest: ManifestFile) -> Result<Vec<ManifestEntry>> {
        removed_entries_of(&self.storage, &self.metadata, manifest).await
    }

    pub(super) fn has_read(&self, index: usize) -> bool {
        self.entries.lock().contains_key(&index)
    }

    pub(super) async fn entries_of(&self, manifest: ManifestFile) -> Result<Arc<Vec<ManifestEntry>>> {
        entries_of(&self.storage, &self.metadata, manifest).await
    }
}

impl fmt::Debug for TableVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Table").field("metadata_location", &self.metadata_location).finish_non_exhaustive()
    }
}
