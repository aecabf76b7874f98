//! Whether a change that was planned on one version of a table still holds on a later one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;

use super::change::{FileChange, Step};
use crate::iceberg::{
    Content, LiveFile, MAIN_BRANCH, ManifestEntry, NewSnapshot, Predicate, Pruner, Removal, TableMetadata, TableVersion,
};
use crate::runtime::CommitConflict;
use crate::scan::{Read, TableReader};

/// Compares the two versions' files, so it needs none of the snapshots between them.
/// `reads` are the transaction's, on any of `branches_read`, beside those of each change.
pub(super) async fn check_no_conflict(
    planned: &Arc<TableVersion>,
    current: &Arc<TableVersion>,
    steps: &[Step],
    reads: &[Read],
    branches_read: &[String],
) -> Result<()> {
    let written = steps.iter().filter_map(Step::files).collect_vec();
    let (before, now) = (&planned.metadata, &current.metadata);
    if before.table_uuid != now.table_uuid {
        return CommitConflict::because("another writer dropped the table and created another");
    }
    if before.schema() != now.schema() || before.format_version != now.format_version {
        return CommitConflict::because("another writer changed the table's columns or format version");
    }
    if before.erase_fence() != now.erase_fence() {
        return CommitConflict::because("an ERASE has deleted the table's uncommitted files");
    }
    // The transaction's own alterations would be given other ids than its files have.
    let definition =
        |of: &TableMetadata| (of.last_column_id, of.schemas.len(), of.partition_specs.len(), of.sort_orders.len());
    if written.len() < steps.len() && definition(before) != definition(now) {
        return CommitConflict::because("another writer altered the table too");
    }
    let branches_written = steps.iter().filter(|step| step.files().is_some()).map(|step| &step.branch);
    for name in branches_written.chain(branches_read).unique().collect_vec() {
        if name != MAIN_BRANCH && before.refs.contains_key(name) && !now.refs.contains_key(name) {
            return CommitConflict::because(format!("another writer dropped the branch '{name}'"));
        }
        let own = steps.iter().filter(|step| step.branch == *name).filter_map(Step::files).collect_vec();
        let (planned, current) = (planned.on_branch(name)?, current.on_branch(name)?);
        if before.last_sequence_number != now.last_sequence_number && has_copied_new_row_ids(&planned, &written).await?
        {
            return CommitConflict::because("another writer took the row ids that the transaction had given its rows");
        }
        check_branch(&planned, &current, &own, reads).await?;
    }
    Ok(())
}

async fn check_branch(
    planned: &TableVersion,
    current: &Arc<TableVersion>,
    written: &[&FileChange],
    reads: &[Read],
) -> Result<()> {
    let snapshots = written.iter().map(|change| &change.snapshot).collect_vec();
    let reads = written.iter().flat_map(|change| &change.reads).chain(reads).collect_vec();
    let (before, now) = (&planned.metadata, &current.metadata);
    if snapshots.iter().any(|own| matches!(own.removal, Removal::OverwrittenPartitions))
        && before.default_spec_id != now.default_spec_id
    {
        return CommitConflict::because("another writer changed the table's partitioning");
    }
    if snapshots.iter().all(|own| own.is_append()) && reads.is_empty() {
        return Ok(());
    }
    let changes_rows =
        |own: &&NewSnapshot| !own.keeps_rows && !own.is_append() && matches!(own.removal, Removal::Files(_));
    let depends_on_rows = !reads.is_empty() || snapshots.iter().any(changes_rows);
    if depends_on_rows && current.has_left(planned) {
        return CommitConflict::because("another writer restored or replaced the table");
    }
    let (old_files, new_files) = (planned.files(&Predicate::TRUE).await?, current.files(&Predicate::TRUE).await?);
    let (old_by_path, new_by_path) = (by_path(&old_files), by_path(&new_files));
    let (touched, pruner) =
        (snapshots.iter().flat_map(|own| touched_files(own)).collect::<HashSet<_>>(), Pruner::new(now));
    let is_in = |read: &Read, file: &LiveFile| pruner.file(&read.rows, &file.file).may_be_true;
    let was_read = |file: &LiveFile| reads.iter().any(|read| is_in(read, file));
    let read_at = outlasts_equality_deletes(current, &snapshots, &old_files).await?;
    let mut suspects = vec![];
    for old in &old_files {
        let path = old.file.path.as_str();
        let is_changed = touched.contains(path);
        match new_by_path.get(path) {
            None if is_changed => return CommitConflict::because(format!("another writer removed or rewrote {path}")),
            Some(new) if is_changed => match unclear_deletes(old, new, read_at) {
                None => return deleted_rows_of(new),
                Some(deletes) => {
                    suspects.extend((!deletes.is_empty()).then(|| LiveFile { deletes, ..LiveFile::clone(new) }))
                }
            },
            _ => {}
        }
    }
    if !suspects.is_empty() {
        let reader = TableReader::new(current, &Arc::default(), suspects.iter())?;
        for file in &suspects {
            if !reader.deleted_positions(file).await?.is_empty() {
                return deleted_rows_of(file);
            }
        }
    }
    // Compaction moves rows without changing them. Anything else may change what was read.
    let since =
        now.ancestry(now.current_snapshot_id).take_while(|own| Some(own.snapshot_id) != before.current_snapshot_id);
    let operations: HashSet<_> = since.map(|snapshot| snapshot.operation()).collect();
    if operations == HashSet::from([Some("replace")]) && current.descends_from(planned) {
        return Ok(());
    }
    let appeared = new_files.iter().filter(|new| !old_by_path.contains_key(new.file.path.as_str()));
    let lost_rows = old_files.iter().filter(|old| {
        reads.iter().any(|read| read.needs_every_row && is_in(read, old))
            && new_by_path.get(old.file.path.as_str()).is_none_or(|new| new.delete_keys() != old.delete_keys())
    });
    // A RESTORE that VACUUM has hidden shows only in the deletes that it took back.
    let is_history_cut = !current.descends_from(planned);
    let came_back = old_files.iter().filter(|old| {
        is_history_cut
            && new_by_path
                .get(old.file.path.as_str())
                .is_some_and(|new| !old.delete_keys().is_subset(&new.delete_keys()))
    });
    match appeared.chain(lost_rows).chain(came_back).find(|file| was_read(file)) {
        Some(file) => CommitConflict::because(format!(
            "another writer changed rows in {} that the statement may match",
            file.file.path
        )),
        None => Ok(()),
    }
}

/// The sequence number that a compaction's files would get, if later equality deletes reach them as they reach the
/// old files. One for a partition reaches only the files of its own spec.
async fn outlasts_equality_deletes(
    current: &TableVersion,
    snapshots: &[&NewSnapshot],
    old_files: &[LiveFile],
) -> Result<Option<i64>> {
    let [snapshot @ NewSnapshot { read_at: Some(read_at), .. }] = snapshots else { return Ok(None) };
    let moved: HashSet<_> = touched_files(snapshot).collect();
    let old = old_files.iter().map(|live| &live.file).filter(|file| moved.contains(file.path.as_str()));
    let keeps_spec = old.chain(&snapshot.added).map(|file| file.spec_id).all_equal();
    let is_global = |delete: &ManifestEntry| {
        current.metadata.spec_by_id(delete.file.spec_id).is_ok_and(|spec| spec.is_unpartitioned())
    };
    match keeps_spec || current.equality_deletes_after(*read_at).await?.iter().all(is_global) {
        true => Ok(Some(*read_at)),
        false => CommitConflict::because("another writer deleted rows by partition, while their partitioning changed"),
    }
}

/// A file's new deletes that only their content can clear: a streaming writer also deletes positions in its own new
/// files, and its manifests may not say in which. `None` if it has lost rows, other than by equality after `read_at`.
fn unclear_deletes(old: &LiveFile, new: &LiveFile, read_at: Option<i64>) -> Option<Vec<ManifestEntry>> {
    let (before, now) = (old.delete_keys(), new.delete_keys());
    let Some(read_at) = read_at.filter(|_| before.is_subset(&now)) else { return (before == now).then(Vec::new) };
    let mut unclear = vec![];
    for delete in new.deletes.iter().filter(|delete| !before.contains(&delete.file.key())) {
        match delete.file.content {
            Content::EqualityDeletes if delete.sequence_number > read_at => {}
            Content::PositionDeletes if delete.file.only_target().is_none() => unclear.push(delete.clone()),
            _ => return None,
        }
    }
    Some(unclear)
}

fn deleted_rows_of(live: &LiveFile) -> Result<()> {
    CommitConflict::because(format!("another writer deleted rows of {}", live.file.path))
}

/// The paths of the files that a snapshot removes by name, or gives deletes.
fn touched_files(snapshot: &NewSnapshot) -> impl Iterator<Item = &str> {
    let removed = if let Removal::Files(keys) = &snapshot.removal { Some(keys) } else { None };
    let removed = removed.into_iter().flatten().map(|(path, _)| path.as_str());
    removed.chain(snapshot.added.iter().filter_map(|file| file.only_target()))
}

/// In format v3, rows get their ids when they are committed. A later change that moves such rows writes those ids
/// down, so they hold only if no other commit comes first.
async fn has_copied_new_row_ids(planned: &TableVersion, written: &[&FileChange]) -> Result<bool> {
    let mut added = HashSet::new();
    for (earlier, later) in written.iter().tuple_windows() {
        added.extend(earlier.snapshot.added.iter().map(|file| file.path.as_str()));
        if later.copies_row_ids {
            // The first commit after an upgrade numbers the old rows too.
            let is_upgraded =
                planned.manifests().await?.iter().any(|own| !own.holds_deletes && own.first_row_id.is_none());
            if is_upgraded || touched_files(&later.snapshot).any(|path| added.contains(path)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn by_path(files: &[LiveFile]) -> HashMap<&str, &LiveFile> {
    files.iter().map(|file| (file.file.path.as_str(), file)).collect()
}

impl TableVersion {
    /// Whether `earlier`'s snapshot is certainly not an ancestor of this one. A history that VACUUM has cut may not tell.
    fn has_left(&self, earlier: &Self) -> bool {
        let Some(start) = earlier.metadata.snapshot() else { return false };
        let mut oldest = None;
        for snapshot in self.metadata.ancestry(self.metadata.current_snapshot_id) {
            if [Some(snapshot.snapshot_id), snapshot.parent_snapshot_id].contains(&Some(start.snapshot_id)) {
                return false;
            }
            oldest = Some(snapshot);
        }
        oldest.is_none_or(|oldest| {
            let is_older = match (oldest.sequence_number, start.sequence_number) {
                (Some(own), Some(started)) => own <= started,
                _ => oldest.timestamp_ms < start.timestamp_ms,
            };
            is_older || oldest.parent_snapshot_id.is_none()
        })
    }

    /// Whether every snapshot from `earlier`'s to this one is still in the table's history.
    fn descends_from(&self, earlier: &Self) -> bool {
        let mut ancestors = self.metadata.ancestry(self.metadata.current_snapshot_id);
        ancestors.any(|snapshot| snapshot.parent_snapshot_id == earlier.metadata.current_snapshot_id)
    }
}
