//! What a write learns of its rows on the first pass, and the layout that follows from it.

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use itertools::Itertools;

use super::file_size::rows_per_file;
use super::keying::{KeySample, Keying};
use super::layout::{Layout, Sizes};
use super::row_sample::RowSample;
use super::spec::{FileCount, LayoutSpec};
use crate::runtime::{Share, data_size, require, reserve};

const KEY_SAMPLE_ROWS: usize = 500_000;
/// Beyond that, the sample grows to at least half so many keys for each file.
const KEYS_PER_FILE: usize = 1024;
const MOST_KEY_SAMPLE_BYTES: usize = 1 << 30;
/// So many keys place the cuts of a file, or of some ranges, to about 2%.
const KEYS_PER_PART: usize = 4096;
const RANGES_PER_PART: usize = 8;
const FEWEST_KEYS: usize = 100_000;
const ROW_SAMPLE_ROWS: usize = 150_000;
const MOST_SAMPLE_BYTES: usize = 64 << 20;
/// A range of this size is sorted and gathered within the processor's caches.
const MOST_RANGE_BYTES: usize = 16 << 20;
/// What a row takes in a range beside its columns and its key's columns.
const KEY_OVERHEAD: f64 = 32.0;

pub(crate) struct Samples {
    /// Many rows' keys, to place the cuts.
    pub(crate) keys: RowSample,
    /// Fewer whole rows, to see how they compress.
    pub(crate) rows: RowSample,
    pub(crate) input_rows: u64,
    pub(crate) input_bytes: u64,
    memory: MemoryReservation,
}

impl Samples {
    /// For one of an input's `parts`, of which `workers` share this memory pool.
    pub(crate) fn new(context: &TaskContext, parts: usize, workers: usize) -> Self {
        let sample = |rows: usize, most_bytes: usize| {
            let most_bytes = Share::Samples.bytes(context, workers).min(most_bytes) * workers.max(1) / parts.max(1);
            RowSample::new(rows.div_ceil(parts.max(1)), most_bytes)
        };
        let (keys, rows) = (sample(KEY_SAMPLE_ROWS, MOST_KEY_SAMPLE_BYTES), sample(ROW_SAMPLE_ROWS, MOST_SAMPLE_BYTES));
        Self { keys, rows, input_rows: 0, input_bytes: 0, memory: reserve(context, "sampling rows") }
    }

    pub(crate) fn observe(&mut self, spec: &LayoutSpec, batch: &RecordBatch, ordinals: &UInt64Array) -> Result<()> {
        self.input_rows += batch.num_rows() as u64;
        self.input_bytes += data_size(batch) as u64;
        if let FileCount::OfSize { .. } = spec.files {
            self.keys.make_room_for(spec.files.expected(self.input_bytes).saturating_mul(KEYS_PER_FILE));
        }
        self.keys.offer(&key_batch(spec, batch)?, ordinals)?;
        if matches!(spec.files, FileCount::OfSize { .. }) {
            self.rows.offer(batch, ordinals)?;
        }
        require(&self.memory, self.keys.memory_size() + self.rows.memory_size())
    }

    pub(crate) fn merge(self, other: Self) -> Result<Self> {
        let (keys, rows) = (self.keys.merge(other.keys)?, self.rows.merge(other.rows)?);
        drop(other.memory);
        require(&self.memory, keys.memory_size() + rows.memory_size())?;
        let (input_rows, input_bytes) = (self.input_rows + other.input_rows, self.input_bytes + other.input_bytes);
        Ok(Self { keys, rows, input_rows, input_bytes, memory: self.memory })
    }

    /// `schema` is the input's.
    pub(crate) fn into_layout(
        self,
        spec: &LayoutSpec,
        schema: &SchemaRef,
        range_bytes: usize,
        outputs: usize,
    ) -> Result<Layout> {
        let Self { mut keys, rows, input_rows, input_bytes, memory: _memory } = self;
        let expected_files = spec.files.expected(input_bytes);
        // One thread chooses the cuts. Partitions keep the whole sample, since some of them may be small.
        if spec.partitioning.is_empty() && matches!(spec.files, FileCount::OfSize { .. }) {
            let parts = expected_files.max(input_bytes as usize / range_bytes.max(1) / RANGES_PER_PART);
            keys.keep_about(parts.saturating_mul(KEYS_PER_PART).max(FEWEST_KEYS))?;
        }
        let (keys, ordinals) = keys.finish(&key_schema(spec, schema)?)?;
        let row_bytes = input_bytes as f64 / input_rows.max(1) as f64;
        let key_bytes = data_size(&keys) as f64 / keys.num_rows().max(1) as f64;
        let sample = KeySample { columns: keys.columns().into(), ordinals, input_rows };

        let keying = Keying::new(&spec.order, &sample, expected_files)?;
        let (rows, row_ordinals) = rows.finish(schema)?;
        let file_rows = match &spec.files {
            FileCount::Exactly(count) => input_rows as f64 / *count as f64,
            FileCount::OfSize { target, .. } if input_bytes < *target || rows.num_rows() == 0 => input_rows as f64,
            FileCount::OfSize { target, encoded_size } => {
                rows_per_file(&rows, &keying.keys(&spec.key_columns(&rows)?, &row_ordinals)?, encoded_size, *target)?
            }
        };
        let sizes = Sizes { file: file_rows, range: range_bytes as f64 / (row_bytes + key_bytes + KEY_OVERHEAD) };
        Layout::new(&spec.order, keying, &sample, &sizes, outputs)
    }
}

/// The size of a range, where `workers` each sort one at a time.
pub(crate) fn range_bytes(context: &TaskContext, workers: usize) -> usize {
    Share::Sorting.bytes(context, workers).min(MOST_RANGE_BYTES)
}

pub(crate) fn key_schema(spec: &LayoutSpec, input: &SchemaRef) -> Result<SchemaRef> {
    Ok(key_batch(spec, &RecordBatch::new_empty(input.clone()))?.schema())
}

fn key_batch(spec: &LayoutSpec, batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = spec.key_columns(batch)?;
    let schema =
        Schema::new(columns.iter().map(|column| Field::new("key", column.data_type().clone(), true)).collect_vec());
    Ok(RecordBatch::try_new_with_options(
        schema.into(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}

/// Numbers the rows of one input partition.
pub(crate) struct Ordinals(u64);

impl Ordinals {
    pub(crate) fn new(partition: usize) -> Self {
        Self((partition as u64) << 44)
    }

    pub(crate) fn next(&mut self, batch: &RecordBatch) -> UInt64Array {
        let first = self.0;
        self.0 += batch.num_rows() as u64;
        UInt64Array::from_iter_values(first..self.0)
    }
}
