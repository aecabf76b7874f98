//! Collecting the rows that a statement changes, by file.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{Int8Type, Int64Type};
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::TryStreamExt;
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::statement::{Action, RowLevel};
use crate::iceberg::FileId;
use crate::runtime::{BucketWriter, Buckets, Parked, Parking, Share, buckets, in_parallel, require, reserve};

/// The input starts with a row's file id, its position, and its [`Action`].
pub(crate) const CHANGE_COLUMNS: usize = 3;
pub(super) const POSITION_COLUMN: usize = 1;
/// The new values of this many neighbouring positions are loaded together.
pub(super) const WINDOW_ROWS: u64 = 1 << 16;
const ROWS_PER_MEASUREMENT: usize = 1 << 20;

/// What happens to the rows of one file.
#[derive(Default)]
pub(super) struct FileMarks {
    pub(super) deleted: RoaringTreemap,
    pub(super) updated: RoaringTreemap,
    /// The input's rows for `updated`, by window.
    pub(super) patches: Buckets<u64>,
}

pub(super) struct Marks {
    by_file: HashMap<FileId, FileMarks>,
    pub(super) inserts: Vec<Parked>,
    pub(super) inserted: u64,
    pub(super) updated: u64,
    pub(super) deleted: u64,
    memory: MemoryReservation,
    rows_unmeasured: usize,
}

impl Marks {
    pub(super) async fn collect(
        statement: &RowLevel,
        input: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Self> {
        let partitions = input.properties().partitioning.partition_count();
        let allows_repeats = statement.rows.allows_repeats;
        let collect = |partition| {
            let (batches, mut changes) = (input.execute(partition, Arc::clone(context)), Self::new(context));
            let mut patches = BucketWriter::new(context, 2 * partitions, SpillMetrics::new(metrics, partition));
            let mut parking = Parking::new(
                context,
                Share::Waiting.bytes(context, 2 * partitions),
                SpillMetrics::new(metrics, partition),
            );
            async move {
                let mut batches = batches?;
                while let Some(batch) = batches.try_next().await? {
                    changes.mark(&batch, allows_repeats)?;
                    if let Some(updates) = rows_with(&batch, Action::Update)? {
                        let [files, positions] = [0, POSITION_COLUMN]
                            .map(|at| updates.column(at).as_primitive::<Int64Type>().values().clone());
                        let windows = files
                            .iter()
                            .zip(&positions)
                            .map(|(file, position)| (*file as FileId, *position as u64 / WINDOW_ROWS));
                        patches.push(updates, windows)?;
                    }
                    if let Some(inserts) = rows_with(&batch, Action::Insert)? {
                        changes.inserted += inserts.num_rows() as u64;
                        changes.inserts.push(parking.park(&inserts)?);
                    }
                }
                Ok((changes, patches.finish()?))
            }
        };
        let (parts, patches): (Vec<_>, Vec<_>) =
            in_parallel((0..partitions).map(collect).collect_vec()).await?.into_iter().unzip();

        let mut all = Self::new(context);
        for part in parts {
            all.inserted += part.inserted;
            all.inserts.extend(part.inserts);
            for (file, FileMarks { deleted, updated, .. }) in part.by_file {
                let known = all.by_file.entry(file).or_default();
                known.add(Action::Delete, deleted, allows_repeats)?;
                known.add(Action::Update, updated, allows_repeats)?;
            }
        }
        for ((file, window), pieces) in buckets::merge(patches) {
            all.by_file.entry(file).or_default().patches.insert(window, pieces);
        }
        all.updated = all.by_file.values().map(|marks| marks.updated.len()).sum();
        all.deleted = all.by_file.values().map(|marks| marks.deleted.len()).sum();
        all.inserts.reverse();
        require(&all.memory, all.bitmap_bytes())?;
        Ok(all)
    }

    fn new(context: &TaskContext) -> Self {
        Self {
            by_file: HashMap::new(),
            inserts: vec![],
            inserted: 0,
            updated: 0,
            deleted: 0,
            memory: reserve(context, "the positions of changed rows"),
            rows_unmeasured: 0,
        }
    }

    pub(super) fn file_ids(&self) -> Vec<FileId> {
        self.by_file.keys().copied().sorted().collect()
    }

    pub(super) fn take(&mut self, file: FileId) -> FileMarks {
        self.by_file.remove(&file).unwrap_or_default()
    }

    fn mark(&mut self, batch: &RecordBatch, allows_repeats: bool) -> Result<()> {
        let [files, positions] = [0, POSITION_COLUMN].map(|at| batch.column(at).as_primitive::<Int64Type>().values());
        let actions = batch.column(2).as_primitive::<Int8Type>().values();
        let mut start = 0;
        for (count, (file, action)) in files.iter().zip(actions).dedup_with_count() {
            let run = &positions[start..start + count];
            start += count;
            let Some(action) = [Action::Delete, Action::Update].into_iter().find(|known| *known as i8 == *action)
            else {
                continue;
            };
            let changes = self.by_file.entry(*file as FileId).or_default();
            if count > 64 && run.iter().zip(run[0]..).all(|(position, next)| *position == next) {
                let mut range = RoaringTreemap::new();
                range.insert_range(run[0] as u64..=run[count - 1] as u64);
                changes.add(action, range, allows_repeats)?;
            } else {
                run.iter().try_for_each(|position| changes.add_one(action, *position as u64, allows_repeats))?;
            }
        }
        self.rows_unmeasured += batch.num_rows();
        if self.rows_unmeasured >= ROWS_PER_MEASUREMENT {
            self.rows_unmeasured = 0;
            require(&self.memory, self.bitmap_bytes())?;
        }
        Ok(())
    }

    fn bitmap_bytes(&self) -> usize {
        self.by_file.values().map(|changes| changes.deleted.serialized_size() + changes.updated.serialized_size()).sum()
    }
}

impl FileMarks {
    fn sets(&mut self, action: Action) -> (&mut RoaringTreemap, &RoaringTreemap) {
        if action == Action::Delete { (&mut self.deleted, &self.updated) } else { (&mut self.updated, &self.deleted) }
    }

    fn add(&mut self, action: Action, positions: RoaringTreemap, allows_repeats: bool) -> Result<()> {
        let (own, other) = self.sets(action);
        let is_new = own.is_disjoint(&positions) && other.is_disjoint(&positions);
        *own |= positions;
        check_once(is_new || allows_repeats)
    }

    fn add_one(&mut self, action: Action, position: u64, allows_repeats: bool) -> Result<()> {
        let (own, other) = self.sets(action);
        check_once((own.insert(position) && !other.contains(position)) || allows_repeats)
    }
}

fn check_once(is_once: bool) -> Result<()> {
    match is_once {
        true => Ok(()),
        false => exec_err!(
            "more than one source row matches the same row of the target table; make the source unique on the join's keys"
        ),
    }
}

fn rows_with(batch: &RecordBatch, action: Action) -> Result<Option<RecordBatch>> {
    let matches = BooleanArray::from_unary(batch.column(2).as_primitive::<Int8Type>(), |own| own == action as i8);
    Ok(matches.has_true().then(|| filter_record_batch(batch, &matches)).transpose()?)
}
