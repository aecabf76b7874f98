//! Ranges of equal row count, which may split a heavy key.

use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use itertools::Itertools;

use super::ids::KeyRows;
use crate::layout::keys::{Boundaries, KeyEncoder, row_order};
use crate::layout::statistics::Entries;

/// A key is kept whole if that moves a cut by at most this share of a range.
const WHOLE_KEY_TOLERANCE: f64 = 0.001;
/// The multiples of this, as shares of 2^64, are spread evenly however few of them are taken.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Sends rows to ranges. A heavy key's rows are dealt out by count.
#[derive(Debug)]
pub(crate) struct RangeCuts {
    boundaries: Boundaries,
    /// The first range of each [slot](Boundaries::slots).
    first_ranges: Vec<u32>,
    splits: Vec<Split>,
    /// Whether the counts came from other rows than those that are routed.
    is_estimate: bool,
}

#[derive(Debug, Default)]
struct Split {
    /// The row counts at which a key moves on to the next range.
    thresholds: Vec<u64>,
    rows: u64,
    rows_seen: AtomicU64,
}

impl RangeCuts {
    /// For the rows that were counted, of which `runs` include those at the [cuts](super::cut_places).
    pub(crate) fn from_runs(runs: Vec<KeyRows>, rows: u64, ranges: usize) -> Self {
        let edges = [0].into_iter().chain(runs.iter().flat_map(|run| [run.rows.start, run.rows.end])).chain([rows]);
        let counts = edges.tuple_windows().map(|(start, end)| end - start).collect_vec();
        Self::new(&Boundaries::new(runs.into_iter().map(|run| run.key)), &counts, ranges, 0.0, 0.0)
    }

    /// For the rows that were counted. Each key weighs `key_cost_percent` of a range more.
    pub(crate) fn from_entries(
        encoder: &KeyEncoder,
        entries: &Entries,
        ranges: usize,
        key_cost_percent: f64,
    ) -> Result<Self> {
        let (keys, counts) = slot_counts(encoder, entries)?;
        Ok(Self::new(&keys, &counts, ranges, key_cost_percent, 0.0))
    }

    /// For any number of other rows.
    pub(crate) fn from_estimate(
        encoder: &KeyEncoder,
        entries: &Entries,
        is_sketch: bool,
        ranges: usize,
        key_cost_percent: f64,
    ) -> Result<Self> {
        let (keys, counts) = slot_counts(encoder, entries)?;
        // A sampled key has the weight of its neighbours too, which does not make it heavy.
        let stretch = entries.weights.iter().sum::<u64>() as f64 / keys.len().max(1) as f64;
        let (key_cost_percent, tolerance) = if is_sketch { (0.0, stretch) } else { (key_cost_percent, 0.0) };
        Ok(Self { is_estimate: true, ..Self::new(&keys, &counts, ranges, key_cost_percent, tolerance) })
    }

    /// `counts` are the rows in each slot of `keys`. A cut may move by `tolerance` rows to keep a key whole.
    fn new(keys: &Boundaries, counts: &[u64], ranges: usize, key_cost_percent: f64, tolerance: f64) -> Self {
        let rows = counts.iter().sum::<u64>() as f64;
        let key_cost = (rows / ranges as f64 * key_cost_percent / 100.0).ceil();
        let weight = |slot: usize| counts[slot] as f64 + if slot % 2 == 1 { key_cost } else { 0.0 };
        let load = (0..counts.len()).map(weight).sum::<f64>() / ranges as f64;
        let tolerance = tolerance.max(load * WHOLE_KEY_TOLERANCE).max(key_cost);

        // A cut is a key, and how many of its rows come before the cut.
        let mut cuts: Vec<(usize, u64)> = Vec::new();
        let (mut slot, mut before) = (0, 0.0);
        for target in (1..ranges).take_while(|_| keys.len() > 0).map(|range| range as f64 * load) {
            while slot + 1 < counts.len() && before + weight(slot) < target {
                (slot, before) = (slot + 1, before + weight(slot));
            }
            let (inside, beyond) = (target - before, before + weight(slot) - target);
            let taken = match inside.min(beyond) <= tolerance || slot % 2 == 0 {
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
            splits.push(Split { thresholds: thresholds.collect(), rows: counts[2 * own[0].0 + 1], ..Split::default() });
        }
        Self {
            boundaries: Boundaries::new(cuts.iter().map(|(key, _)| *key).dedup().map(|key| keys.key(key))),
            first_ranges,
            splits,
            is_estimate: false,
        }
    }

    pub(crate) fn split_keys(&self) -> usize {
        self.splits.iter().filter(|split| !split.thresholds.is_empty()).count()
    }

    pub(crate) fn route(&self, encoder: &KeyEncoder, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        let route = |slot: usize| {
            let split = self.splits.get(slot / 2).filter(|split| slot % 2 == 1 && !split.thresholds.is_empty());
            let passed = split.map_or(0, |split| {
                let mut row = split.rows_seen.fetch_add(1, Ordering::Relaxed);
                if self.is_estimate {
                    row = ((u128::from(row.wrapping_mul(GOLDEN_RATIO)) * u128::from(split.rows)) >> 64) as u64;
                }
                split.thresholds.partition_point(|threshold| *threshold <= row)
            });
            self.first_ranges[slot] + passed as u32
        };
        Ok(self.boundaries.slots(encoder, columns)?.into_iter().map(|slot| route(slot as usize)).collect())
    }
}

/// The distinct keys in order, and the weight in each of their slots.
fn slot_counts(encoder: &KeyEncoder, entries: &Entries) -> Result<(Boundaries, Vec<u64>)> {
    let keys = encoder.encode(&entries.keys)?;
    let sorted = row_order(&keys).into_iter().map(|at| (keys.row(at as usize).data(), entries.weights[at as usize]));
    let (keys, weights): (Vec<_>, Vec<_>) =
        sorted.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) }).unzip();
    Ok((Boundaries::new(keys), weights.into_iter().flat_map(|weight| [0, weight]).chain([0]).collect()))
}
