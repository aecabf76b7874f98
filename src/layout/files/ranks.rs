//! A column's values as places in a sample of it.

use std::slice;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::layout::keys::{Boundaries, KeyEncoder, sorted_keys};

/// Divides a column into slots: a slot is one common value, or all the values between two such.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ranks {
    encoder: KeyEncoder,
    boundaries: Boundaries,
    /// The share of the rows below each slot, then 1.
    shares_below: Vec<f32>,
}

impl Ranks {
    /// `resolution` is below 32,768.
    pub(crate) fn new(sample: &ArrayRef, resolution: usize) -> Result<Self> {
        let encoder = KeyEncoder::ascending([sample.data_type()])?;
        let keys = encoder.encode(slice::from_ref(sample))?;
        let sorted = sorted_keys(keys.iter().map(|key| key.data()));
        let step = sorted.len().div_ceil(resolution).max(1);
        let chosen = sorted.iter().copied().step_by(step).dedup().collect_vec();
        let edges = chosen.iter().flat_map(|key| {
            [sorted.partition_point(|other| other < key), sorted.partition_point(|other| other <= key)]
        });
        let shares_below = [0]
            .into_iter()
            .chain(edges)
            .chain([sorted.len()])
            .map(|rows| rows as f32 / sorted.len().max(1) as f32)
            .collect();
        Ok(Self { boundaries: Boundaries::new(chosen), shares_below, encoder })
    }

    pub(crate) fn slots(&self, values: &ArrayRef) -> Result<Vec<u16>> {
        Ok(self.boundaries.slots(&self.encoder, slice::from_ref(values))?.into_iter().map(|slot| slot as u16).collect())
    }

    /// The share of the rows from one slot to another, both included.
    pub(super) fn share_between(&self, first: u16, last: u16) -> f32 {
        self.shares_below[usize::from(last) + 1] - self.shares_below[usize::from(first)]
    }

    /// The middle of a slot in rank space, as a coordinate of `bits` bits.
    pub(crate) fn coordinate(&self, slot: u16, bits: u32) -> u32 {
        let middle = self.shares_below[usize::from(slot)].midpoint(self.shares_below[usize::from(slot) + 1]);
        ((middle * (1u32 << bits) as f32) as u32).min((1 << bits) - 1)
    }
}
