//! The manifests of a new snapshot: added, rewritten without some files, and merged.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use uuid::Uuid;

use super::data_file::{Content, DataFile, FileKey, ManifestEntry, Status};
use super::datum::Datum;
use super::manifest::{writable_partition_types, write_manifest};
use super::manifest_list::ManifestFile;
use super::version::TableVersion;
use crate::storage::{CONCURRENT_REQUESTS, NewFiles, Object};

const ENTRIES_PER_MANIFEST: usize = 10_000;
/// A manifest that grew with each change would make each change slower.
const MOST_JOINED_ENTRIES: usize = 1000;
const MOST_UNSENT_BYTES: usize = 16 << 20;

pub(super) struct ManifestWriter<'a> {
    pub(super) base: &'a TableVersion,
    pub(super) new_files: &'a NewFiles,
    pub(super) name: Uuid,
    pub(super) snapshot_id: i64,
    pub(super) sequence_number: i64,
    pub(super) written: Vec<ManifestFile>,
    /// New entries, by whether they are deletes and by spec. They join a manifest that is written anyway, if they can.
    pub(super) added: BTreeMap<(bool, i32), Vec<ManifestEntry>>,
    /// The files that are not stored yet, so that they can be stored side by side.
    pub(super) unsent: Vec<(Object, Bytes)>,
}

impl ManifestWriter<'_> {
    /// Rewrites the manifests that list a removed file. Returns the others, and the removed files.
    /// The table must have read those manifests. With `forgets`, no entry says that a file was removed, now or earlier.
    pub(super) async fn remove(
        &mut self,
        keys: &HashSet<FileKey>,
        forgets: bool,
    ) -> Result<(Vec<ManifestFile>, Vec<Arc<DataFile>>)> {
        let (mut kept, mut removed) = (vec![], vec![]);
        for (index, manifest) in self.base.manifests().await?.iter().enumerate() {
            if !manifest.may_have_live_files() {
                continue;
            }
            let may_stay = manifest.has_counts() && !(forgets && manifest.has_removed_files());
            if (keys.is_empty() || !self.base.has_read(index)) && may_stay {
                kept.push(manifest.clone());
                continue;
            }
            let entries = self.base.entries(index).await?;
            if may_stay && !entries.iter().any(|entry| keys.contains(&entry.file.key())) {
                kept.push(manifest.clone());
                continue;
            }
            let mut entries = Vec::clone(&entries);
            for entry in &mut entries {
                entry.status = Status::Existing;
                if keys.contains(&entry.file.key()) {
                    (entry.status, entry.snapshot_id) = (Status::Deleted, self.snapshot_id);
                    removed.push(Arc::clone(&entry.file));
                    // Bounds are values of rows, and those may be meant to be erased.
                    if entry.file.content != Content::PositionDeletes {
                        Arc::make_mut(&mut entry.file).metrics.clear();
                    }
                }
            }
            entries.retain(|entry| !forgets || entry.status != Status::Deleted);
            if let Some(added) = self.added.get_mut(&(manifest.holds_deletes, manifest.spec_id))
                && entries.len() + added.len() <= MOST_JOINED_ENTRIES
            {
                entries.splice(..0, std::mem::take(added));
            }
            self.write(&entries).await?;
        }
        let found: HashSet<_> = removed.iter().map(|file| file.key()).collect();
        match keys.difference(&found).next() {
            Some((path, _)) => exec_err!("{path} is no longer part of the table"),
            None => Ok((kept, removed)),
        }
    }

    /// Writes the new entries that have not joined another manifest. Theirs come first.
    pub(super) async fn write_added(&mut self) -> Result<()> {
        let before = self.written.len();
        for entries in std::mem::take(&mut self.added).into_values() {
            for entries in entries.chunks(ENTRIES_PER_MANIFEST) {
                self.write(entries).await?;
            }
        }
        self.written.rotate_left(before);
        Ok(())
    }

    /// Where small manifests of one kind have piled up, merges the newest into one. So that no commit
    /// is slow, it merges no more than that. Returns the others.
    pub(super) async fn merge_small(&mut self, mut manifests: Vec<ManifestFile>) -> Result<Vec<ManifestFile>> {
        let (Some(least_count), full_size) = self.base.metadata.manifest_merging()? else { return Ok(manifests) };
        let entry_count = |manifest: &ManifestFile| manifest.file_counts[..2].iter().flatten().sum::<u64>() as usize;
        let small =
            manifests.iter().filter(|own| own.length < full_size / 2 && entry_count(own) < ENTRIES_PER_MANIFEST / 2);
        let groups = small.cloned().into_group_map_by(|manifest| (manifest.holds_deletes, manifest.spec_id));
        for mut group in groups.into_values().filter(|group| group.len() >= least_count) {
            let (mut count, mut size) = (0, 0);
            group.retain(|manifest| {
                (count, size) = (count + entry_count(manifest), size + manifest.length);
                count <= ENTRIES_PER_MANIFEST && size <= full_size
            });
            let entries = self.take_entries(&mut manifests, group).await?;
            self.write(&entries).await?;
        }
        Ok(manifests)
    }

    /// Writes a spec's manifests anew, full and in the order of their partitions. Returns the others.
    pub(super) async fn rewrite(
        &mut self,
        mut manifests: Vec<ManifestFile>,
        spec_id: i32,
        summary: &mut BTreeMap<String, String>,
    ) -> Result<Vec<ManifestFile>> {
        let (count_before, written_before) = (manifests.len(), self.written.len());
        for (group, count) in self.base.worth_rewriting(&manifests, spec_id)? {
            let mut entries = self.take_entries(&mut manifests, group).await?;
            entries.sort_by(|a, b| partition_order(&a.file, &b.file));
            for entries in entries.chunks(entries.len().div_ceil(count).clamp(1, ENTRIES_PER_MANIFEST)) {
                self.write(entries).await?;
            }
        }
        let counts = [
            ("manifests-replaced", count_before - manifests.len()),
            ("manifests-created", self.written.len() - written_before),
            ("manifests-kept", manifests.len()),
        ];
        summary.extend(counts.map(|(key, count)| (key.into(), count.to_string())));
        Ok(manifests)
    }

    /// Takes `group` out of `manifests`, and gives its entries for a new one.
    async fn take_entries(
        &self,
        manifests: &mut Vec<ManifestFile>,
        group: Vec<ManifestFile>,
    ) -> Result<Vec<ManifestEntry>> {
        let taken: HashSet<_> = group.iter().map(|manifest| manifest.path.clone()).collect();
        manifests.retain(|manifest| !taken.contains(&manifest.path));
        let reads = stream::iter(group).map(|manifest| self.base.entries_of(manifest));
        let mut entries = reads.buffered(CONCURRENT_REQUESTS).map_ok(Arc::unwrap_or_clone).try_concat().await?;
        entries.iter_mut().for_each(|entry| entry.status = Status::Existing);
        Ok(entries)
    }

    pub(super) async fn queue(&mut self, location: &str, bytes: Bytes) -> Result<()> {
        if self.unsent.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() >= MOST_UNSENT_BYTES {
            self.send().await?;
        }
        self.unsent.push((self.new_files.add(self.base.object(location)?), bytes));
        Ok(())
    }

    /// Lets every write end, also after a failure, so that none outlasts the clean-up.
    pub(super) async fn send(&mut self) -> Result<()> {
        let writes =
            std::mem::take(&mut self.unsent).into_iter().map(|(file, bytes)| async move { file.put(bytes).await });
        stream::iter(writes.collect_vec())
            .buffer_unordered(CONCURRENT_REQUESTS)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect()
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
        self.queue(&manifest.path, bytes.into()).await?;
        self.written.push(manifest);
        Ok(())
    }
}

impl TableVersion {
    /// A spec's manifests of data and of deletes, each with how many would hold their entries, unless one does so already.
    pub(crate) fn worth_rewriting(
        &self,
        manifests: &[ManifestFile],
        spec_id: i32,
    ) -> Result<Vec<(Vec<ManifestFile>, usize)>> {
        let (_, full_size) = self.metadata.manifest_merging()?;
        let own = manifests.iter().filter(|own| own.spec_id == spec_id && own.may_have_live_files());
        let groups = own.cloned().into_group_map_by(|own| own.holds_deletes).into_values().map(|group| {
            let count = group.iter().map(|own| own.length).sum::<u64>().div_ceil(full_size).max(1);
            (group, count as usize)
        });
        Ok(groups.filter(|(group, count)| group.len() > 1 || *count > 1).collect())
    }
}

fn partition_order(a: &DataFile, b: &DataFile) -> Ordering {
    let compare = |pair: (&Option<Datum>, &Option<Datum>)| match pair {
        (Some(a), Some(b)) => a.total_cmp(b),
        (a, b) => a.is_some().cmp(&b.is_some()),
    };
    a.partition.iter().zip(&b.partition).map(compare).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
