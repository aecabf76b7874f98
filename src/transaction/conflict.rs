//! Whether a change that was planned on one version of a table still holds on a later one.

use std::collections::{HashMap, HashSet};

use datafusion::common::Result;

use crate::iceberg::{Change, FileKey, LiveFile, Predicate, Pruner, Removal, TableVersion};
use crate::runtime::CommitConflict;

/// Compares the two versions' files, so it needs none of the snapshots between them.
pub(crate) async fn check_no_conflict(planned: &TableVersion, current: &TableVersion, change: &Change) -> Result<()> {
    let (before, now) = (&planned.metadata, &current.metadata);
    if before.table_uuid != now.table_uuid {
        return CommitConflict::because("another writer dropped the table and created another");
    }
    if before.schema() != now.schema() || before.format_version != now.format_version {
        return CommitConflict::because("another writer changed the table's columns or format version");
    }
    if matches!(change.removal, Removal::OverwrittenPartitions) && before.default_spec_id != now.default_spec_id {
        return CommitConflict::because("another writer changed the table's partitioning");
    }
    if change.is_append() && change.condition.is_none() {
        return Ok(());
    }
    let depends_on_rows =
        !change.keeps_rows && (change.condition.is_some() || matches!(change.removal, Removal::Files(_)));
    if depends_on_rows && current.has_left(planned) {
        return CommitConflict::because("another writer restored or replaced the table");
    }
    let (old_files, new_files) = (planned.files(&Predicate::TRUE).await?, current.files(&Predicate::TRUE).await?);
    let (old_by_path, new_by_path) = (by_path(&old_files), by_path(&new_files));
    let given_deletes: HashSet<_> = change.added.iter().filter_map(|file| file.only_target()).collect();
    let is_removed =
        |file: &LiveFile| matches!(&change.removal, Removal::Files(keys) if keys.contains(&file.file.key()));
    let pruner = Pruner::new(now);
    let was_read =
        |file: &LiveFile| change.condition.as_ref().is_some_and(|read| pruner.file(read, &file.file).may_be_true);

    for old in &old_files {
        let path = old.file.path.as_str();
        let is_changed = is_removed(old) || given_deletes.contains(path);
        match new_by_path.get(path) {
            None if is_changed => return CommitConflict::because(format!("another writer removed or rewrote {path}")),
            Some(new) if is_changed && delete_keys(new) != delete_keys(old) => {
                return CommitConflict::because(format!("another writer deleted rows of {path}"));
            }
            _ => {}
        }
    }
    // Compaction moves rows without changing them. Anything else may change what was read.
    let since =
        now.ancestry(now.current_snapshot_id).take_while(|own| Some(own.snapshot_id) != before.current_snapshot_id);
    let operations: HashSet<_> = since.map(|snapshot| snapshot.summary.get("operation").map(String::as_str)).collect();
    if operations == HashSet::from([Some("replace")]) && current.descends_from(planned) {
        return Ok(());
    }
    let appeared = new_files.iter().filter(|new| !old_by_path.contains_key(new.file.path.as_str()));
    let lost_rows = old_files.iter().filter(|old| {
        change.depends_on_unchanged_rows
            && new_by_path.get(old.file.path.as_str()).is_none_or(|new| delete_keys(new) != delete_keys(old))
    });
    // A RESTORE that VACUUM has hidden shows only in the deletes that it took back.
    let is_history_cut = !current.descends_from(planned);
    let came_back = old_files.iter().filter(|old| {
        is_history_cut
            && new_by_path.get(old.file.path.as_str()).is_some_and(|new| !delete_keys(old).is_subset(&delete_keys(new)))
    });
    match appeared.chain(lost_rows).chain(came_back).find(|file| was_read(file)) {
        Some(file) => CommitConflict::because(format!(
            "another writer changed rows in {} that the statement may match",
            file.file.path
        )),
        None => Ok(()),
    }
}

fn by_path(files: &[LiveFile]) -> HashMap<&str, &LiveFile> {
    files.iter().map(|file| (file.file.path.as_str(), file)).collect()
}

fn delete_keys(file: &LiveFile) -> HashSet<FileKey> {
    file.deletes.iter().map(|delete| delete.file.key()).collect()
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
