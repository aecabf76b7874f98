//! What ERASE keeps in a table's metadata, so that it can finish after a crash.

use std::collections::{BTreeSet, HashSet};

use datafusion::common::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::garbage::{Inventory, named_files, statistics_files};
use super::metadata::{Snapshot, TableMetadata};
use super::predicate::Predicate;
use super::properties::{ERASE_FENCE, UNSWEPT};
use super::version::{LiveFile, TableVersion};
use crate::storage::{Object, absolute_location};

/// The files that an ERASE has taken out of the table, and that may not all be deleted yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Unswept {
    /// With all that they lead to.
    manifest_lists: BTreeSet<String>,
    statistics: BTreeSet<String>,
    /// Whether earlier metadata files have values: those of cuts, or of partitions in Java's summaries.
    has_old_metadata: bool,
}

impl TableMetadata {
    pub(crate) fn unswept(&self) -> Result<Option<Unswept>> {
        self.json_property(UNSWEPT)
    }

    /// It changes when an ERASE deletes uncommitted files. No write that began before may commit after that.
    pub(crate) fn erase_fence(&self) -> Option<&str> {
        self.property(ERASE_FENCE)
    }

    /// With only these snapshots, and a note of the others' files.
    pub(crate) fn erased(&self, kept: &HashSet<i64>, fence: Option<&str>) -> Result<Self> {
        let (mut next, mut unswept) = (self.clone(), self.unswept()?.unwrap_or_default());
        next.retain_snapshots(&|snapshot| kept.contains(&snapshot.snapshot_id));
        for snapshot in self.snapshots.iter().filter(|snapshot| !kept.contains(&snapshot.snapshot_id)) {
            unswept.manifest_lists.extend(snapshot.manifest_list.clone());
            unswept.has_old_metadata |= snapshot.summary.keys().any(|key| key.starts_with("partitions."));
        }
        unswept.has_old_metadata |= self.has_had_values();
        next.forget_values();
        let staying: HashSet<_> = statistics_files(&next).collect();
        unswept.statistics.extend(statistics_files(self).filter(|location| !staying.contains(location)));
        next.properties.insert(UNSWEPT.into(), json!(unswept).to_string());
        next.properties.extend(fence.map(|fence| (ERASE_FENCE.into(), fence.into())));
        Ok(next)
    }

    /// Without the note, unless another ERASE has added to it.
    pub(crate) fn swept(&self, done: &Unswept) -> Result<Self> {
        let mut next = self.clone();
        if self.unswept()?.as_ref() == Some(done) {
            next.properties.remove(UNSWEPT);
        }
        Ok(next)
    }
}

impl TableVersion {
    /// The data files of every snapshot that may hold a row for which `predicate` is true, without their deletes.
    pub(crate) async fn stored_files(&self, predicate: &Predicate) -> Result<Vec<LiveFile>> {
        let (mut files, mut paths, mut manifests) = (vec![], HashSet::new(), HashSet::new());
        for snapshot in self.metadata.snapshots.iter().rev() {
            let past = self.at(Some(snapshot.snapshot_id));
            for live in past.files_in(predicate, &|manifest| !manifests.contains(&manifest.path)).await? {
                if paths.insert(live.file.path.clone()) {
                    files.push(LiveFile { id: files.len() as u64, deletes: vec![], ..live });
                }
            }
            manifests.extend(past.manifests().await?.iter().map(|manifest| manifest.path.clone()));
        }
        Ok(files)
    }

    /// Those of `orphans` and of the unswept files that no snapshot needs. Each list must be deleted before the next,
    /// which leads to it.
    pub(crate) async fn files_to_erase(&self, unswept: &Unswept, orphans: &[Object]) -> Result<[Vec<Object>; 3]> {
        let mut leaves = unswept.statistics.clone();
        let log = self.metadata.metadata_log.iter().filter(|_| unswept.has_old_metadata);
        leaves.extend(log.map(|entry| entry.metadata_file.clone()));
        let folders = [self.metadata.location.clone(), self.metadata.metadata_folder()];
        for folder in folders.iter().filter(|_| unswept.has_old_metadata) {
            let unlogged = Inventory::of_folder(self, folder).await?.superseded_metadata(self, i64::MAX).await?;
            leaves.extend(unlogged.iter().map(|file| file.object.location()));
        }
        leaves.extend(orphans.iter().map(Object::location));
        let mut manifests = BTreeSet::new();
        for list in &unswept.manifest_lists {
            let snapshot = Snapshot { manifest_list: Some(list.clone()), ..Snapshot::default() };
            for manifest in self.unless_gone(list, self.manifests_of(&snapshot).await).await? {
                let path = manifest.path.clone();
                if manifests.insert(path.clone()) {
                    let entries = self.unless_gone(&path, self.entries_of(manifest).await).await?;
                    leaves.extend(entries.iter().map(|entry| entry.file.path.clone()));
                }
            }
        }
        let object = |location: &String| self.object(&absolute_location(location)?);
        let needed = named_files(self, &self.metadata, self.metadata.snapshots.iter(), false).await?;
        let needed = needed.keys().map(|location| Ok(object(location)?.location())).collect::<Result<HashSet<_>>>()?;
        let unneeded = |locations: &BTreeSet<String>| {
            let mut objects = locations.iter().map(object).collect::<Result<Vec<_>>>()?;
            objects.retain(|object| !needed.contains(&object.location()));
            Result::<_>::Ok(objects)
        };
        Ok([unneeded(&leaves)?, unneeded(&manifests)?, unneeded(&unswept.manifest_lists)?])
    }

    /// Any other failure would leave files behind for good.
    async fn unless_gone<T: Default>(&self, location: &str, content: Result<T>) -> Result<T> {
        match content {
            Err(_) if self.object(location)?.is_gone().await => Ok(T::default()),
            content => content,
        }
    }
}
