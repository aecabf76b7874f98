//! A uniform sample of rows, of bounded size.

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{concat_batches, filter, filter_record_batch};
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::common::Result;

use crate::runtime::{compact, data_size};

/// Keeps the rows whose scrambled ordinals lie below a threshold, and lowers that when it is full.
/// Samples of parts of an input therefore merge without bias.
#[derive(Debug)]
pub(crate) struct RowSample {
    parts: Vec<(RecordBatch, UInt64Array)>,
    pub(crate) threshold: u64,
    rows: usize,
    bytes: usize,
    most_rows: usize,
    most_bytes: usize,
}

impl RowSample {
    pub(crate) fn new(most_rows: usize, most_bytes: usize) -> Self {
        Self { parts: vec![], threshold: u64::MAX, rows: 0, bytes: 0, most_rows, most_bytes }
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.bytes
    }

    /// As far as its bytes allow.
    pub(super) fn make_room_for(&mut self, rows: usize) {
        self.most_rows = self.most_rows.max(rows);
    }

    /// `ordinals` tell the rows of the whole input apart.
    pub(crate) fn offer(&mut self, batch: &RecordBatch, ordinals: &UInt64Array) -> Result<()> {
        self.add(batch, ordinals)?;
        while self.rows > self.most_rows || (self.bytes > self.most_bytes && self.rows > 1) {
            self.thin_to(self.threshold / 2)?;
        }
        Ok(())
    }

    /// The result may be as large as both parts together.
    pub(crate) fn merge(mut self, other: Self) -> Result<Self> {
        self.parts.extend(other.parts);
        self.thin_to(self.threshold.min(other.threshold))?;
        Ok(self)
    }

    /// Drops rows at random, until about so many are left.
    pub(super) fn keep_about(&mut self, rows: usize) -> Result<()> {
        match rows < self.rows {
            true => self.thin_to(self.threshold / self.rows as u64 * rows as u64),
            false => Ok(()),
        }
    }

    /// The rows and their ordinals.
    pub(crate) fn finish(self, schema: &SchemaRef) -> Result<(RecordBatch, UInt64Array)> {
        let ordinals = self.parts.iter().flat_map(|(_, ordinals)| ordinals.values()).copied();
        Ok((concat_batches(schema, self.parts.iter().map(|(rows, _)| rows))?, UInt64Array::from_iter_values(ordinals)))
    }

    fn thin_to(&mut self, threshold: u64) -> Result<()> {
        (self.threshold, self.rows, self.bytes) = (threshold, 0, 0);
        let parts = std::mem::take(&mut self.parts);
        // Joining small parts keeps their fixed cost from crowding the rows out.
        for parts in parts.chunks(64) {
            let (rows, ordinals) = Self { parts: parts.into(), ..Self::new(0, 0) }.finish(parts[0].0.schema_ref())?;
            self.add(&rows, &ordinals)?;
        }
        Ok(())
    }

    fn add(&mut self, batch: &RecordBatch, ordinals: &UInt64Array) -> Result<()> {
        let keep = BooleanArray::from_unary(ordinals, |ordinal| scramble(ordinal) <= self.threshold);
        if keep.true_count() > 0 {
            let rows = compact(&filter_record_batch(batch, &keep)?)?;
            let ordinals: ArrayRef = filter(ordinals, &keep)?;
            self.rows += rows.num_rows();
            self.bytes += data_size(&rows) + 8 * rows.num_rows();
            self.parts.push((rows, ordinals.as_primitive::<UInt64Type>().clone()));
        }
        Ok(())
    }
}

/// The finaliser of SplitMix64.
fn scramble(value: u64) -> u64 {
    let mixed = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}
