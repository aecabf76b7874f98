//! The distribution of a key: exact counts, or a weighted sample.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::common::Result;
use hashbrown::HashMap;
use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::KeyEncoder;
use crate::options::StatisticsType;

const MOST_KEYS_IN_AUTO_MAP: usize = 10_000;
/// A map entry's size beside its key's bytes.
const ENTRY_OVERHEAD: usize = 48;
/// A sketch looks at about this many rows for each key that it keeps.
const ROWS_PER_KEY: u64 = 4;

/// Keys with weights that sum to the number of rows.
///
/// A sketch gives each stretch of rows to one of them at random, so a key's expected weight is
/// its true count. Merging adds weights, which keeps that so.
#[derive(Debug)]
pub(crate) struct KeyStatistics {
    mode: StatisticsType,
    sketch_size: usize,
    is_sketch: bool,
    weights: HashMap<Vec<u8>, u64>,
    key_bytes: usize,
    row_count: u64,
    rng: SmallRng,
}

impl KeyStatistics {
    pub(crate) fn new(mode: StatisticsType, sketch_size: usize) -> Self {
        let (is_sketch, rng) = (mode == StatisticsType::Sketch, SmallRng::seed_from_u64(0));
        Self { mode, sketch_size, is_sketch, weights: HashMap::new(), key_bytes: 0, row_count: 0, rng }
    }

    pub(crate) fn is_sketch(&self) -> bool {
        self.is_sketch
    }

    pub(crate) fn row_count(&self) -> u64 {
        self.row_count
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.key_bytes + self.weights.capacity() * ENTRY_OVERHEAD
    }

    pub(crate) fn observe(&mut self, encoder: &KeyEncoder, columns: &[ArrayRef]) -> Result<()> {
        let rows = columns.first().map_or(0, |column| column.len()) as u32;
        let stride = if self.is_sketch { self.row_count / (self.sketch_size as u64 * ROWS_PER_KEY) } else { 1 };
        if stride <= 1 {
            encoder.encode(columns)?.iter().for_each(|key| self.add(key.as_ref(), 1));
        } else {
            let stride = stride.min(u32::MAX.into()) as u32;
            let stretches =
                (0..rows).step_by(stride as usize).map(|start| start..rows.min(start.saturating_add(stride)));
            let picks: UInt32Array = stretches.clone().map(|stretch| self.rng.random_range(stretch)).collect();
            let keys = encoder.encode(&take_arrays(columns, &picks, None)?)?;
            keys.iter().zip(stretches).for_each(|(key, stretch)| self.add(key.as_ref(), stretch.len() as u64));
        }
        self.keep_within(2 * self.sketch_size);
        Ok(())
    }

    pub(crate) fn merge<K: AsRef<[u8]>>(&mut self, entries: impl IntoIterator<Item = (K, u64)>, is_sketch: bool) {
        entries.into_iter().for_each(|(key, weight)| self.add(key.as_ref(), weight));
        self.is_sketch |= is_sketch;
        self.keep_within(2 * self.sketch_size);
    }

    /// The keys in order, with their weights.
    pub(crate) fn entries(&mut self) -> Vec<(&[u8], u64)> {
        self.keep_within(self.sketch_size);
        self.weights.iter().map(|(key, weight)| (key.as_slice(), *weight)).sorted_unstable().collect()
    }

    fn add(&mut self, key: &[u8], weight: u64) {
        self.row_count += weight;
        *self.weights.entry_ref(key).or_insert_with(|| {
            self.key_bytes += key.len();
            0
        }) += weight;
    }

    fn keep_within(&mut self, most_keys: usize) {
        self.is_sketch |= self.mode == StatisticsType::Auto && self.weights.len() > MOST_KEYS_IN_AUTO_MAP;
        if !self.is_sketch || self.weights.len() <= most_keys {
            return;
        }
        // Stretches of equal weight, in key order, each give one key.
        let mut entries = self.weights.drain().sorted_unstable();
        let total = std::mem::take(&mut self.row_count);
        self.key_bytes = 0;
        let edges = (0..=self.sketch_size as u128).map(|at| (at * u128::from(total) / self.sketch_size as u128) as u64);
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
