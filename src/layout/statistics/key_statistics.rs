//! The statistics of one group of many rows.

use std::sync::Arc;
use std::{iter, slice};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{sort_to_indices, take_arrays};
use datafusion::common::Result;

use super::entries::Entries;
use super::summary::{MOST_KEYS_IN_AUTO_MAP, Sampler, Summary, entries_of};
use super::tally::Tally;
use crate::layout::keys::{KeyEncoder, row_order};
use crate::runtime::StatisticsType;

/// For one group of many rows, which it counts a batch at a time.
pub(crate) struct KeyStatistics {
    sampler: Sampler,
    encoder: Arc<KeyEncoder>,
    state: State,
}

enum State {
    Counting(Tally),
    /// Reading a tally empties it, and only a window frame counts on after that.
    Counted(Entries),
    Sampling(Summary),
}

impl KeyStatistics {
    pub(crate) fn new(sampler: Sampler, encoder: Arc<KeyEncoder>) -> Result<Self> {
        let state = match sampler.mode {
            StatisticsType::Sketch => State::Sampling(Summary::default()),
            _ => State::Counting(Tally::new(&encoder)?),
        };
        Ok(Self { sampler, encoder, state })
    }

    pub(crate) fn is_sketch(&self) -> bool {
        matches!(self.state, State::Sampling(_))
    }

    pub(crate) fn memory_size(&self) -> usize {
        match &self.state {
            State::Counting(tally) => tally.memory_size(),
            State::Counted(Entries { keys, weights }) => {
                keys.iter().map(|column| column.get_array_memory_size()).sum::<usize>() + size_of_val(&weights[..])
            }
            State::Sampling(sketch) => sketch.memory_size(),
        }
    }

    pub(crate) fn observe(&mut self, columns: &[ArrayRef]) -> Result<()> {
        match &mut self.state {
            State::Sampling(sketch) => sketch.observe_batch(columns, &self.encoder, &mut self.sampler),
            _ => self.count(columns, iter::repeat(1)),
        }
    }

    pub(crate) fn merge(&mut self, entries: &Entries, is_sketch: bool) -> Result<()> {
        if is_sketch {
            self.start_sampling()?;
        }
        match &mut self.state {
            State::Sampling(sketch) => {
                for (key, weight) in self.encoder.encode(&entries.keys)?.iter().zip(&entries.weights) {
                    sketch.add(key.data(), *weight, &mut self.sampler);
                }
                Ok(())
            }
            _ => self.count(&entries.keys, entries.weights.iter().copied()),
        }
    }

    /// In no particular order.
    pub(crate) fn entries(&mut self) -> Result<Entries> {
        let entries = match &mut self.state {
            State::Sampling(sketch) => {
                return Ok(entries_of(slice::from_ref(sketch), &self.encoder, &mut self.sampler)?.0);
            }
            State::Counted(entries) => return Ok(entries.clone()),
            State::Counting(tally) => {
                std::mem::replace(tally, Tally::new(&self.encoder)?).into_entries(&self.encoder)?
            }
        };
        self.state = State::Counted(entries.clone());
        Ok(entries)
    }

    pub(crate) fn sorted_entries(&mut self) -> Result<Entries> {
        let Entries { keys, weights } = self.entries()?;
        let order = match keys.as_slice() {
            [only] if only.data_type().is_primitive() => sort_to_indices(only, Some(self.encoder.0.options[0]), None)?,
            _ => row_order(&self.encoder.encode(&keys)?).into(),
        };
        let weights = order.values().iter().map(|row| weights[*row as usize]).collect();
        Ok(Entries { keys: take_arrays(&keys, &order, None)?, weights })
    }

    fn count(&mut self, columns: &[ArrayRef], weights: impl Iterator<Item = u64>) -> Result<()> {
        if let State::Counted(earlier) = &self.state {
            let mut tally = Tally::new(&self.encoder)?;
            tally.add(&self.encoder, &earlier.keys, earlier.weights.iter().copied())?;
            self.state = State::Counting(tally);
        }
        if let State::Counting(tally) = &mut self.state {
            tally.add(&self.encoder, columns, weights)?;
            if self.sampler.mode == StatisticsType::Auto && tally.len() > MOST_KEYS_IN_AUTO_MAP {
                self.start_sampling()?;
            }
        }
        Ok(())
    }

    fn start_sampling(&mut self) -> Result<()> {
        if !self.is_sketch() {
            let (counted, mut sketch) = (self.entries()?, Summary::default());
            sketch.become_sketch();
            self.state = State::Sampling(sketch);
            self.merge(&counted, false)?;
        }
        Ok(())
    }
}
