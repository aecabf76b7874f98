//! One version of a table, and the files of its current snapshot.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err, not_impl_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::delete_index::DeleteIndex;
use super::manifest::{read_manifest, writable_partition_types};
use super::manifest_list::{ManifestFile, read_manifest_list};
use super::{
    Content, DataFile, ManifestEntry, MetadataLogEntry, Predicate, Pruner, TableMetadata, Transform, properties,
};
use crate::storage::{Object, joined, unreadable};

const CONCURRENT_READS: usize = 16;

/// A data file's place in a snapshot: its manifest's index, then its entry's.
pub(crate) type FileId = u64;

/// A data file with the delete files that apply to it.
#[derive(Clone, Debug)]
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
pub(crate) struct Table {
    pub(crate) metadata: Arc<TableMetadata>,
    /// `None` until the table's first commit.
    pub(crate) metadata_location: Option<String>,
    /// The metadata in that file, if [`Self::metadata`] is a definition that is to replace it.
    stored: Option<Arc<TableMetadata>>,
    pub(crate) runtime: Arc<RuntimeEnv>,
    manifests: OnceCell<Vec<ManifestFile>>,
    entries: Mutex<HashMap<usize, Arc<Vec<ManifestEntry>>>>,
}

impl Table {
    pub(crate) fn new(metadata: TableMetadata, metadata_location: Option<String>, runtime: Arc<RuntimeEnv>) -> Self {
        Self {
            metadata: Arc::new(metadata),
            metadata_location,
            stored: None,
            runtime,
            manifests: OnceCell::new(),
            entries: Mutex::default(),
        }
    }

    /// This table under a new definition, which the next commit makes current.
    pub(crate) fn replaced_by(&self, metadata: TableMetadata) -> Self {
        let replacement = Self::new(metadata, self.metadata_location.clone(), Arc::clone(&self.runtime));
        Self { stored: Some(Arc::clone(&self.metadata)), ..replacement }
    }

    /// Whether the table's definition waits for its first commit.
    pub(crate) fn is_staged(&self) -> bool {
        self.stored.is_some() || self.metadata_location.is_none()
    }

    pub(crate) fn stored_metadata(&self) -> &TableMetadata {
        self.stored.as_ref().unwrap_or(&self.metadata)
    }

    /// Stamps `next` as this version's successor. Returns the metadata files that leave its log.
    pub(crate) fn stamp_successor(&self, next: &mut TableMetadata) -> Result<Vec<String>> {
        let timestamp_ms = self.stored_metadata().last_updated_ms;
        next.last_updated_ms = next.last_updated_ms.max(super::now_ms());
        let entry =
            self.metadata_location.clone().map(|metadata_file| MetadataLogEntry { timestamp_ms, metadata_file });
        next.metadata_log.extend(entry);
        let surplus = next.metadata_log.len().saturating_sub(next.previous_versions_kept()?);
        Ok(next.metadata_log.drain(..surplus).map(|entry| entry.metadata_file).collect())
    }

    /// Reads a metadata file. If that is `known`'s, so are the manifests that `known` has read.
    pub(crate) async fn open(
        runtime: &Arc<RuntimeEnv>,
        location: String,
        known: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>> {
        let bytes = Object::at(runtime, &location)?.read().await?;
        let metadata = TableMetadata::parse(&bytes).map_err(unreadable(&location))?;
        // A table that was dropped and created again has the same file names.
        Ok(
            match known
                .filter(|known| known.metadata_location.as_ref() == Some(&location) && *known.metadata == metadata)
            {
                Some(known) => Arc::clone(known),
                None => Arc::new(Self::new(metadata, Some(location), Arc::clone(runtime))),
            },
        )
    }

    pub(crate) fn object(&self, location: &str) -> Result<Object> {
        Object::at(&self.runtime, location)
    }

    /// The one gate for features that reading depends on.
    pub(crate) fn check_readable(&self) -> Result<()> {
        let snapshot_key = self.metadata.snapshot().is_some_and(|snapshot| snapshot.other.contains_key("key-id"));
        if snapshot_key || self.metadata.property(properties::ENCRYPTION_KEY_ID).is_some() {
            return not_impl_err!("the table is encrypted, and Serac does not support encryption");
        }
        self.metadata.schema().validate(super::metadata::NEWEST_FORMAT_VERSION)
    }

    /// The one gate for features that writing depends on.
    pub(crate) fn check_writable(&self) -> Result<()> {
        self.check_readable()?;
        for spec in &self.metadata.partition_specs {
            writable_partition_types(&self.metadata, spec)?;
        }
        if let Some(field) =
            self.metadata.sort_fields().iter().find(|field| matches!(field.transform, Transform::Unknown(_)))
        {
            return not_impl_err!("the sort order has the unsupported transform '{}'", field.transform);
        }
        self.metadata.validate_properties()
    }

    /// The data files that may hold a row for which `predicate` is true.
    pub(crate) async fn files(&self, predicate: &Predicate) -> Result<Vec<LiveFile>> {
        let pruner = Pruner::new(&self.metadata);
        let wanted = |manifest: &ManifestFile| pruner.manifest(predicate, manifest).may_be_true;
        let data = self.entries_where(|manifest| !manifest.holds_deletes && wanted(manifest)).await?;
        let deletes = self.entries_where(|manifest| manifest.holds_deletes && wanted(manifest)).await?;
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

    pub(crate) async fn has_data_files(&self) -> Result<bool> {
        let data = self.entries_where(|manifest| !manifest.holds_deletes).await?;
        Ok(data.iter().any(|(_, entries)| !entries.is_empty()))
    }

    pub(super) async fn manifests(&self) -> Result<&[ManifestFile]> {
        let read = || async {
            let Some(snapshot) = self.metadata.snapshot() else { return Ok(vec![]) };
            let Some(location) = &snapshot.manifest_list else {
                return not_impl_err!("snapshot {} has no manifest list, which Serac needs", snapshot.snapshot_id);
            };
            let bytes = self.object(location)?.read().await.map_err(unreadable(location))?;
            read_manifest_list(&bytes).map_err(unreadable(location))
        };
        Ok(self.manifests.get_or_try_init(read).await?)
    }

    /// The live entries of the chosen manifests, each with its index.
    pub(super) async fn entries_where(
        &self,
        choose: impl Fn(&ManifestFile) -> bool,
    ) -> Result<Vec<(usize, Arc<Vec<ManifestEntry>>)>> {
        let manifests = self.manifests().await?;
        let chosen: Vec<_> =
            (0..manifests.len()).filter(|at| manifests[*at].may_have_live_files() && choose(&manifests[*at])).collect();
        let read = |index| async move { Ok((index, self.entries(index).await?)) };
        stream::iter(chosen).map(read).buffered(CONCURRENT_READS).try_collect().await
    }

    pub(super) async fn entries(&self, index: usize) -> Result<Arc<Vec<ManifestEntry>>> {
        if let Some(entries) = self.entries.lock().get(&index) {
            return Ok(Arc::clone(entries));
        }
        let manifest = self.manifests().await?.get(index).cloned();
        let manifest = manifest.ok_or_else(|| exec_datafusion_err!("there is no manifest {index}"))?;
        let (object, metadata) = (self.object(&manifest.path)?, Arc::clone(&self.metadata));
        let read = SpawnedTask::spawn(async move {
            let bytes = object.read().await.map_err(unreadable(&manifest.path))?;
            let entries = read_manifest(&bytes, &manifest, &metadata).map_err(unreadable(&manifest.path))?;
            // A manifest that was cut at the end of an Avro block still parses.
            match manifest.file_counts {
                [Some(added), Some(existing), _] if (entries.len() as u64) < added + existing => {
                    Err(unreadable(&manifest.path)(exec_datafusion_err!(
                        "it has fewer entries than its manifest list says"
                    )))
                }
                _ => Ok(Arc::new(entries)),
            }
        });
        let entries = joined(read).await??;
        self.entries.lock().insert(index, Arc::clone(&entries));
        Ok(entries)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Table").field("metadata_location", &self.metadata_location).finish_non_exhaustive()
    }
}
