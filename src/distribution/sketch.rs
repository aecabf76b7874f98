//! A weighted sample of keys, of bounded size.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::common::Result;
use hashbrown::HashMap;
use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{Entries, KeyEncoder};

/// A map entry's size beside its key's bytes.
const ENTRY_OVERHEAD: usize = 48;
/// A sketch looks at about this many rows for each key that it keeps.
const ROWS_PER_KEY: u64 = 4;

/// Gives each stretch of rows to one of them at random, so a key's expected weight is its true
/// count. Merging adds weights, which keeps that so.
pub(super) struct Sketch {
    size: usize,
    weights: HashMap<Vec<u8>, u64>,
    key_bytes: usize,
    row_count: u64,
    rng: SmallRng,
}

impl Sketch {
    pub(super) fn new(size: usize) -> Self {
        Self { size, weights: HashMap::new(), key_bytes: 0, row_count: 0, rng: SmallRng::seed_from_u64(0) }
    }

    pub(super) fn memory_size(&self) -> usize {
        self.key_bytes + self.weights.capacity() * ENTRY_OVERHEAD
    }

    pub(super) fn observe(&mut self, encoder: &KeyEncoder, columns: &[ArrayRef]) -> Result<()> {
        let rows = columns.first().map_or(0, |column| column.len()) as u32;
        let stride = (self.row_count / (self.size as u64 * ROWS_PER_KEY)).clamp(1, u32::MAX.into()) as u32;
        let stretches = (0..rows).step_by(stride as usize).map(|start| start..rows.min(start.saturating_add(stride)));
        let picks: UInt32Array = stretches.clone().map(|stretch| self.rng.random_range(stretch)).collect();
        let weights = stretches.map(|stretch| stretch.len() as u64).collect();
        self.merge(encoder, &Entries { keys: take_arrays(columns, &picks, None)?, weights })
    }

    pub(super) fn merge(&mut self, encoder: &KeyEncoder, entries: &Entries) -> Result<()> {
        encoder
            .encode(&entries.keys)?
            .iter()
            .zip(&entries.weights)
            .for_each(|(key, weight)| self.add(key.data(), *weight));
        self.keep_within(2 * self.size);
        Ok(())
    }

    pub(super) fn entries(&mut self, encoder: &KeyEncoder) -> Result<Entries> {
        self.keep_within(self.size);
        let keys = encoder.decode(self.weights.keys().map(Vec::as_slice))?;
        Ok(Entries { keys, weights: self.weights.values().copied().collect() })
    }

    fn add(&mut self, key: &[u8], weight: u64) {
        self.row_count += weight;
        *self.weights.entry_ref(key).or_insert_with(|| {
            self.key_bytes += key.len();
            0
        }) += weight;
    }

    fn keep_within(&mut self, most_keys: usize) {
        if self.weights.len() <= most_keys {
            return;
        }
        // Stretches of equal weight, in key order, each give one key.
        let mut entries = self.weights.drain().sorted_unstable();
        let total = std::mem::take(&mut self.row_count);
        self.key_bytes = 0;
        let edges = (0..=self.size as u128).map(|at| (at * u128::from(total) / self.size as u128) as u64);
        let (mut current, mut passed) = (vec![], 0);
        for (start, end) in edges.dedup().tuple_windows().collect_vec() {
            let pick = self.rng.random_range(start..end);
            while passed <= pick
                && let Some((key, weight)) = entries.next()
            {
                (current, passed) = (key, passed + weight);
            }
            self.add(&current, end - start);
        }
    }
}
