//! Turns added and removed files into manifests and a snapshot.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, exec_err, plan_err};
use itertools::Itertools;
use uuid::Uuid;

use super::data_file::{Content, FileKey, ManifestEntry, Status};
use super::delete_index::DeleteIndex;
use super::history::MAIN_ANCESTOR;
use super::manifest_list::{ManifestFile, write_manifest_list};
use super::manifest_writer::ManifestWriter;
use super::metadata::{MAIN_BRANCH, Snapshot, TableMetadata};
use super::new_snapshot::{NewSnapshot, Removal, Tidying};
use super::reading::remember_list;
use super::summary::summarize;
use super::version::TableVersion;
use crate::runtime::ErrorKind;
use crate::storage::NewFiles;

/// Writes the manifests for `change`, and returns the metadata that makes it current.
pub(crate) async fn add_snapshot(
    base: &TableVersion,
    change: &NewSnapshot,
    new_files: &NewFiles,
) -> Result<TableMetadata> {
    if change.adopts_files {
        check_not_listed(base, change).await?;
    }
    let mut metadata = TableMetadata::clone(&base.metadata);
    let version = metadata.format_version;
    let sequence_number = if version == 1 { 0 } else { metadata.last_sequence_number + 1 };
    let rows_as_of = number_for_rows(base, change).await?.unwrap_or(sequence_number);
    let added = change.added.iter().map(|file| ManifestEntry {
        status: Status::Added,
        snapshot_id: change.snapshot_id(),
        sequence_number: rows_as_of,
        file_sequence_number: Some(sequence_number),
        file: Arc::clone(file),
    });
    let added = added.collect_vec();
    let groups =
        added.iter().cloned().into_group_map_by(|entry| (entry.file.content != Content::Data, entry.file.spec_id));
    let mut writer = ManifestWriter {
        base,
        new_files,
        name: Uuid::new_v4(),
        snapshot_id: change.snapshot_id(),
        sequence_number,
        written: vec![],
        added: groups.into_iter().collect(),
        unsent: vec![],
    };
    let removed_keys = files_to_remove(base, change, &added).await?;
    let (kept, removed) = writer.remove(&removed_keys, change.tidying == Tidying::ForgetRemoved).await?;
    writer.write_added().await?;
    let mut summary = summarize(change, &removed, metadata.snapshot());
    let kept = match change.tidying {
        Tidying::Rewrite(spec_id) => writer.rewrite(kept, spec_id, &mut summary).await?,
        _ => writer.merge_small(kept).await?,
    };
    let mut manifests = std::mem::take(&mut writer.written);
    manifests.extend(kept);

    let folder = metadata.metadata_folder();
    let mut snapshot = Snapshot {
        snapshot_id: writer.snapshot_id,
        parent_snapshot_id: metadata.current_snapshot_id,
        sequence_number: (version >= 2).then_some(sequence_number),
        timestamp_ms: metadata.next_timestamp_ms(),
        summary,
        schema_id: Some(metadata.current_schema_id),
        ..Snapshot::default()
    };
    metadata.record_layout(&mut snapshot.summary);
    metadata.record_writer_versions(&change.writer_versions, &mut snapshot.summary)?;
    if let Some(main) = metadata.refs.get(MAIN_BRANCH).filter(|_| metadata.branch.is_some())
        && metadata.is_ancestor(main.snapshot_id, metadata.current_snapshot_id)
    {
        snapshot.summary.insert(MAIN_ANCESTOR.into(), main.snapshot_id.to_string());
    }
    if version >= 3 {
        let first_row_id = metadata.next_row_id.unwrap_or(0);
        let next_row_id = assign_row_ids(&mut manifests, first_row_id);
        (snapshot.first_row_id, snapshot.added_rows) = (Some(first_row_id), Some(next_row_id - first_row_id));
        metadata.next_row_id = Some(next_row_id);
    }
    let list = format!("{folder}/snap-{}-1-{}.avro", snapshot.snapshot_id, writer.name);
    let bytes = Bytes::from(write_manifest_list(version, &snapshot, &manifests)?);
    writer.queue(&list, bytes.clone()).await?;
    writer.send().await?;
    if base.is_remote() {
        remember_list(&base.storage, &list, bytes);
    }
    snapshot.manifest_list = Some(list);

    metadata.move_head(snapshot.snapshot_id, snapshot.timestamp_ms);
    metadata.last_sequence_number = sequence_number;
    metadata.snapshots.push(snapshot.into());
    Ok(metadata)
}

/// Rows that are only moved keep the sequence number at which they were read, if equality deletes have come since.
/// Those then apply to the new files too.
async fn number_for_rows(base: &TableVersion, change: &NewSnapshot) -> Result<Option<i64>> {
    let Some(read_at) = change.read_at else { return Ok(None) };
    Ok((!base.equality_deletes_after(read_at).await?.is_empty()).then_some(read_at))
}

/// Other writers spell locations in their own ways.
async fn check_not_listed(base: &TableVersion, change: &NewSnapshot) -> Result<()> {
    let place = |path: &str| base.object(path).map_or_else(|_| path.into(), |object| object.location());
    let added: HashSet<_> = change.added.iter().map(|file| place(&file.path)).collect();
    let manifests = base.entries_where(|manifest| !manifest.holds_deletes).await?;
    match manifests
        .iter()
        .flat_map(|(_, entries)| entries.iter())
        .find(|entry| added.contains(&place(&entry.file.path)))
    {
        Some(entry) => plan_err!("{} is already in the table", entry.file.path),
        None => Ok(()),
    }
}

fn assign_row_ids(manifests: &mut [ManifestFile], mut next_row_id: i64) -> i64 {
    for manifest in manifests.iter_mut().filter(|manifest| !manifest.holds_deletes && manifest.first_row_id.is_none()) {
        manifest.first_row_id = Some(next_row_id);
        next_row_id += manifest.row_counts[..2].iter().flatten().sum::<u64>() as i64;
    }
    next_row_id
}

/// The files that the change removes, and the delete files that apply to nothing after it.
async fn files_to_remove(
    base: &TableVersion,
    change: &NewSnapshot,
    added: &[ManifestEntry],
) -> Result<HashSet<FileKey>> {
    if change.is_append() {
        return Ok(HashSet::new());
    }
    let manifests = relevant_manifests(base, change).await?;
    let entries = manifests.iter().flat_map(|(_, entries)| entries.iter());
    let (data, deletes): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.file.content == Content::Data);
    let keys = |entries: &[&ManifestEntry]| entries.iter().map(|entry| entry.file.key()).collect::<HashSet<_>>();
    let mut removed = match &change.removal {
        Removal::Everything => keys(&data),
        Removal::OverwrittenPartitions => keys(&in_overwritten_partitions(&base.metadata, &data, added)?),
        Removal::Files(files) => {
            // Positions name a file by its path, so they cannot tell two listings of it apart.
            if let Some(path) = data.iter().map(|entry| &entry.file.path).duplicates().next() {
                return ErrorKind::Corrupt
                    .fail(format!("the table lists the data file {path} twice, so its rows cannot be changed safely"));
            }
            files.clone()
        }
    };
    let staying = deletes.iter().copied().filter(|delete| !removed.contains(&delete.file.key()));
    let new_deletes = added.iter().filter(|entry| entry.file.content != Content::Data);
    let index = DeleteIndex::new(&base.metadata, staying.chain(new_deletes))?;
    // Of a delete file that names its data file, only that file need be known.
    let known: HashSet<_> = data.iter().map(|entry| entry.file.path.as_str()).collect();
    let is_complete = manifests.len() == base.manifests().await?.iter().filter(|own| own.may_have_live_files()).count();
    let is_judged =
        |delete: &&ManifestEntry| is_complete || delete.file.only_target().is_some_and(|path| known.contains(path));
    let mut unused = keys(&deletes.iter().copied().filter(is_judged).collect_vec());
    // New files are reached by old equality deletes if they keep an older sequence number.
    let after = data.iter().copied().chain(added.iter().filter(|entry| entry.file.content == Content::Data));
    for entry in after.filter(|entry| !deletes.is_empty() && !removed.contains(&entry.file.key())) {
        for delete in index.deletes_of(entry)? {
            unused.remove(&delete.file.key());
        }
    }
    removed.extend(unused);
    Ok(removed)
}

/// Those that the statement has read, where that is enough: a small change to a large table should
/// not read all its manifests.
async fn relevant_manifests(
    base: &TableVersion,
    change: &NewSnapshot,
) -> Result<Vec<(usize, Arc<Vec<ManifestEntry>>)>> {
    if let (Removal::Files(keys), false, Tidying::MergeSmall) = (&change.removal, change.keeps_rows, change.tidying) {
        let mut manifests = base.entries_where(|manifest| manifest.holds_deletes).await?;
        let has_wide_deletes =
            manifests.iter().flat_map(|(_, entries)| entries.iter()).any(|entry| entry.file.only_target().is_none());
        for (index, manifest) in base.manifests().await?.iter().enumerate() {
            if !manifest.holds_deletes && manifest.may_have_live_files() && base.has_read(index) {
                manifests.push((index, base.entries(index).await?));
            }
        }
        let entries = manifests.iter().flat_map(|(_, entries)| entries.iter());
        let paths: HashSet<_> = entries.map(|entry| entry.file.path.as_str()).collect();
        if !has_wide_deletes && keys.iter().all(|(path, _)| paths.contains(path.as_str())) {
            return Ok(manifests);
        }
    }
    base.entries_where(|_| true).await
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
