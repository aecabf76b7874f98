//! Statistics of many groups at once.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::concat;
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use itertools::Itertools;

use super::common::{Gathering, Input};
use crate::layout::{Sampler, StoredStatistics, Summary, pack, unpack};

const BYTES_AT_ONCE: usize = 1 << 20;
/// An allocator rounds many small blocks up, and keeps some of those that they have outgrown.
const ALLOCATOR_SLACK_DIVISOR: usize = 3;

struct Groups {
    gathering: Gathering,
    summaries: Vec<Summary>,
    /// What the summaries hold, beside themselves.
    bytes: usize,
}

impl Gathering {
    pub(in crate::functions) fn of_groups(self) -> Box<dyn GroupsAccumulator> {
        Box::new(Groups { gathering: self, summaries: vec![], bytes: 0 })
    }
}

impl Groups {
    #[inline(always)]
    fn change<T>(&mut self, group: usize, change: impl FnOnce(&mut Summary, &mut Sampler) -> T) -> T {
        let summary = &mut self.summaries[group];
        let before = summary.memory_size();
        let result = change(summary, &mut self.gathering.sampler);
        self.bytes = self.bytes + summary.memory_size() - before;
        result
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<Summary> {
        let summaries = emit_to.take_needed(&mut self.summaries);
        self.bytes -= summaries.iter().map(Summary::memory_size).sum::<usize>();
        summaries
    }

    /// `rows` are the places of the statistics to add, with their groups.
    fn merge(&mut self, statistics: &ArrayRef, rows: impl Iterator<Item = (usize, usize)>) -> Result<()> {
        let StoredStatistics { keys, weights, values } = StoredStatistics::read(statistics)?;
        let keys = self.gathering.encoder.encode(&[keys])?;
        for (value, group) in rows.filter_map(|(row, group)| Some((values[row].as_ref()?, group))) {
            self.change(group, |summary, sampler| {
                if value.is_sketch {
                    summary.become_sketch();
                }
                value.entries.clone().for_each(|at| summary.add(keys.row(at).data(), weights[at], sampler));
            });
        }
        Ok(())
    }
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.summaries.resize_with(group_count, Summary::default);
        let rows = groups.iter().copied().enumerate().filter(|(row, _)| passes(filter, *row));
        if self.gathering.input == Input::Statistics {
            return self.merge(&values[0], rows);
        }
        let keys = self.gathering.encoder.encode(&values[1..])?;
        for (row, group) in rows {
            self.change(group, |summary, sampler| summary.observe_row(keys.row(row).data(), sampler));
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.summaries.resize_with(group_count, Summary::default);
        for (state, group) in states[0].as_binary::<i64>().iter().zip(groups) {
            let (is_sketch, mut entries) = unpack(state.unwrap_or_default());
            self.change(*group, |summary, sampler| {
                if is_sketch {
                    summary.become_sketch();
                }
                entries.try_for_each(|entry| entry.map(|(key, weight)| summary.add(key, weight, sampler)))
            })?;
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        // A few at a time, so that they are freed as the result grows.
        let (mut rest, mut results) = (self.take(emit_to).into_iter(), vec![]);
        while results.is_empty() || rest.len() > 0 {
            let mut bytes = 0;
            let has_room = |summary: &Summary| {
                bytes += size_of::<Summary>() + summary.memory_size();
                bytes < BYTES_AT_ONCE
            };
            results.push(self.gathering.results_of(&rest.by_ref().take_while_inclusive(has_room).collect_vec())?);
        }
        drop(rest);
        Ok(concat(&results.iter().map(AsRef::as_ref).collect_vec())?)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(states(self.take(emit_to), |summary, packed| summary.pack(&self.gathering.sampler, packed)))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        if self.gathering.input != Input::Statistics {
            let (keys, is_sketch) =
                (self.gathering.encoder.encode(&values[1..])?, self.gathering.sampler.always_samples());
            return Ok(states(keys.iter().enumerate(), |(row, key), packed| {
                pack(is_sketch, passes(filter, row).then_some((key.data(), 1)), packed)
            }));
        }
        let (mut each, rows) = (self.gathering.clone().of_groups(), (0..values[0].len()).collect_vec());
        each.update_batch(values, &rows, filter, rows.len())?;
        each.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.summaries.capacity() * size_of::<Summary>() + self.bytes + self.bytes / ALLOCATOR_SLACK_DIVISOR
    }
}

#[inline]
fn passes(filter: Option<&BooleanArray>, row: usize) -> bool {
    filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
}

fn states<T>(items: impl IntoIterator<Item = T>, pack: impl Fn(T, &mut Vec<u8>)) -> Vec<ArrayRef> {
    let (mut packed, mut ends) = (vec![], vec![0]);
    for item in items {
        pack(item, &mut packed);
        ends.push(packed.len() as i64);
    }
    packed.shrink_to_fit();
    vec![Arc::new(LargeBinaryArray::new(OffsetBuffer::new(ends.into()), packed.into(), None))]
}
