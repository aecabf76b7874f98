//! Dividing a join by its keys into joins that each fit in memory.
//!
//! The left side, of which the hash table is built, is read first. If it does not fit, its rows go into buckets by the
//! hash of their keys. Neighbouring buckets make up a round, and the right side is then divided into the same rounds.
//! Equal keys meet in one round, so each kind of join gives the same rows as it would at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::few_keys::narrowed_right;
use super::key_ranges::KeyRanges;
use crate::runtime::{Batches, BucketWriter, Buckets, Parked, buckets, in_parallel, plan_of, report_metric, reserve};
use datafusion::arrow::array::ArrayRef;
use parking_lot::Mutex;

const BUCKETS: usize = 256;
/// What a row takes in the hash table.
pub(super) const BYTES_PER_ROW: usize = 40;
/// Another than that of DataFusion's partitions and hash tables, which would otherwise be uneven.
const HASH: RandomState = RandomState::with_seed(0x5e7a_c0de);

type Plan = Arc<dyn ExecutionPlan>;

pub(super) struct Join {
    pub(super) whole: HashJoinExec,
    /// For the hash tables at one time. Without a number, it does not spill.
    pub(super) most_bytes: Option<usize>,
    pub(super) ranges: Mutex<KeyRanges>,
    pub(super) context: Arc<TaskContext>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

/// One partition of the left side.
struct Left {
    held: Vec<RecordBatch>,
    memory: MemoryReservation,
    buckets: Option<BucketWriter<u8>>,
    /// What each bucket's rows would take in a hash table, beside their values.
    overhead: [usize; BUCKETS],
}

impl Join {
    /// Gives the rows of each partition.
    pub(super) async fn start(self: Arc<Self>) -> Result<Vec<Batches>> {
        let (partitions, bytes) = (0..partition_count(self.whole.left()), Arc::<AtomicUsize>::default());
        let reads = partitions.map(|partition| Arc::clone(&self).read_left(partition, Arc::clone(&bytes)));
        let parts = in_parallel(reads.collect_vec()).await?;
        if parts.iter().all(|part| part.buckets.is_none()) { self.at_once(parts) } else { self.in_rounds(parts).await }
    }

    async fn read_left(self: Arc<Self>, partition: usize, bytes: Arc<AtomicUsize>) -> Result<Left> {
        let mut batches = self.whole.left().execute(partition, Arc::clone(&self.context))?;
        let memory = reserve(&self.context, "the rows of a join");
        let (mut left, mut counter) =
            (Left { held: vec![], memory, buckets: None, overhead: [0; BUCKETS] }, RecordBatchMemoryCounter::default());
        while let Some(batch) = batches.try_next().await? {
            let mut has_room = |most_bytes| {
                let size = counter.count_batch(&batch) + BYTES_PER_ROW * batch.num_rows();
                bytes.fetch_add(size, Ordering::Relaxed) + size <= most_bytes && left.memory.try_grow(size).is_ok()
            };
            let fits = left.buckets.is_none() && self.most_bytes.is_none_or(&mut has_room);
            left.held.push(batch);
            if !fits {
                self.put_in_buckets(&mut left, partition)?;
            }
        }
        Ok(left)
    }

    fn put_in_buckets(&self, left: &mut Left, partition: usize) -> Result<()> {
        let writer = left.buckets.get_or_insert_with(|| self.bucket_writer(self.whole.left(), partition));
        left.memory.free();
        for batch in std::mem::take(&mut left.held) {
            let keys = keys_of(&batch, self.whole.on().iter().map(|(key, _)| key))?;
            self.ranges.lock().observe(&keys)?;
            let buckets = buckets_of(&keys)?;
            buckets.iter().for_each(|bucket| left.overhead[usize::from(*bucket)] += BYTES_PER_ROW);
            writer.push(batch, buckets)?;
        }
        Ok(())
    }

    fn bucket_writer(&self, side: &Plan, partition: usize) -> BucketWriter<u8> {
        BucketWriter::new(&self.context, partition_count(side), SpillMetrics::new(&self.metrics, partition)).on_disk()
    }

    fn at_once(&self, parts: Vec<Left>) -> Result<Vec<Batches>> {
        let right = narrowed_right(&self.whole, &parts.iter().flat_map(|part| &part.held).collect_vec())?;
        // The join reserves the rows anew as it takes them.
        let streams = parts.into_iter().map(|part| stream::iter(part.held).map(Ok).boxed());
        let sides = vec![plan_of(self.whole.left().schema(), streams.collect())?, right];
        let join = self.whole.builder().with_new_children(sides)?.build_exec()?;
        (0..partition_count(&join))
            .map(|partition| Ok(join.execute(partition, Arc::clone(&self.context))?.boxed()))
            .collect()
    }

    async fn in_rounds(self: Arc<Self>, parts: Vec<Left>) -> Result<Vec<Batches>> {
        let (outputs, mut lefts, mut round_of) = (partition_count(self.whole.right()), vec![], vec![]);
        for (partition, mut part) in parts.into_iter().enumerate() {
            self.put_in_buckets(&mut part, partition)?;
            let buckets = part.buckets.map(BucketWriter::finish).transpose()?.unwrap_or_default();
            let (rounds, numbers) =
                into_rounds(buckets, &part.overhead, self.most_bytes.unwrap_or(usize::MAX) / outputs);
            lefts.push(rounds);
            round_of.push(numbers);
        }
        self.ranges.lock().tell(&self.whole)?;
        // Each partition of a partitioned join has a left side of its own. Those of a broadcast join share one.
        let is_partitioned = *self.whole.partition_mode() == PartitionMode::Partitioned;
        let left_of = |partition: usize| if is_partitioned { partition } else { 0 };
        let reads = (0..outputs).map(|partition| Arc::clone(&self).read_right(partition, round_of[left_of(partition)]));
        let by_left =
            in_parallel(reads.collect_vec()).await?.into_iter().enumerate().into_group_map_by(|(at, _)| left_of(*at));
        let mut rights: BTreeMap<_, _> = by_left
            .into_iter()
            .map(|(left, parts)| (left, buckets::merge(parts.into_iter().map(|(_, part)| part))))
            .collect();

        let mut all: Vec<Vec<Plan>> = vec![vec![]; outputs];
        for (partition, rounds) in lefts.into_iter().enumerate() {
            let mut right = rights.remove(&partition).unwrap_or_default();
            for (round, left) in rounds.into_iter().enumerate() {
                let join = self.round(left, right.remove(&(round as u8)).unwrap_or_default())?;
                all[if is_partitioned { partition } else { round % outputs }].push(join);
            }
        }
        report_metric(&self.metrics, "rounds", all.iter().map(Vec::len).sum());
        let in_turn = |joins: Vec<Plan>| {
            let context = Arc::clone(&self.context);
            stream::iter(joins).map(move |join| join.execute(0, Arc::clone(&context))).try_flatten().boxed()
        };
        Ok(all.into_iter().map(in_turn).collect())
    }

    async fn read_right(self: Arc<Self>, partition: usize, round_of: [u8; BUCKETS]) -> Result<Buckets<u8>> {
        let mut batches = self.whole.right().execute(partition, Arc::clone(&self.context))?;
        let mut writer = self.bucket_writer(self.whole.right(), partition);
        while let Some(batch) = batches.try_next().await? {
            let buckets = buckets_of(&keys_of(&batch, self.whole.on().iter().map(|(_, key)| key))?)?;
            writer.push(batch, buckets.into_iter().map(|bucket| round_of[usize::from(bucket)]))?;
        }
        writer.finish()
    }

    fn round(&self, left: Vec<Parked>, right: Vec<Parked>) -> Result<Plan> {
        let side = |pieces: Vec<Parked>, of: &Plan| {
            let batches = stream::iter(pieces).then(|piece| async move { piece.load_in_turn().await });
            plan_of(of.schema(), vec![batches.boxed()])
        };
        let sides = vec![side(left, self.whole.left())?, side(right, self.whole.right())?];
        let join = self.whole.builder().reset_state().with_partition_mode(PartitionMode::CollectLeft);
        join.with_new_children(sides)?.build_exec()
    }
}

fn partition_count(plan: &Plan) -> usize {
    plan.properties().partitioning.partition_count()
}

fn keys_of<'a>(batch: &RecordBatch, keys: impl Iterator<Item = &'a Arc<dyn PhysicalExpr>>) -> Result<Vec<ArrayRef>> {
    keys.map(|key| key.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

fn buckets_of(keys: &[ArrayRef]) -> Result<Vec<u8>> {
    let mut hashes = vec![0; keys[0].len()];
    create_hashes(keys, &HASH, &mut hashes)?;
    Ok(hashes.into_iter().map(|hash| hash.to_be_bytes()[0]).collect())
}

/// The rows of each round, and the round of each bucket. A bucket that is too large by itself is tried all the same.
fn into_rounds(
    mut buckets: Buckets<u8>,
    overhead: &[usize; BUCKETS],
    most_bytes: usize,
) -> (Vec<Vec<Parked>>, [u8; BUCKETS]) {
    let (mut rounds, mut open, mut bytes) = (vec![], vec![], 0);
    let round_of = std::array::from_fn(|bucket| {
        let pieces = buckets.remove(&(bucket as u8)).unwrap_or_default();
        let size = pieces.iter().map(Parked::size).sum::<usize>() + overhead[bucket];
        if bytes > 0 && size > 0 && bytes + size > most_bytes {
            rounds.push(std::mem::take(&mut open));
            bytes = 0;
        }
        open.extend(pieces);
        bytes += size;
        rounds.len() as u8
    });
    rounds.push(open);
    (rounds, round_of)
}
