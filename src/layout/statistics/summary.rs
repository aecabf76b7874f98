//! Exact counts of encoded keys, which become a weighted sample of bounded size.
//!
//! A sample gives each stretch of rows to one of them at random, so a key's expected weight is its true count.
//! Merging adds weights, which keeps that so. NULL is counted exactly, so that it uses up none of the sample.

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use datafusion::arrow::compute::take_arrays;
use datafusion::common::Result;
use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::entries::Entries;
use super::packed::pack;
use super::weighted_keys::WeightedKeys;
use crate::layout::keys::KeyEncoder;
use crate::runtime::StatisticsType;

pub(super) const MOST_KEYS_IN_AUTO_MAP: usize = 10_000;
/// A sample looks at about this many rows for each key that it keeps.
const ROWS_PER_KEY: u64 = 8;

/// What the summaries of one aggregate have in common.
#[derive(Clone)]
pub(crate) struct Sampler {
    pub(super) mode: StatisticsType,
    size: usize,
    /// `None` for a key of several columns.
    null: Option<Box<[u8]>>,
    rng: SmallRng,
}

impl Sampler {
    pub(crate) fn new(mode: StatisticsType, size: usize, encoder: &KeyEncoder) -> Result<Self> {
        let null = match encoder.0.types.as_slice() {
            [only] => Some(encoder.encode(&[new_null_array(only, 1)])?.row(0).data().into()),
            _ => None,
        };
        Ok(Self { mode, size, null, rng: SmallRng::seed_from_u64(0) })
    }

    pub(crate) fn always_samples(&self) -> bool {
        self.mode == StatisticsType::Sketch
    }

    #[inline]
    fn is_null(&self, key: &[u8]) -> bool {
        // The first byte says whether a value is there.
        self.null.as_ref().is_some_and(|null| null.first() == key.first())
    }

    /// Joins neighbours into at most `size` stretches, the heaviest as light as it can be. Each gives one of its keys.
    /// A heavy key is a stretch by itself, so it keeps its exact weight and takes only one entry.
    fn thinned<'a>(&mut self, sorted: Vec<(&'a [u8], u64)>, total: u64, size: usize) -> Vec<(&'a [u8], u64)> {
        if sorted.len() <= size {
            return sorted;
        }
        let together = |a: u64, b: u64, most: u64| a.checked_add(b).filter(|both| *both <= most);
        let stretches = |most: u64| {
            let weights = sorted.iter().map(|(_, weight)| *weight);
            weights.coalesce(|a, b| together(a, b, most).ok_or((a, b))).count()
        };
        // Two neighbouring stretches together weigh more than the most, so this much is enough.
        let (mut too_light, mut most) = (0, (total / size as u64).saturating_mul(2).saturating_add(2));
        while most - too_light > 1 + most / 64 {
            let middle = too_light.midpoint(most);
            *(if stretches(middle) <= size { &mut most } else { &mut too_light }) = middle;
        }
        let joined = sorted.into_iter().coalesce(|a, b| match together(a.1, b.1, most) {
            Some(both) => Ok((if self.rng.random_range(0..both) < a.1 { a.0 } else { b.0 }, both)),
            None => Err((a, b)),
        });
        joined.collect()
    }
}

#[derive(Default)]
pub(crate) struct Summary {
    keys: WeightedKeys,
    /// The weight of `keys`, among which NULL is not.
    rows: u64,
    nulls: u64,
    has_sample: bool,
    /// The place of the key that stands for the current stretch, and the rows that are left of that.
    stretch: (u32, u32),
}

impl Summary {
    pub(crate) fn is_sketch(&self, sampler: &Sampler) -> bool {
        self.has_sample || sampler.always_samples()
    }

    /// For when the entries of a sketch are added.
    pub(crate) fn become_sketch(&mut self) {
        self.has_sample = true;
    }

    #[inline]
    pub(crate) fn memory_size(&self) -> usize {
        self.keys.memory_size()
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, key: &[u8], weight: u64, sampler: &mut Sampler) {
        if sampler.is_null(key) {
            self.nulls = self.nulls.saturating_add(weight);
        } else if weight > 0 {
            if self.is_sketch(sampler) && self.keys.len() >= 2 * sampler.size {
                self.thin(sampler);
            }
            let place = self.keys.place_of(key);
            self.keys.add_at(place, weight);
            (self.rows, self.stretch) = (self.rows.saturating_add(weight), (place as u32, 0));
        }
        let keys = self.keys.len() + usize::from(self.nulls > 0);
        self.has_sample |= sampler.mode == StatisticsType::Auto && keys > MOST_KEYS_IN_AUTO_MAP;
    }

    #[inline(always)]
    pub(crate) fn observe_row(&mut self, key: &[u8], sampler: &mut Sampler) {
        match self.stretch {
            _ if sampler.is_null(key) => self.add(key, 1, sampler),
            (place, left @ 1..) => {
                self.keys.add_at(place as usize, 1);
                (self.rows, self.stretch) = (self.rows + 1, (place, left - 1));
            }
            _ => {
                self.add(key, 1, sampler);
                if self.is_sketch(sampler) && self.rows >= 2 * ROWS_PER_KEY * sampler.size as u64 {
                    let stride = self.stride(sampler);
                    self.stretch.1 = sampler.rng.random_range(0..2 * stride - 1);
                }
            }
        }
    }

    /// For a sketch. It encodes only the rows that it picks.
    pub(super) fn observe_batch(
        &mut self,
        columns: &[ArrayRef],
        encoder: &KeyEncoder,
        sampler: &mut Sampler,
    ) -> Result<()> {
        let nulls = sampler.null.as_ref().and_then(|_| columns[0].logical_nulls()).filter(|own| own.null_count() > 0);
        let present = nulls.as_ref().map(|nulls| nulls.valid_indices().collect_vec());
        let (rows, stride) = (present.as_ref().map_or(columns[0].len(), Vec::len), self.stride(sampler) as usize);
        self.nulls += (columns[0].len() - rows) as u64;
        let stretches = (0..rows).step_by(stride).map(|start| start..rows.min(start + stride));
        let picks = stretches.clone().map(|stretch| sampler.rng.random_range(stretch));
        let picks: UInt32Array = picks.map(|at| present.as_ref().map_or(at, |present| present[at]) as u32).collect();
        for (key, stretch) in encoder.encode(&take_arrays(columns, &picks, None)?)?.iter().zip(stretches) {
            self.add(key.data(), stretch.len() as u64, sampler);
        }
        Ok(())
    }

    /// Appends it in the form that [`unpack`](super::unpack) reads.
    pub(crate) fn pack(&self, sampler: &Sampler, packed: &mut Vec<u8>) {
        let nulls = sampler.null.as_deref().filter(|_| self.nulls > 0).map(|null| (null, self.nulls));
        pack(self.is_sketch(sampler), self.keys.iter().chain(nulls), packed);
    }

    /// In key order.
    fn entries<'a>(&'a self, sampler: &mut Sampler, null: &'a [u8]) -> Vec<(&'a [u8], u64)> {
        let mut entries = self.keys.sorted();
        if self.is_sketch(sampler) {
            let size = (sampler.size - usize::from(self.nulls > 0)).max(1);
            entries = sampler.thinned(entries, self.rows, size);
        }
        if self.nulls > 0 {
            entries.insert(entries.partition_point(|(key, _)| *key < null), (null, self.nulls));
        }
        entries
    }

    fn stride(&self, sampler: &Sampler) -> u32 {
        (self.rows / (sampler.size as u64 * ROWS_PER_KEY)).clamp(1, 1 << 30) as u32
    }

    #[cold]
    fn thin(&mut self, sampler: &mut Sampler) {
        let all = std::mem::take(&mut self.keys);
        for (key, weight) in sampler.thinned(all.sorted(), self.rows, sampler.size) {
            let place = self.keys.place_of(key);
            self.keys.add_at(place, weight);
        }
    }
}

/// The entries of all `summaries`, one after the other, and how many each has.
pub(crate) fn entries_of(
    summaries: &[Summary],
    encoder: &KeyEncoder,
    sampler: &mut Sampler,
) -> Result<(Entries, Vec<usize>)> {
    let null = sampler.null.clone().unwrap_or_default();
    let (mut keys, mut weights, mut lengths) = (vec![], vec![], vec![]);
    for summary in summaries {
        let entries = summary.entries(sampler, &null);
        lengths.push(entries.len());
        keys.extend(entries.iter().map(|(key, _)| *key));
        weights.extend(entries.iter().map(|(_, weight)| *weight));
    }
    Ok((Entries { keys: encoder.decode(keys)?, weights }, lengths))
}
