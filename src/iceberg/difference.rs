//! The commits between two versions, and the files in which two snapshots differ.

use std::collections::{HashMap, HashSet};

use datafusion::common::{Result, plan_err};

use super::data_file::{DataFile, FileKey, Status};
use super::history::AsOf;
use super::manifest_list::ManifestFile;
use super::metadata::{Snapshot, TableMetadata};
use super::predicate::Predicate;
use super::version::{LiveFile, TableVersion};
use crate::runtime::ErrorKind;

/// A data file that was added, removed or given other deletes. At least one side has it.
#[derive(Clone, Debug)]
pub(crate) struct FileDifference {
    pub(crate) old: Option<LiveFile>,
    pub(crate) new: Option<LiveFile>,
}

impl LiveFile {
    pub(crate) fn delete_keys(&self) -> HashSet<FileKey> {
        self.deletes.iter().map(|delete| delete.file.key()).collect()
    }
}

impl TableVersion {
    /// The data files that a snapshot added. Its parent may have expired.
    pub(crate) async fn added_files(&self, snapshot: &Snapshot) -> Result<Vec<DataFile>> {
        let (id, past) = (snapshot.snapshot_id, self.at(Some(snapshot.snapshot_id)));
        let manifests =
            past.entries_where(|manifest| !manifest.holds_deletes && manifest.added_snapshot_id == id).await?;
        let entries = manifests.iter().flat_map(|(_, entries)| entries.iter());
        let added = entries.filter(|entry| entry.status == Status::Added && entry.snapshot_id == id);
        Ok(added.map(|entry| DataFile::clone(&entry.file)).collect())
    }

    /// From the snapshot `old` to `new`. `None` has no files.
    pub(crate) async fn differences(&self, old: Option<i64>, new: Option<i64>) -> Result<Vec<FileDifference>> {
        let (old, new) = (self.at(old), self.at(new));
        let (old_manifests, new_manifests) = (old.manifests().await?, new.manifests().await?);
        let old_paths: HashSet<_> = old_manifests.iter().map(|own| own.path.as_str()).collect();
        let shared: HashSet<_> =
            new_manifests.iter().map(|own| own.path.as_str()).filter(|path| old_paths.contains(path)).collect();
        let differs = |manifest: &ManifestFile| !shared.contains(manifest.path.as_str());
        // Other deletes may apply to the files of any manifest.
        let has_other_deletes = old_manifests.iter().chain(new_manifests).any(|own| own.holds_deletes && differs(own));
        let choose = |manifest: &ManifestFile| has_other_deletes || differs(manifest);

        // A table may list a file twice, and then has its rows twice.
        let mut old_files = HashMap::<_, Vec<_>>::new();
        for file in old.files_in(&Predicate::TRUE, &choose).await? {
            old_files.entry(file.file.path.clone()).or_default().push(file);
        }
        let mut differences = vec![];
        for file in new.files_in(&Predicate::TRUE, &choose).await? {
            let old = old_files.get_mut(&file.file.path).and_then(Vec::pop);
            if old.as_ref().is_none_or(|old| old.delete_keys() != file.delete_keys()) {
                differences.push(FileDifference { old, new: Some(file) });
            }
        }
        differences.extend(old_files.into_values().flatten().map(|old| FileDifference { old: Some(old), new: None }));
        Ok(differences)
    }
}

impl TableMetadata {
    /// The snapshots after `from`, up to and with `to`, oldest first. They default to the table's start and its head.
    pub(crate) fn commits_between(&self, from: Option<&AsOf>, to: Option<&AsOf>) -> Result<Vec<&Snapshot>> {
        let start = from.map(|version| self.snapshot_at(version)).transpose()?;
        let end = to.map_or(Ok(self.snapshot()), |version| self.snapshot_at(version).map(Some))?;
        let (start_id, end_id) = (start.map(|own| own.snapshot_id), end.map(|own| own.snapshot_id));
        let mut line: Vec<_> = self.ancestry(end_id).take_while(|own| Some(own.snapshot_id) != start_id).collect();
        line.reverse();
        let reached = line.first().map_or(end_id, |oldest| oldest.parent_snapshot_id);
        let age = |own: &Snapshot| (own.sequence_number, own.timestamp_ms);
        match (reached, start) {
            _ if reached == start_id => Ok(line),
            (Some(gone), _) if start.zip(line.first()).is_none_or(|(start, oldest)| age(start) < age(oldest)) => {
                ErrorKind::NotFound
                    .fail(format!("the changes are no longer known: snapshot {gone} lies on the way, and has expired"))
            }
            _ => plan_err!(
                "snapshot {} is not an ancestor of {}: it is newer or on another branch, or the table was restored or replaced since",
                start_id.unwrap_or_default(),
                end_id.map_or("the table as it is now".into(), |id| format!("snapshot {id}"))
            ),
        }
    }
}
