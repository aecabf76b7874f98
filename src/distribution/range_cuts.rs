//! Cutting keys into ranges of equal row count.

use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use itertools::Itertools;

use super::{Boundaries, KeyEncoder};

/// A key is kept whole if that moves a cut by at most this share of a range.
const WHOLE_KEY_TOLERANCE: f64 = 0.002;

/// Which of some keys, given their weights in order, end the first `ranges - 1` ranges.
pub(crate) fn range_bounds(weights: &[u64], ranges: usize) -> Vec<usize> {
    let mut remaining: u128 = weights.iter().map(|weight| u128::from(*weight)).sum();
    let (mut bounds, mut in_range) = (Vec::new(), 0);
    for (index, weight) in weights.iter().enumerate().take(weights.len().saturating_sub(1)) {
        in_range += u128::from(*weight);
        // What a heavy key took is not owed by the ranges after it.
        let ranges_left = (ranges - bounds.len()) as u128;
        if ranges_left > 1 && in_range * ranges_left >= remaining {
            bounds.push(index);
            (remaining, in_range) = (remaining - in_range, 0);
        }
    }
    bounds
}

/// Sends rows to ranges. A heavy key's rows are dealt out by count.
#[derive(Debug)]
pub(crate) struct RangeCuts {
    boundaries: Boundaries,
    /// The first range of each [slot](Boundaries::slots).
    first_ranges: Vec<u32>,
    splits: Vec<Split>,
}

#[derive(Debug, Default)]
struct Split {
    /// The row counts at which a key moves on to the next range.
    thresholds: Vec<u64>,
    rows_seen: AtomicU64,
}

impl RangeCuts {
    /// `counts` are the rows in each slot of `keys`. Each key weighs `key_cost_percent` of a range more.
    pub(crate) fn new(keys: &Boundaries, counts: &[u64], ranges: usize, key_cost_percent: f64) -> Self {
        let rows = counts.iter().sum::<u64>() as f64;
        let key_cost = (rows / ranges as f64 * key_cost_percent / 100.0).ceil();
        let weight = |slot: usize| counts[slot] as f64 + if slot % 2 == 1 { key_cost } else { 0.0 };
        let load = (0..counts.len()).map(weight).sum::<f64>() / ranges as f64;

        // A cut is a key, and how many of its rows come before the cut.
        let mut cuts: Vec<(usize, u64)> = Vec::new();
        let (mut slot, mut before) = (0, 0.0);
        for target in (1..ranges).take_while(|_| keys.len() > 0).map(|range| range as f64 * load) {
            while slot + 1 < counts.len() && before + weight(slot) < target {
                (slot, before) = (slot + 1, before + weight(slot));
            }
            let (inside, beyond) = (target - before, before + weight(slot) - target);
            let taken = match inside.min(beyond) <= (load * WHOLE_KEY_TOLERANCE).max(key_cost) || slot % 2 == 0 {
                true if inside < beyond => 0,
                true => counts[slot],
                false => (inside / weight(slot) * counts[slot] as f64).round() as u64,
            };
            cuts.push(match (slot % 2 == 1, taken) {
                (true, taken) => (slot / 2, if taken == counts[slot] { u64::MAX } else { taken }),
                (false, 0) if slot > 0 => (slot / 2 - 1, u64::MAX),
                (false, _) if slot / 2 < keys.len() => (slot / 2, 0),
                (false, _) => (slot / 2 - 1, u64::MAX),
            });
        }
        cuts.sort_unstable();

        let (mut first_ranges, mut splits, mut passed) = (vec![0], vec![], 0);
        for own in cuts.chunk_by(|a, b| a.0 == b.0) {
            first_ranges.push(passed + own.iter().filter(|(_, taken)| *taken == 0).count() as u32);
            passed += own.len() as u32;
            first_ranges.push(passed);
            let thresholds = own.iter().map(|(_, taken)| *taken).filter(|taken| (1..u64::MAX).contains(taken));
            splits.push(Split { thresholds: thresholds.collect(), ..Split::default() });
        }
        Self {
            boundaries: Boundaries::new(cuts.iter().map(|(key, _)| *key).dedup().map(|key| keys.key(key))),
            first_ranges,
            splits,
        }
    }

    pub(crate) fn split_keys(&self) -> usize {
        self.splits.iter().filter(|split| !split.thresholds.is_empty()).count()
    }

    pub(crate) fn route(&self, encoder: &KeyEncoder, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        let route = |slot: usize| {
            let split = self.splits.get(slot / 2).filter(|split| slot % 2 == 1 && !split.thresholds.is_empty());
            let passed = split.map_or(0, |split| {
                let row = split.rows_seen.fetch_add(1, Ordering::Relaxed);
                split.thresholds.partition_point(|threshold| *threshold <= row)
            });
            self.first_ranges[slot] + passed as u32
        };
        Ok(self.boundaries.slots(encoder, columns)?.into_iter().map(|slot| route(slot as usize)).collect())
    }
}
