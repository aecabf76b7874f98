//! Values and filters as slots of a sample's ranks, where they are quick to compare.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::{Result, ScalarValue};
use itertools::Itertools;

use super::cuts::Cut;
use super::extent::{Condition, Span, Test};
use super::values::{Edge, ValueSet};
use super::workload::{Filter, Workload};
use crate::layout::cells::Ranks;

const RESOLUTION: usize = 4096;

/// Each constant of the queries and each cut has a slot of its own.
pub(crate) struct Space {
    pub(crate) ranks: Vec<Ranks>,
    /// The workload's queries, in order. Their weights add up to 1.
    pub(super) conditions: Vec<Condition>,
    pub(super) guide: Option<Cut<u16>>,
    /// The share of the weight that filters each column.
    pub(super) uses: Vec<f64>,
}

impl Space {
    pub(crate) fn new(sample: &[ArrayRef], workload: &Workload, cuts: Option<&Cut>) -> Result<Self> {
        let mut edges: Vec<Vec<&Edge>> = vec![vec![]; sample.len()];
        for filter in workload.0.iter().flat_map(|query| query.filters()) {
            edges[filter.column].extend(filter.values.iter().flat_map(|values| &values.0));
        }
        let mut marks = edges.iter().map(|own| own.iter().map(|edge| &edge.value).collect_vec()).collect_vec();
        cuts.iter().flat_map(|cuts| cuts.all()).for_each(|cut| marks[cut.column].push(&cut.at.value));
        let ranks = sample.iter().zip(&marks).map(|(column, marks)| Ranks::with_marks(column, RESOLUTION, marks));
        let ranks: Vec<_> = ranks.try_collect()?;

        let slots = ranks.iter().zip(&edges).map(|(ranks, edges)| slots_of(ranks, edges.iter().copied()));
        let mut slots: Vec<_> = slots.map_ok(Vec::into_iter).try_collect()?;
        let mut test = |filter: &Filter| {
            let spans = match &filter.values {
                Some(values) => spans(values, &mut slots[filter.column]),
                None => spans_at_shares(&ranks[filter.column], &filter.shares),
            };
            let is_anywhere = filter.values.is_none() && filter.shares.is_empty();
            Test { column: filter.column, spans, free_width: is_anywhere.then_some(filter.width) }
        };
        let total = workload.weight();
        let conditions = workload.0.iter().map(|query| Condition {
            weight: query.weight / total,
            terms: query.terms.iter().map(|term| term.iter().map(&mut test).collect()).collect(),
        });
        let conditions = conditions.collect();
        let threshold = |column: usize, edge: &Edge| {
            Some((column, slots_of(&ranks[column], [edge]).ok()?[0] + u16::from(edge.is_after)))
        };
        let guide = cuts.and_then(|cuts| cuts.map(&threshold));
        Ok(Self { ranks, conditions, guide, uses: workload.uses(sample.len()) })
    }

    pub(crate) fn slots(&self, columns: &[ArrayRef]) -> Result<Vec<Vec<u16>>> {
        self.ranks.iter().zip(columns).map(|(ranks, column)| ranks.slots(column)).collect()
    }

    /// The spans of each of these sets of one column's values.
    pub(super) fn spans_of(&self, column: usize, sets: &[&ValueSet]) -> Result<Vec<Vec<Span>>> {
        let mut slots = slots_of(&self.ranks[column], sets.iter().flat_map(|values| &values.0))?.into_iter();
        Ok(sets.iter().map(|values| spans(values, &mut slots)).collect())
    }

    /// Gives each filter its `shares`. `workload` is the one that this space was made of.
    pub(crate) fn anchor(&self, workload: &mut Workload) {
        let filters = workload.0.iter_mut().flat_map(|query| query.terms.iter_mut().flatten());
        for (filter, test) in filters.zip(self.conditions.iter().flat_map(|own| own.terms.iter().flatten())) {
            let edges = test.spans.iter().flatten().filter(|edge| **edge != u16::MAX);
            filter.shares = edges.map(|edge| self.ranks[test.column].share_below(*edge)).collect();
        }
    }
}

fn slots_of<'a>(ranks: &Ranks, edges: impl IntoIterator<Item = &'a Edge>) -> Result<Vec<u16>> {
    match edges.into_iter().map(|edge| edge.value.clone()).collect_vec() {
        none if none.is_empty() => Ok(vec![]),
        values => ranks.slots(&ranks.in_own_type(&ScalarValue::iter_to_array(values)?)?),
    }
}

/// Takes the slot of each edge's value from `slots`. An even slot holds other values too, so it is never cut through.
fn spans(values: &ValueSet, slots: &mut impl Iterator<Item = u16>) -> Vec<Span> {
    let place = |(at, (edge, slot)): (usize, (&Edge, u16))| {
        slot + u16::from(if slot % 2 == 1 { edge.is_after } else { at % 2 == 1 })
    };
    values.0.iter().zip(slots).enumerate().map(place).chain([u16::MAX]).tuples().map(|(a, b)| [a, b]).collect()
}

fn spans_at_shares(ranks: &Ranks, shares: &[f32]) -> Vec<Span> {
    let edges = shares.iter().map(|share| ranks.edge_at(*share)).chain([u16::MAX]);
    edges.tuples().map(|(start, end)| if start < end { [start, end] } else { [start | 1, (start | 1) + 1] }).collect()
}
