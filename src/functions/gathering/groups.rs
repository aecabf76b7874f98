//! Statistics of many groups at once.

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};
use datafusion::arrow::compute::concat;
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use itertools::Itertools;

use super::{Gathering, Input};
use crate::distribution::{Sampler, StoredStatistics, Summary};

const BYTES_AT_ONCE: usize = 1 << 20;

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
    #[inline]
    fn change(&mut self, group: usize, change: impl FnOnce(&mut Summary, &mut Sampler)) {
        let summary = &mut self.summaries[group];
        let before = summary.memory_size();
        change(summary, &mut self.gathering.sampler);
        self.bytes = self.bytes + summary.memory_size() - before;
    }

    /// `rows` are the places of the statistics to add, with their groups.
    fn merge(&mut self, statistics: &ArrayRef, rows: impl Iterator<Item = (usize, usize)>) -> Result<()> {
        let StoredStatistics { keys, weights, values } = StoredStatistics::read(statistics)?;
        let keys = self.gathering.encoder.encode(&self.gathering.columns(keys))?;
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
        let passes = |row: usize| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
        let rows = groups.iter().copied().enumerate().filter(|(row, _)| passes(*row));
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
        self.merge(&states[0], groups.iter().copied().enumerate())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let summaries = emit_to.take_needed(&mut self.summaries);
        self.bytes -= summaries.iter().map(Summary::memory_size).sum::<usize>();
        // A few at a time, so that they are freed as the result grows.
        let (mut rest, mut results) = (summaries.into_iter(), vec![]);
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
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut each, rows) = (self.gathering.clone().of_groups(), (0..values[0].len()).collect_vec());
        each.update_batch(values, &rows, filter, rows.len())?;
        each.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.summaries.capacity() * size_of::<Summary>() + self.bytes
    }
}
