//! The filters of a log's queries, as far as bounds can check them.

use itertools::Itertools;

use super::values::ValueSet;

/// What a query asks of one column. The first of its three forms that it has counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Filter {
    pub(crate) column: usize,
    pub(crate) values: Option<ValueSet>,
    /// The share of the table's rows below each edge of the values. It stays when ERASE has removed those.
    pub(crate) shares: Vec<f32>,
    /// A range with this share of the rows, anywhere: its constant was a parameter.
    pub(crate) width: f32,
}

/// A row matches if it passes all the filters of any term.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Query {
    pub(crate) weight: f64,
    pub(crate) terms: Vec<Vec<Filter>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Workload(pub(crate) Vec<Query>);

impl Query {
    pub(crate) fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.terms.iter().flatten()
    }

    /// Equal for queries that differ only in their constants.
    pub(super) fn shape(&self) -> Vec<Vec<(usize, [bool; 3])>> {
        let form = |filter: &Filter| {
            let edges = filter.values.as_ref().map_or(&[][..], |values| &values.0);
            let is_open = edges.len().max(filter.shares.len()) % 2 == 1;
            let is_point = edges.len() > 1 && edges[0].value == edges[1].value;
            (filter.column, [is_open, is_point, edges.first().is_some_and(|first| first.value.is_null())])
        };
        self.terms.iter().map(|term| term.iter().map(form).collect()).collect()
    }
}

impl Workload {
    /// At most `count` of the queries, with weights such that each shape keeps its share.
    pub(crate) fn thinned(&self, count: usize) -> Self {
        if self.0.len() <= count {
            return self.clone();
        }
        let (step, mut passed) = (self.weight() / count as f64, 0.5f64);
        let pick = |query: &Query| {
            let before = passed.floor();
            passed += query.weight / step;
            (passed.floor() > before).then(|| Query { weight: (passed.floor() - before) * step, ..query.clone() })
        };
        Self(self.0.iter().sorted_by_cached_key(|query| query.shape()).filter_map(pick).collect())
    }

    /// As one of `count` hash buckets of a column sees it: a query for a few values reads only theirs. The weight that
    /// goes elsewhere becomes a query without terms, which reads nothing.
    pub(crate) fn in_a_bucket(mut self, column: usize, count: usize) -> Self {
        let values = |filter: &Filter| match &filter.values {
            Some(ValueSet(edges)) => {
                edges.chunks(2).all(|span| matches!(span, [a, b] if a.value == b.value)).then_some(edges.len() / 2)
            }
            None => (filter.width == 0.0
                && filter.shares.chunks(2).all(|span| span.len() == 2 && span[1] - span[0] < 0.01))
            .then_some((filter.shares.len() / 2).max(1)),
        };
        let mut elsewhere = 0.0;
        for query in self.0.iter_mut().filter(|query| !query.terms.is_empty()) {
            let of_term = |term: &Vec<Filter>| values(term.iter().find(|filter| filter.column == column)?);
            if let Some(values) = query.terms.iter().map(of_term).sum::<Option<usize>>() {
                let missed = query.weight * (1.0 - 1.0 / count as f64).powi(values.max(1) as i32);
                (query.weight, elsewhere) = (query.weight - missed, elsewhere + missed);
            }
        }
        self.0.extend((elsewhere > 0.0).then_some(Query { weight: elsewhere, terms: vec![] }));
        self
    }

    pub(crate) fn weight(&self) -> f64 {
        self.0.iter().map(|query| query.weight).sum()
    }

    /// For each column, the share of the weight that filters it.
    pub(crate) fn uses(&self, columns: usize) -> Vec<f64> {
        let (mut uses, total) = (vec![0.0; columns], self.weight());
        for query in &self.0 {
            query.filters().map(|filter| filter.column).unique().for_each(|at| uses[at] += query.weight / total);
        }
        uses
    }

    /// With only the filters of these columns, which are numbered by their places there.
    pub(crate) fn on_columns(&self, columns: &[usize]) -> Self {
        let moved = |filter: &Filter| {
            Some(Filter { column: columns.iter().position(|column| *column == filter.column)?, ..filter.clone() })
        };
        let query = |query: &Query| Query {
            weight: query.weight,
            terms: query.terms.iter().map(|term| term.iter().filter_map(moved).collect()).collect(),
        };
        Self(self.0.iter().map(query).collect())
    }
}
