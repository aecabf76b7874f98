//! Ranges that keep equal keys together, as `range_partition_id` numbers them.
//!
//! Cut `i` of `n` lies at the edge between two keys that is nearest to `i / n` of the rows, and on a tie at the lower.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int32Array};
use datafusion::common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::layout::keys::{Boundaries, KeyEncoder, sorted_keys};

/// An encoded key, and the places of its rows among all rows in key order.
pub(crate) struct KeyRows {
    pub(crate) key: Box<[u8]>,
    pub(crate) rows: Range<u64>,
}

/// The places of the rows that even cuts go through, or that come just after one.
pub(crate) fn cut_places(rows: u64, ranges: usize) -> Vec<u64> {
    let place = |cut: usize| (cut as u128 * u128::from(rows) / ranges as u128) as u64;
    (1..ranges).take_while(|_| rows > 0).map(place).dedup().collect()
}

/// Is shown keys in order, and says of each whether a new range starts before it, and whether one does after it.
struct Cutter {
    rows: u64,
    ranges: usize,
    last_edge: u64,
}

impl Cutter {
    fn cuts_around(&mut self, run: &Range<u64>) -> [bool; 2] {
        if run.is_empty() {
            return [false; 2];
        }
        let (rows, ranges) = (u128::from(self.rows), self.ranges as u128);
        let (start, end) = (u128::from(run.start) * ranges, u128::from(run.end) * ranges);
        let (first, last) = (start.div_ceil(rows).max(1), end.div_ceil(rows) - 1);
        let is_nearer_start = |cut: u128| 2 * cut * rows <= start + end;
        [(is_nearer_start(first), run.start), (!is_nearer_start(last), run.end)].map(|(is_nearest, edge)| {
            let is_cut = first <= last && is_nearest && self.last_edge < edge && edge < self.rows;
            self.last_edge = if is_cut { edge } else { self.last_edge };
            is_cut
        })
    }
}

/// Which of some keys, given their weights in order, end a range that is not the last.
pub(crate) fn bounds_among(weights: &[u64], ranges: usize) -> Vec<usize> {
    let mut cutter = Cutter { rows: weights.iter().sum(), ranges, last_edge: 0 };
    let (mut bounds, mut start) = (vec![], 0);
    for (index, weight) in weights.iter().enumerate() {
        let [before, after] = cutter.cuts_around(&(start..start + weight));
        bounds.extend(before.then(|| index - 1).into_iter().chain(after.then_some(index)));
        start += weight;
    }
    bounds
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RangeIds {
    encoder: Arc<KeyEncoder>,
    keys: Boundaries,
    /// That of each [slot](Boundaries::slots).
    ids: Vec<u32>,
}

impl RangeIds {
    /// `runs` are in order, and include those at the [`cut_places`] of all `rows` that are not NULL.
    pub(crate) fn from_runs(
        encoder: Arc<KeyEncoder>,
        runs: impl IntoIterator<Item = KeyRows>,
        rows: u64,
        ranges: usize,
    ) -> Self {
        let (mut cutter, mut keys, mut ids) = (Cutter { rows, ranges, last_edge: 0 }, vec![], vec![0]);
        for run in runs {
            let cuts = cutter.cuts_around(&run.rows);
            if cuts.contains(&true) {
                cuts.into_iter().for_each(|is_cut| ids.push(ids[ids.len() - 1] + u32::from(is_cut)));
                keys.push(run.key);
            }
        }
        Self { encoder, keys: Boundaries::new(keys), ids }
    }

    pub(crate) fn from_values(values: &ArrayRef, ranges: usize) -> Result<Self> {
        let encoder = KeyEncoder::ascending([values.data_type()])?;
        let (keys, nulls) = (encoder.encode(slice::from_ref(values))?, values.logical_nulls());
        let present = (0..values.len()).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
        let (sorted, mut end) = (sorted_keys(present.map(|row| keys.row(row).data())), 0);
        let runs = sorted.iter().dedup_with_count().map(|(count, key)| {
            end += count as u64;
            KeyRows { key: (*key).into(), rows: end - count as u64..end }
        });
        Ok(Self::from_runs(encoder.into(), runs, sorted.len() as u64, ranges))
    }

    /// `bounds` are increasing and upper-inclusive, and came from `encoder`.
    pub(crate) fn from_bounds<'a>(encoder: KeyEncoder, bounds: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let keys = Boundaries::new(bounds);
        Self { encoder: encoder.into(), ids: (0..=2 * keys.len() as u32).map(|slot| slot / 2).collect(), keys }
    }

    pub(crate) fn of(&self, values: &ArrayRef) -> Result<Vec<u32>> {
        let slots = self.keys.slots(&self.encoder, slice::from_ref(values))?;
        Ok(slots.into_iter().map(|slot| self.ids[slot as usize]).collect())
    }

    pub(crate) fn column_of(&self, values: &ArrayRef) -> Result<Int32Array> {
        Ok(self.of(values)?.into_iter().map(|id| id as i32).collect_vec().into())
    }
}

/// The most ranges that rows can be divided into.
pub(crate) const MAX_RANGES: usize = 1 << 20;
