//! Turns added and removed files into manifests and a snapshot.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use itertools::Itertools;
use object_store::PutMode;
use uuid::Uuid;

use super::delete_index::DeleteIndex;
use super::manifest::{Status, writable_partition_types, write_manifest};
use super::manifest_list::{ManifestFile, write_manifest_list};
use super::metadata::{MAIN_BRANCH, SnapshotLogEntry, SnapshotRef};
use super::summary::summarize;
use super::{Content, DataFile, FileKey, ManifestEntry, Predicate, Snapshot, Table, TableMetadata, now_ms};
use crate::storage::NewFiles;

const ENTRIES_PER_MANIFEST: usize = 10_000;

/// What one commit does to a table's files.
#[derive(Debug)]
pub(crate) struct Change {
    /// Shared by the retries of a commit, and part of its files' names.
    pub(crate) id: Uuid,
    /// Whether the rows stay the same, and only their files change.
    pub(crate) keeps_rows: bool,
    pub(crate) added: Vec<Arc<DataFile>>,
    pub(crate) removal: Removal,
    pub(crate) summary: BTreeMap<String, String>,
    /// Under serializable isolation: the rows that no other writer may have added meanwhile.
    pub(crate) condition: Option<Predicate>,
    /// Whether it also matters if one of those rows went, as it does to a MERGE that inserts.
    pub(crate) depends_on_unchanged_rows: bool,
}

#[derive(Debug)]
pub(crate) enum Removal {
    Files(HashSet<FileKey>),
    /// The data files in the partitions that get new ones.
    OverwrittenPartitions,
    Everything,
}

impl Change {
    pub(crate) fn new(added: Vec<DataFile>, removal: Removal) -> Self {
        Self {
            id: Uuid::new_v4(),
            keeps_rows: false,
            added: added.into_iter().map(Arc::new).collect(),
            removal,
            summary: BTreeMap::new(),
            condition: None,
            depends_on_unchanged_rows: false,
        }
    }

    pub(crate) fn is_append(&self) -> bool {
        matches!(&self.removal, Removal::Files(files) if files.is_empty())
            && self.added.iter().all(|file| file.content == Content::Data)
    }

    pub(crate) fn snapshot_id(&self) -> i64 {
        let (high, low) = self.id.as_u64_pair();
        (high ^ low) as i64 & i64::MAX
    }
}

/// Writes the manifests for `change`, and returns the metadata that makes it current.
pub(crate) async fn add_snapshot(base: &Table, change: &Change, new_files: &NewFiles) -> Result<TableMetadata> {
    let mut metadata = TableMetadata::clone(&base.metadata);
    let version = metadata.format_version;
    let sequence_number = if version == 1 { 0 } else { metadata.last_sequence_number + 1 };
    let mut writer = ManifestWriter {
        base,
        new_files,
        name: Uuid::new_v4(),
        snapshot_id: change.snapshot_id(),
        sequence_number,
        written: vec![],
    };
    let added = change.added.iter().map(|file| ManifestEntry {
        status: Status::Added,
        snapshot_id: writer.snapshot_id,
        sequence_number,
        file_sequence_number: Some(sequence_number),
        file: Arc::clone(file),
    });
    let added = added.collect_vec();
    let groups =
        added.iter().cloned().into_group_map_by(|entry| (entry.file.content != Content::Data, entry.file.spec_id));
    for (_, entries) in groups.into_iter().sorted_by_key(|(group, _)| *group) {
        for entries in entries.chunks(ENTRIES_PER_MANIFEST) {
            writer.write(entries).await?;
        }
    }
    let removed_keys = files_to_remove(base, change, &added).await?;
    let (kept, removed) = writer.remove(&removed_keys).await?;
    let mut manifests = writer.written;
    manifests.extend(kept);

    let folder = metadata.metadata_folder();
    let mut snapshot = Snapshot {
        snapshot_id: writer.snapshot_id,
        parent_snapshot_id: metadata.current_snapshot_id,
        sequence_number: (version >= 2).then_some(sequence_number),
        timestamp_ms: now_ms().max(metadata.last_updated_ms),
        summary: summarize(change, &removed, metadata.snapshot()),
        schema_id: Some(metadata.current_schema_id),
        ..Snapshot::default()
    };
    if version >= 3 {
        let first_row_id = metadata.next_row_id.unwrap_or(0);
        let next_row_id = assign_row_ids(&mut manifests, first_row_id);
        (snapshot.first_row_id, snapshot.added_rows) = (Some(first_row_id), Some(next_row_id - first_row_id));
        metadata.next_row_id = Some(next_row_id);
    }
    let list = format!("{folder}/snap-{}-1-{}.avro", snapshot.snapshot_id, writer.name);
    new_files
        .add(base.object(&list)?)
        .put(write_manifest_list(version, &snapshot, &manifests)?, PutMode::Overwrite)
        .await?;
    snapshot.manifest_list = Some(list);

    let Snapshot { snapshot_id, timestamp_ms, .. } = snapshot;
    let main = SnapshotRef { snapshot_id, kind: "branch".into(), other: Default::default() };
    metadata.refs.entry(MAIN_BRANCH.into()).or_insert(main).snapshot_id = snapshot_id;
    metadata.snapshot_log.push(SnapshotLogEntry { timestamp_ms, snapshot_id });
    metadata.current_snapshot_id = Some(snapshot_id);
    metadata.last_sequence_number = sequence_number;
    metadata.last_updated_ms = timestamp_ms;
    metadata.snapshots.push(snapshot);
    Ok(metadata)
}

fn assign_row_ids(manifests: &mut [ManifestFile], mut next_row_id: i64) -> i64 {
    for manifest in manifests.iter_mut().filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none()) {
        manifest.first_row_id = Some(next_row_id);
        next_row_id += manifest.row_counts[..2].iter().flatten().sum::<u64>() as i64;
    }
    next_row_id
}

/// The files that the change removes, and the delete files that apply to nothing after it.
async fn files_to_remove(base: &Table, change: &Change, added: &[ManifestEntry]) -> Result<HashSet<FileKey>> {
    if change.is_append() {
        return Ok(HashSet::new());
    }
    let manifests = base.entries_where(|_| true).await?;
    let entries = manifests.iter().flat_map(|(_, entries)| entries.iter());
    let (data, deletes): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.file.content == Content::Data);
    let keys = |entries: &[&ManifestEntry]| entries.iter().map(|entry| entry.file.key()).collect::<HashSet<_>>();
    let mut removed = match &change.removal {
        Removal::Everything => keys(&data),
        Removal::OverwrittenPartitions => keys(&in_overwritten_partitions(&base.metadata, &data, added)?),
        Removal::Files(files) => {
            // Positions name a file by its path, so they cannot tell two listings of it apart.
            if let Some(path) = data.iter().map(|entry| &entry.file.path).duplicates().next() {
                return exec_err!("the table lists the data file {path} twice, so its rows cannot be changed safely");
            }
            files.clone()
        }
    };
    let staying = deletes.iter().copied().filter(|delete| !removed.contains(&delete.file.key()));
    let new_deletes = added.iter().filter(|entry| entry.file.content != Content::Data);
    let index = DeleteIndex::new(&base.metadata, staying.chain(new_deletes))?;
    let mut unused = keys(&deletes);
    for entry in data.iter().filter(|entry| !deletes.is_empty() && !removed.contains(&entry.file.key())) {
        for delete in index.deletes_of(entry)? {
            unused.remove(&delete.file.key());
        }
    }
    removed.extend(unused);
    Ok(removed)
}

fn in_overwritten_partitions<'a>(
    metadata: &TableMetadata,
    data: &[&'a ManifestEntry],
    added: &[ManifestEntry],
) -> Result<Vec<&'a ManifestEntry>> {
    if metadata.spec().is_unpartitioned() || added.is_empty() {
        return Ok(if added.is_empty() { vec![] } else { data.to_vec() });
    }
    if let Some(entry) = data.iter().find(|entry| entry.file.spec_id != metadata.default_spec_id) {
        return exec_err!(
            "a dynamic overwrite cannot tell which rows of {} to replace, as it follows an older partition spec; run OPTIMIZE … FULL first",
            entry.file.path
        );
    }
    let partitions: HashSet<_> = added.iter().map(|entry| &entry.file.partition).collect();
    Ok(data.iter().copied().filter(|entry| partitions.contains(&entry.file.partition)).collect())
}

struct ManifestWriter<'a> {
    base: &'a Table,
    new_files: &'a NewFiles,
    name: Uuid,
    snapshot_id: i64,
    sequence_number: i64,
    written: Vec<ManifestFile>,
}

impl ManifestWriter<'_> {
    /// Rewrites the manifests that list a removed file. Returns the others, and the removed files.
    async fn remove(&mut self, keys: &HashSet<FileKey>) -> Result<(Vec<ManifestFile>, Vec<Arc<DataFile>>)> {
        let (mut kept, mut removed) = (vec![], vec![]);
        for (index, manifest) in self.base.manifests().await?.iter().enumerate() {
            if !manifest.may_have_live_files() {
                continue;
            }
            if keys.is_empty() && manifest.has_counts() {
                kept.push(manifest.clone());
                continue;
            }
            let entries = self.base.entries(index).await?;
            if manifest.has_counts() && !entries.iter().any(|entry| keys.contains(&entry.file.key())) {
                kept.push(manifest.clone());
                continue;
            }
            let mut entries = Vec::clone(&entries);
            for entry in &mut entries {
                entry.status = Status::Existing;
                if keys.contains(&entry.file.key()) {
                    (entry.status, entry.snapshot_id) = (Status::Deleted, self.snapshot_id);
                    removed.push(Arc::clone(&entry.file));
                }
            }
            self.write(&entries).await?;
        }
        let found: HashSet<_> = removed.iter().map(|file| file.key()).collect();
        match keys.difference(&found).next() {
            Some((path, _)) => exec_err!("{path} is no longer part of the table"),
            None => Ok((kept, removed)),
        }
    }

    async fn write(&mut self, entries: &[ManifestEntry]) -> Result<()> {
        let Some(first) = entries.first() else { return Ok(()) };
        let metadata = &self.base.metadata;
        let spec = metadata.spec_by_id(first.file.spec_id)?;
        let bytes = write_manifest(metadata, spec, entries)?;
        let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
        let mut manifest = ManifestFile {
            path: format!("{}/{}-m{}.avro", metadata.metadata_folder(), self.name, self.written.len()),
            length: bytes.len() as u64,
            spec_id: spec.spec_id,
            holds_deletes: first.file.content != Content::Data,
            sequence_number: self.sequence_number,
            min_sequence_number: live.map(|entry| entry.sequence_number).min().unwrap_or(self.sequence_number),
            added_snapshot_id: self.snapshot_id,
            ..ManifestFile::default()
        };
        manifest.count(entries);
        manifest.summarize_partitions(entries, &writable_partition_types(metadata, spec)?);
        self.new_files.add(self.base.object(&manifest.path)?).put(bytes, PutMode::Overwrite).await?;
        self.written.push(manifest);
        Ok(())
    }
}
