//! Reading a table's metadata files, manifest lists and manifests, each parsed once in a session where that pays.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_err, not_impl_err};
use uuid::Uuid;

use super::data_file::{ManifestEntry, Status};
use super::manifest::read_manifest;
use super::manifest_list::{ManifestFile, read_manifest_list};
use super::metadata::{Snapshot, TableMetadata};
use super::schema::Type;
use crate::runtime::{joined, unreadable};
use crate::storage::{Storage, Tag};

/// The forms in which the cache has a file.
const AS_BYTES: u64 = 0;
const PARSED: u64 = 1;
/// The entries of a larger manifest would crowd out the bytes of many.
const MOST_PARSED_BYTES: usize = 8 << 20;
const BYTES_PER_ENTRY: usize = 400;
const BYTES_PER_METRIC: usize = 200;
/// The file, its snapshots, and their texts.
const METADATA_BYTES_PER_BYTE: usize = 6;

/// The newest metadata file that was seen in a folder.
struct SeenMetadata {
    location: String,
    tag: Option<Tag>,
    bytes: Bytes,
    metadata: Arc<TableMetadata>,
}

/// A table that was dropped and created again may have the same file names. So the file is read again, unless it is
/// remote and a UUID in its name, or the tag that a listing has just given it, shows that it is the same.
pub(super) async fn read_metadata(storage: &Storage, location: &str, tag: Option<&Tag>) -> Result<Arc<TableMetadata>> {
    let (object, seen) = (storage.object(location)?, storage.cache().get::<SeenMetadata>(folder_of(location), PARSED));
    let name = object.path.filename().unwrap_or_default();
    let is_unique =
        name.split_once('-').and_then(|(_, rest)| rest.get(..36)).is_some_and(|id| Uuid::try_parse(id).is_ok());
    if let Some(seen) = seen.as_ref().filter(|seen| object.is_remote() && seen.location == location)
        && (is_unique || (tag.is_some() && tag == seen.tag.as_ref()))
    {
        return Ok(Arc::clone(&seen.metadata));
    }
    let (bytes, tag) = object.read_with_tag().await?;
    let metadata = match seen.filter(|seen| seen.bytes == bytes) {
        Some(seen) if seen.location == location && seen.tag == tag => return Ok(Arc::clone(&seen.metadata)),
        Some(seen) => Arc::clone(&seen.metadata),
        None => Arc::new(TableMetadata::parse(&bytes).map_err(unreadable(location))?),
    };
    remember_metadata(storage, location, bytes, Arc::clone(&metadata), tag);
    Ok(metadata)
}

/// `bytes` are the file that holds `metadata`.
pub(crate) fn remember_metadata(
    storage: &Storage,
    location: &str,
    bytes: Bytes,
    metadata: Arc<TableMetadata>,
    tag: Option<Tag>,
) {
    debug_assert_eq!(TableMetadata::parse(&bytes).ok().as_ref(), Some(&*metadata));
    let (size, seen) =
        (METADATA_BYTES_PER_BYTE * bytes.len(), SeenMetadata { location: location.into(), tag, bytes, metadata });
    storage.cache().put(folder_of(location), PARSED, Arc::new(seen), size);
}

/// Whether no other metadata file has been seen in its folder since this one.
pub(super) fn is_last_seen(storage: &Storage, location: &str) -> bool {
    storage.cache().get::<SeenMetadata>(folder_of(location), PARSED).is_some_and(|seen| seen.location == location)
}

/// For a manifest list that has just been written, which the next commit will need.
pub(super) fn remember_list(storage: &Storage, location: &str, bytes: Bytes) {
    storage.cache().put(location, AS_BYTES, Arc::new(bytes.clone()), bytes.len());
}

fn folder_of(location: &str) -> &str {
    location.rsplit_once('/').unwrap_or_default().0
}

pub(super) async fn manifests_of(storage: &Storage, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
    let Some(location) = snapshot.manifest_list.clone() else {
        return not_impl_err!("snapshot {} has no manifest list, which Serac needs", snapshot.snapshot_id);
    };
    let total = |key: &str| snapshot.summary.get(key).and_then(|total| total.parse::<u64>().ok());
    let has_files = ["total-data-files", "total-delete-files"].map(|key| total(key).is_some_and(|files| files > 0));
    let parse = move |bytes: &[u8]| {
        let manifests = read_manifest_list(bytes)?;
        // A list that was cut at the end of an Avro block still parses.
        let lacks =
            |deletes: bool| has_files[usize::from(deletes)] && manifests.iter().all(|own| own.holds_deletes != deletes);
        match lacks(false) || lacks(true) {
            true => exec_err!("it is empty or cut short: its snapshot has files for which it has no manifest"),
            false => Ok(manifests),
        }
    };
    read_avro(storage, location, parse).await
}

/// With what they inherit from, which another list or version may give otherwise.
struct SeenEntries {
    manifest: ManifestFile,
    partition_types: Vec<Option<Type>>,
    entries: Arc<Vec<ManifestEntry>>,
}

/// The live ones.
pub(super) async fn entries_of(
    storage: &Storage,
    metadata: &Arc<TableMetadata>,
    manifest: ManifestFile,
) -> Result<Arc<Vec<ManifestEntry>>> {
    let spec = metadata.spec_by_id(manifest.spec_id).map_err(unreadable(&manifest.path))?;
    let (partition_types, seen) =
        (metadata.partition_types(spec), storage.cache().get::<SeenEntries>(&manifest.path, PARSED));
    if let Some(seen) = seen.filter(|seen| seen.manifest == manifest && seen.partition_types == partition_types) {
        return Ok(Arc::clone(&seen.entries));
    }
    let (metadata, listed) = (Arc::clone(metadata), manifest.clone());
    let parse = move |bytes: &[u8]| {
        let mut entries = read_manifest(bytes, &listed, &metadata)?;
        entries.retain(|entry| entry.status != Status::Deleted);
        // A manifest that was cut at the end of an Avro block still parses.
        let is_short = |found: u64, [added, existing, _]: [Option<u64>; 3]| {
            added.zip(existing).is_some_and(|(added, existing)| found < added.saturating_add(existing))
        };
        let rows = entries.iter().fold(0u64, |rows, entry| rows.saturating_add(entry.file.record_count));
        match is_short(entries.len() as u64, listed.file_counts) || is_short(rows, listed.row_counts) {
            true => exec_err!("it has fewer entries or rows than its manifest list says"),
            false => Ok(Arc::new(entries)),
        }
    };
    let entries = read_avro(storage, manifest.path.clone(), parse).await?;
    let size = entries.iter().map(|entry| BYTES_PER_ENTRY + BYTES_PER_METRIC * entry.file.metrics.len()).sum();
    if size <= MOST_PARSED_BYTES {
        let seen = Arc::new(SeenEntries { manifest, partition_types, entries: Arc::clone(&entries) });
        storage.cache().put(&seen.manifest.path, PARSED, Arc::clone(&seen), size);
    }
    Ok(entries)
}

/// What a manifest still says of the files that its snapshot removed.
pub(super) async fn removed_entries_of(
    storage: &Storage,
    metadata: &Arc<TableMetadata>,
    manifest: ManifestFile,
) -> Result<Vec<ManifestEntry>> {
    let (metadata, location) = (Arc::clone(metadata), manifest.path.clone());
    let mut entries =
        read_avro(storage, location, move |bytes: &[u8]| read_manifest(bytes, &manifest, &metadata)).await?;
    entries.retain(|entry| entry.status == Status::Deleted);
    Ok(entries)
}

/// In a task of its own, so that several files are parsed at once.
async fn read_avro<T: Send + 'static>(
    storage: &Storage,
    location: String,
    parse: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
) -> Result<T> {
    let storage = storage.clone();
    let read = SpawnedTask::spawn(async move {
        let bytes: Arc<Bytes> = match storage.cache().get(&location, AS_BYTES) {
            Some(bytes) => bytes,
            None => storage.object(&location)?.read().await.map_err(unreadable(&location))?.into(),
        };
        let parsed = parse(&bytes).map_err(unreadable(&location))?;
        storage.cache().put(&location, AS_BYTES, Arc::clone(&bytes), bytes.len());
        Ok(parsed)
    });
    joined(read).await?
}
