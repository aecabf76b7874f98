//! Sets of a column's values.

use std::cmp::Ordering;

use datafusion::common::ScalarValue;
use itertools::Itertools;

/// A place between values: just before one, or just after it. NULL comes first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    pub(crate) value: ScalarValue,
    pub(crate) is_after: bool,
}

impl Edge {
    pub(crate) fn before(value: ScalarValue) -> Self {
        Self { value, is_after: false }
    }

    pub(crate) fn after(value: ScalarValue) -> Self {
        Self { value, is_after: true }
    }

    pub(crate) fn order(&self, other: &Self) -> Ordering {
        self.value.partial_cmp(&other.value).unwrap_or(Ordering::Equal).then(self.is_after.cmp(&other.is_after))
    }
}

/// The values from the first edge to the second, from the third to the fourth, and so on. The last may be open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ValueSet(pub(crate) Vec<Edge>);

impl ValueSet {
    pub(crate) fn between(start: Edge, end: Option<Edge>) -> Self {
        match &end {
            Some(end) if end.order(&start).is_le() => Self::default(),
            _ => Self([start].into_iter().chain(end).collect()),
        }
    }

    pub(crate) fn of(values: impl IntoIterator<Item = ScalarValue>) -> Self {
        let starts = values.into_iter().map(Edge::before).sorted_by(Edge::order).dedup();
        Self(starts.flat_map(|start| [start.clone(), Edge::after(start.value)]).collect())
    }

    /// The values of which `keeps` is true, given whether each of the two sets has them.
    pub(crate) fn combined(&self, other: &Self, keeps: fn(bool, bool) -> bool) -> Self {
        let [own, others] = [(self, 0), (other, 1)].map(|(set, side)| set.0.iter().map(move |edge| (edge, side)));
        let (mut is_in, mut edges) = ([false; 2], vec![]);
        for (edge, side) in own.merge_by(others, |a, b| a.0.order(b.0).is_le()) {
            is_in[side] ^= true;
            if keeps(is_in[0], is_in[1]) != (edges.len() % 2 == 1) && edges.pop_if(|last| last == edge).is_none() {
                edges.push(edge.clone());
            }
        }
        Self(edges)
    }

    /// One range around all the values.
    pub(crate) fn hull(&self) -> Self {
        let end = self.0.last().filter(|_| self.0.len().is_multiple_of(2));
        Self(self.0.first().into_iter().chain(end).cloned().collect())
    }

    pub(crate) fn has_null(&self) -> bool {
        self.0.first().is_some_and(|first| first.value.is_null() && !first.is_after)
    }
}
