//! The files and snapshots that hold the rows to erase, or an earlier version of one.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int8Type;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::iceberg::{
    Content, DataFile, FieldId, FileDifference, FileKey, LiveFile, Predicate, Pruner, Snapshot, TableVersion,
};
use crate::scan::{ChangeType, MarkedRows, changed_rows};

/// What is known of the rows to erase.
pub(super) struct Search<'a> {
    pub(super) table: &'a Arc<TableVersion>,
    pub(super) matches: Arc<MarkedRows>,
    /// The condition, as far as bounds can tell.
    pub(super) predicate: Predicate,
    /// The fields that it reads.
    pub(super) columns: &'a [FieldId],
    pub(super) context: &'a Arc<TaskContext>,
}

#[derive(Default)]
pub(super) struct Holders {
    /// The paths of the data files with a row that matches, or that an update has made one.
    data: HashSet<String>,
    /// Those that may hold a version which the search cannot find: in a dropped column, or from before the history starts.
    doubtful: HashSet<String>,
    /// The delete files that hold keys, or are shared with one of `data`.
    pub(super) deletes: HashSet<FileKey>,
    pub(super) snapshots: HashSet<i64>,
    /// These expire too, unless a branch or tag names them.
    pub(super) doubtful_snapshots: HashSet<i64>,
}

/// On whether a file or snapshot has a value of the rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Clear,
    Doubtful,
    Holds,
}

impl Holders {
    pub(super) fn must_rewrite(&self, live: &LiveFile) -> bool {
        self.data.contains(&live.file.path)
            || self.doubtful.contains(&live.file.path)
            || live.deletes.iter().any(|delete| self.deletes.contains(&delete.file.key()))
    }
}

impl Search<'_> {
    pub(super) async fn holders(&self) -> Result<Holders> {
        let mut holders = Holders { data: self.matches.keys().cloned().collect(), ..Holders::default() };
        let newest_first =
            self.table.metadata.snapshots.iter().map(Arc::as_ref).sorted_by_key(|own| Reverse(age(own))).collect_vec();
        let (mut earlier, mut stored) = (HashSet::new(), HashSet::new());
        for snapshot in newest_first.iter().filter(|_| !self.matches.is_empty()).collect_vec() {
            self.trace_back(snapshot, &mut earlier, &mut holders).await?;
        }
        for snapshot in &newest_first {
            self.find_deletes(snapshot, &mut holders, &mut stored).await?;
        }
        let (mut verdicts, namesakes) = (HashMap::new(), self.dropped_namesakes());
        for snapshot in &newest_first {
            let (id, past) = (snapshot.snapshot_id, self.table.at(Some(snapshot.snapshot_id)));
            let manifests = past.entries_where(|_| true).await?;
            let files =
                manifests.iter().flat_map(|(_, entries)| entries.iter()).map(|entry| &*entry.file).collect_vec();
            let is_unsearched = |file: &&&DataFile| file.metrics.iter().any(|(id, _)| namesakes.contains(id));
            holders.doubtful.extend(files.iter().filter(is_unsearched).map(|file| file.path.clone()));
            let verdict_on = |file: &&DataFile| match () {
                () if holders.data.contains(&file.path) || holders.deletes.contains(&file.key()) => Verdict::Holds,
                () if holders.doubtful.contains(&file.path) => Verdict::Doubtful,
                () => Verdict::Clear,
            };
            let mut verdict = files.iter().map(verdict_on).max().unwrap_or(Verdict::Clear);
            for manifest in past.manifests().await?.iter().filter(|manifest| manifest.has_removed_files()).collect_vec()
            {
                if verdict == Verdict::Holds {
                    break;
                }
                if !verdicts.contains_key(&manifest.path) {
                    let removed = past.removed_entries_of(manifest.clone()).await?;
                    let worst =
                        removed.iter().map(|entry| self.verdict_on_removed(&entry.file, &holders, &stored)).max();
                    verdicts.insert(manifest.path.clone(), worst.unwrap_or(Verdict::Clear));
                }
                verdict = verdict.max(verdicts[&manifest.path]);
            }
            holders.snapshots.extend((verdict == Verdict::Holds).then_some(id));
            holders.doubtful_snapshots.extend((verdict == Verdict::Doubtful).then_some(id));
        }
        Ok(holders)
    }

    /// The dropped columns that had the name of one in the condition, which cannot search them.
    fn dropped_namesakes(&self) -> HashSet<FieldId> {
        let (metadata, current) = (&self.table.metadata, self.table.metadata.schema());
        let names = self.columns.iter().filter_map(|id| current.path_of(*id)).map(|path| path.names).collect_vec();
        let namesakes = metadata.schemas.iter().cartesian_product(&names).filter_map(|(old, name)| old.find(name).ok());
        namesakes.map(|field| field.id).filter(|id| current.path_of(*id).is_none()).collect()
    }

    /// Finds the files from which a commit may have taken earlier versions. `earlier` are those that later commits have led to.
    async fn trace_back(
        &self,
        snapshot: &Snapshot,
        earlier: &mut HashSet<String>,
        holders: &mut Holders,
    ) -> Result<()> {
        let (metadata, id) = (&self.table.metadata, snapshot.snapshot_id);
        let mut predecessors =
            Vec::from_iter(snapshot.parent_snapshot_id.filter(|parent| metadata.snapshot_by_id(*parent).is_some()));
        if predecessors.is_empty() {
            let files = self.table.at(Some(id)).files(&Predicate::TRUE).await?;
            if files.iter().any(|live| holders.data.contains(&live.file.path)) {
                holders
                    .doubtful
                    .extend(files.iter().filter(|live| !live.deletes.is_empty()).map(|live| live.file.path.clone()));
            }
            // With the commits between them gone, any older snapshot that ends a line may have led to this one.
            let older = metadata.snapshots.iter().filter(|other| age(other) < age(snapshot)).collect_vec();
            let parents: HashSet<_> = older.iter().filter_map(|other| other.parent_snapshot_id).collect();
            predecessors.extend(older.iter().map(|other| other.snapshot_id).filter(|other| !parents.contains(other)));
        } else if snapshot.operation() == Some("append") {
            return Ok(());
        }
        for predecessor in predecessors {
            let differences = self.table.differences(Some(predecessor), Some(id)).await?;
            let sources =
                differences.iter().flat_map(|file| &file.old).map(|live| live.file.path.clone()).collect_vec();
            let added = differences
                .iter()
                .filter(|file| file.old.is_none())
                .flat_map(|file| &file.new)
                .map(|live| &live.file.path)
                .collect_vec();
            let is_compaction =
                snapshot.operation() == Some("replace") && snapshot.parent_snapshot_id == Some(predecessor);
            let may_have_made_match =
                !sources.is_empty() && !is_compaction && added.iter().any(|path| self.matches.contains_key(*path));
            if added.iter().any(|path| earlier.contains(*path))
                || (may_have_made_match && self.has_made_match(differences.clone()).await?)
            {
                holders.data.extend(sources.clone());
                earlier.extend(sources);
            }
        }
        Ok(())
    }

    /// Whether an update may have turned a row that did not match into one that does.
    async fn has_made_match(&self, differences: Vec<FileDifference>) -> Result<bool> {
        let mut batches = changed_rows(self.table, differences, &[], Some(Arc::clone(&self.matches)), self.context)?;
        // By the type of change, then by whether the row matches.
        let mut counts = [[0u64; 2]; 4];
        while let Some(batch) = batches.try_next().await? {
            for (matches, change) in
                batch.column(0).as_boolean().values().iter().zip(batch.column(1).as_primitive::<Int8Type>().values())
            {
                counts[*change as usize][usize::from(matches)] += 1;
            }
        }
        let matching = |change: ChangeType| counts[change as usize][1];
        // An overwrite gives every row a new id, so ids count only where a commit has shown that it keeps them.
        let knows_rows = counts[ChangeType::UpdatePostimage as usize] != [0, 0]
            || !self.table.metadata.schema().identifier_field_ids.is_empty();
        let has_deleted_others = counts[ChangeType::Delete as usize][0] > 0;
        Ok(matching(ChangeType::UpdatePostimage) > matching(ChangeType::UpdatePreimage)
            || (!knows_rows && has_deleted_others && matching(ChangeType::Insert) > matching(ChangeType::Delete)))
    }

    /// Also adds the paths of the snapshot's files to `stored`.
    async fn find_deletes(
        &self,
        snapshot: &Snapshot,
        holders: &mut Holders,
        stored: &mut HashSet<String>,
    ) -> Result<()> {
        let past = self.table.at(Some(snapshot.snapshot_id));
        for live in past.files(&Predicate::TRUE).await?.iter().filter(|live| holders.data.contains(&live.file.path)) {
            holders.deletes.extend(live.delete_keys());
        }
        let (manifests, pruner) = (past.entries_where(|_| true).await?, Pruner::new(&self.table.metadata));
        for file in manifests.iter().flat_map(|(_, entries)| entries.iter()).map(|entry| &entry.file) {
            if !stored.contains(&file.path) {
                stored.insert(file.path.clone());
            }
            // An equality delete may outlive the row whose key it holds.
            let is_about_rows =
                !self.matches.is_empty() || file.equality_ids.iter().flatten().any(|id| self.columns.contains(id));
            let holds_keys = file.content == Content::EqualityDeletes
                && is_about_rows
                && pruner.file(&self.predicate, file).may_be_true;
            if holds_keys || file.only_target().is_some_and(|path| holders.data.contains(path)) {
                holders.deletes.insert(file.key());
            }
        }
        Ok(())
    }

    /// Whether a manifest's entry for a removed file shows a value of the rows, in a bound or as its partition.
    fn verdict_on_removed(&self, file: &DataFile, holders: &Holders, stored: &HashSet<String>) -> Verdict {
        let metadata = &self.table.metadata;
        let has_bounds = |is_wanted: &dyn Fn(&FieldId) -> bool| {
            file.content != Content::PositionDeletes
                && file.metrics.iter().any(|(id, own)| is_wanted(id) && (own.lower.is_some() || own.upper.is_some()))
        };
        let has_values = has_bounds(&|_| true) || !file.partition.is_empty();
        if stored.contains(&file.path) {
            let is_holder = holders.data.contains(&file.path) || holders.deletes.contains(&file.key());
            return if is_holder && has_values { Verdict::Holds } else { Verdict::Clear };
        }
        // The file itself is gone, so only its entry can tell.
        let mut partition_fields = metadata.spec_by_id(file.spec_id).into_iter().flat_map(|spec| &spec.fields);
        let can_tell = has_bounds(&|id| self.columns.contains(id))
            || partition_fields.any(|field| self.columns.contains(&field.source_id));
        match has_values && Pruner::new(metadata).file(&self.predicate, file).may_be_true {
            false => Verdict::Clear,
            true if can_tell => Verdict::Holds,
            true => Verdict::Doubtful,
        }
    }
}

fn age(snapshot: &Snapshot) -> (Option<i64>, i64) {
    (snapshot.sequence_number, snapshot.timestamp_ms)
}
