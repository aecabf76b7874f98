//! The share of the queries that must read a file, by its bounds or by a sample of its rows.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use itertools::Itertools;

use super::extent::{Condition, Extent, FIRST_VALUE_SLOT};
use super::space::Space;
use super::values::ValueSet;
use super::workload::Workload;

pub(crate) struct Scorer {
    space: Space,
    conditions: Vec<Condition>,
}

impl Scorer {
    /// For the log's own queries.
    pub(crate) fn new(sample: &[ArrayRef], workload: &Workload) -> Result<Self> {
        let space = Space::new(sample, workload, None)?;
        Ok(Self { conditions: space.as_logged(), space })
    }

    /// For queries like the log's, and others than cells are cut for.
    pub(crate) fn of_likely(sample: &[ArrayRef], workload: &Workload) -> Result<Self> {
        let space = Space::new(sample, workload, None)?;
        Ok(Self { conditions: space.likely(workload, 1), space })
    }

    /// For each file, given its bounds in each column.
    pub(crate) fn by_bounds(&self, files: &[Vec<ValueSet>]) -> Result<Vec<f64>> {
        let mut extents = vec![Extent::empty(self.space.ranks.len()); files.len()];
        for column in 0..self.space.ranks.len() {
            let spans = self.space.spans_of(column, &files.iter().map(|bounds| &bounds[column]).collect_vec())?;
            for (extent, spans) in extents.iter_mut().zip(spans) {
                spans.into_iter().for_each(|span| extent.add_span(column, span));
            }
        }
        Ok(extents.iter().map(|extent| extent.readers(&self.conditions)).collect())
    }

    /// For each row, given the file that each is in.
    pub(crate) fn by_rows(&self, columns: &[ArrayRef], files: &[u32]) -> Result<Vec<f64>> {
        let count = files.iter().max().map_or(0, |last| *last as usize + 1);
        let mut extents = vec![Extent::empty(columns.len()); count];
        for (column, slots) in self.space.slots(columns)?.into_iter().enumerate() {
            slots.into_iter().zip(files).for_each(|(slot, file)| extents[*file as usize].add_slot(column, slot));
        }
        let shares = extents.iter().map(|extent| extent.readers(&self.conditions)).collect_vec();
        Ok(files.iter().map(|file| shares[*file as usize]).collect())
    }

    /// The weight of each term of the log's queries, and the ranges of its filters: a column, and the shares of its
    /// values that lie below the range and up to its end.
    pub(crate) fn boxes(&self) -> impl Iterator<Item = (f64, Vec<(usize, [f32; 2])>)> {
        self.conditions.iter().flat_map(move |condition| {
            condition.terms.iter().map(move |term| {
                let ranges = term.iter().flat_map(|test| {
                    let ranks = &self.space.ranks[test.column];
                    let nulls = ranks.share_below(FIRST_VALUE_SLOT);
                    let share =
                        move |edge| (ranks.share_below(edge) - nulls).max(0.0) / (1.0 - nulls).max(f32::EPSILON);
                    test.spans.iter().map(move |span| (test.column, span.map(share)))
                });
                (condition.weight, ranges.collect())
            })
        })
    }
}
