//! Rows grouped by a key, in bounded memory.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::{concat, take};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use hashbrown::HashMap;
use itertools::Itertools;

use super::memory::{Share, require, reserve};
use super::spill::{Parked, Parking};

/// Rows gather until each bucket would get a piece of this many rows, or of this size, on average.
/// Small pieces cost far more for each row to spill and to load.
const ROWS_PER_PIECE: usize = 2048;
const BYTES_PER_PIECE: usize = 256 << 10;
/// With few buckets they gather this much all the same, and with many no more than that.
const PENDING_BYTES: RangeInclusive<usize> = 32 << 20..=256 << 20;

/// Each bucket's rows, in the order in which they came.
pub(crate) type Buckets<K> = BTreeMap<K, Vec<Parked>>;

pub(crate) fn merge<K: Ord>(parts: impl IntoIterator<Item = Buckets<K>>) -> Buckets<K> {
    let mut all = Buckets::<K>::new();
    parts.into_iter().flatten().for_each(|(key, pieces)| all.entry(key).or_default().extend(pieces));
    all
}

/// Loads a bucket, and sizes `reservation` for it.
pub(crate) fn load(pieces: &[Parked], reservation: &MemoryReservation) -> Result<Vec<RecordBatch>> {
    require(reservation, pieces.iter().map(Parked::load_size).sum())?;
    pieces.iter().map(Parked::load).collect()
}

pub(crate) struct BucketWriter<K> {
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    /// Each bucket's rows, numbered through all of `pending`.
    members: HashMap<K, Vec<u32>>,
    reservation: MemoryReservation,
    most_pending_bytes: usize,
    parking: Parking,
    buckets: Buckets<K>,
}

impl<K: Copy + Ord + Hash> BucketWriter<K> {
    /// One of `writers` that run at once.
    pub(crate) fn new(context: &Arc<TaskContext>, writers: usize, metrics: SpillMetrics) -> Self {
        Self {
            pending: vec![],
            pending_rows: 0,
            members: HashMap::new(),
            reservation: reserve(context, "routing rows"),
            most_pending_bytes: (Share::Routing.bytes(context, writers) / 2).min(*PENDING_BYTES.end()),
            parking: Parking::new(context, Share::Waiting.bytes(context, writers), metrics),
            buckets: Buckets::new(),
        }
    }

    /// It leaves the share of waiting rows to a later stage.
    pub(crate) fn on_disk(self) -> Self {
        Self { parking: self.parking.on_disk(), ..self }
    }

    pub(crate) fn push(&mut self, batch: RecordBatch, keys: impl IntoIterator<Item = K>) -> Result<()> {
        for (key, row) in keys.into_iter().zip(self.pending_rows as u32..) {
            self.members.entry(key).or_default().push(row);
        }
        let has_room = self.reservation.try_grow(get_record_batch_memory_size(&batch) + 4 * batch.num_rows()).is_ok();
        self.pending_rows += batch.num_rows();
        self.pending.push(batch);
        let enough_bytes = (BYTES_PER_PIECE * self.members.len()).max(*PENDING_BYTES.start());
        if !has_room
            || self.reservation.size() >= enough_bytes.min(self.most_pending_bytes)
            || self.pending_rows >= ROWS_PER_PIECE * self.members.len()
        {
            self.flush()?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Buckets<K>> {
        self.flush()?;
        Ok(self.buckets)
    }

    fn flush(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let (keys, rows): (Vec<_>, Vec<UInt32Array>) =
            self.members.drain().map(|(key, rows)| (key, rows.into())).unzip();
        for (key, piece) in keys.into_iter().zip(gather(pending, &rows)?) {
            self.buckets.entry(key).or_default().push(self.parking.park(&piece)?);
        }
        self.pending_rows = 0;
        self.reservation.free();
        Ok(())
    }
}

/// A batch for each selection of rows, which are numbered through all of `batches`.
///
/// It takes one column at a time, which the processor's caches can hold.
pub(crate) fn gather(batches: Vec<RecordBatch>, selections: &[UInt32Array]) -> Result<Vec<RecordBatch>> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(vec![]) };
    let mut sources = batches.into_iter().map(|batch| batch.into_parts().1.into_iter()).collect_vec();
    let mut gathered = vec![vec![]; selections.len()];
    for _ in schema.fields() {
        let parts = sources.iter_mut().filter_map(Iterator::next).collect_vec();
        let whole = concat(&parts.iter().map(AsRef::as_ref).collect_vec())?;
        drop(parts);
        for (columns, rows) in gathered.iter_mut().zip(selections) {
            columns.push(take(&whole, rows, None)?);
        }
    }
    let batch = |(columns, rows): (_, &UInt32Array)| {
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
    };
    gathered.into_iter().zip(selections).map(batch).collect()
}
