//! A column's values as places in a sample of it.

use std::slice;

use datafusion::arrow::array::{ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::Decimal128Type;
use datafusion::common::{Result, ScalarValue};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::spread::spread;
use crate::layout::keys::{Boundaries, KeyEncoder, sorted_keys};

/// With the other boundaries, their slots must fit in 16 bits.
const MOST_MARKS: usize = 20_000;
const ROWS_PER_SLOT: usize = 8;
const REMEMBERED: usize = 1024;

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
        Self::with_keys(sample, resolution, None)
    }

    /// NULL has slot 1, and each of `marks` a slot of its own, unless there are very many.
    pub(crate) fn with_marks(sample: &ArrayRef, resolution: usize, marks: &[&ScalarValue]) -> Result<Self> {
        let marks = marks.iter().unique().collect_vec();
        let marks = marks.iter().step_by(marks.len().div_ceil(MOST_MARKS).max(1));
        let marks = marks.map(|mark| mark.cast_to(sample.data_type())).chain([sample.data_type().try_into()]);
        let marks = marks.process_results(|marks| ScalarValue::iter_to_array(marks))??;
        let step = (sample.len() / (resolution * ROWS_PER_SLOT)).max(1);
        let rows = UInt32Array::from_iter_values(spread(sample.len(), step).map(|row| row as u32));
        Self::with_keys(&take(sample, &rows, None)?, resolution, Some(marks))
    }

    fn with_keys(sample: &ArrayRef, resolution: usize, marks: Option<ArrayRef>) -> Result<Self> {
        let encoder = KeyEncoder::ascending([sample.data_type()])?;
        let keys = encoder.encode(slice::from_ref(sample))?;
        let sorted = sorted_keys(keys.iter().map(|key| key.data()));
        let step = sorted.len().div_ceil(resolution).max(1);
        let marks = marks.map(|marks| encoder.encode(&[marks])).transpose()?;
        let marks = marks.iter().flat_map(|marks| marks.iter().map(|key| key.data())).sorted();
        let chosen = sorted.iter().copied().step_by(step).merge(marks).dedup().collect_vec();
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
        let slots = |values: &ArrayRef| self.boundaries.slots(&self.encoder, slice::from_ref(values));
        match (self.boundaries.len() < REMEMBERED / 2).then(|| repeats(values)).flatten() {
            Some((firsts, places)) => {
                let slots = slots(&take(values, &UInt32Array::from(firsts), None)?)?;
                Ok(places.into_iter().map(|at| slots[at as usize] as u16).collect())
            }
            None => Ok(slots(values)?.into_iter().map(|slot| slot as u16).collect()),
        }
    }

    pub(crate) fn in_own_type(&self, values: &ArrayRef) -> Result<ArrayRef> {
        Ok(cast(values, &self.encoder.0.types[0])?)
    }

    /// That of an odd slot.
    pub(crate) fn value_of(&self, slot: u16) -> Option<ScalarValue> {
        let key = (slot <= self.last_slot()).then(|| self.boundaries.key(usize::from(slot / 2)))?;
        ScalarValue::try_from_array(&self.encoder.decode([key]).ok()?[0], 0).ok()
    }

    pub(crate) fn last_slot(&self) -> u16 {
        self.shares_below.len() as u16 - 2
    }

    pub(crate) fn share_below(&self, slot: u16) -> f32 {
        self.shares_below[usize::from(slot.min(self.last_slot() + 1))]
    }

    /// That of the row with this share of the rows below it.
    pub(crate) fn slot_at(&self, share: f32) -> u16 {
        (self.shares_below[1..].partition_point(|below| *below <= share) as u16).min(self.last_slot())
    }

    /// The slot whose start is nearest to this share of the rows.
    pub(crate) fn edge_at(&self, share: f32) -> u16 {
        let slot = self.slot_at(share);
        slot + u16::from(share > self.share_below(slot).midpoint(self.share_below(slot + 1)))
    }

    /// The share of the rows from one slot to another, both included.
    pub(crate) fn share_between(&self, first: u16, last: u16) -> f32 {
        self.shares_below[usize::from(last) + 1] - self.shares_below[usize::from(first)]
    }

    /// The middle of a slot in rank space, as a coordinate of `bits` bits.
    pub(crate) fn coordinate(&self, slot: u16, bits: u32) -> u32 {
        let middle = self.shares_below[usize::from(slot)].midpoint(self.shares_below[usize::from(slot) + 1]);
        ((middle * (1u32 << bits) as f32) as u32).min((1 << bits) - 1)
    }
}

/// Text and decimals are slow to search for, and often have few values. This gives some rows, and for each row the
/// place among those of one with the same bits.
fn repeats(values: &ArrayRef) -> Option<(Vec<u32>, Vec<u32>)> {
    let bits: ScalarBuffer<u128> = match values.as_string_view_opt() {
        Some(text) => text.views().clone(),
        None => values.as_primitive_opt::<Decimal128Type>()?.values().inner().clone().into(),
    };
    let (mut seen, mut firsts, nulls) = ([u32::MAX; REMEMBERED], Vec::<u32>::new(), values.nulls());
    let is_null = |row: usize| nulls.is_some_and(|nulls| nulls.is_null(row));
    let place = |(row, own): (usize, &u128)| {
        let hash = (*own as u64 ^ ((own >> 64) as u64).rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let place = &mut seen[(hash >> (u64::BITS - REMEMBERED.ilog2())) as usize];
        let is_same = |first: &u32| bits[*first as usize] == *own && is_null(*first as usize) == is_null(row);
        if !firsts.get(*place as usize).is_some_and(is_same) {
            *place = firsts.len() as u32;
            firsts.push(row as u32);
        }
        *place
    };
    let places = bits.iter().enumerate().map(place).collect();
    Some((firsts, places))
}
