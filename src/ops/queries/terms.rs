//! A condition as alternatives, each with at most one filter for a column. It may let more rows through than its text.

use itertools::Itertools;

use crate::layout::{Filter, ValueSet};

/// With more alternatives, one box around them all stands in for them.
const MOST_TERMS: usize = 8;
/// Iceberg's Java library gives up on longer IN lists.
const MOST_RANGES: usize = 200;

#[derive(Clone, Debug)]
pub(super) struct Terms(pub(super) Vec<Vec<Filter>>);

impl Terms {
    pub(super) fn any_row() -> Self {
        Self(vec![vec![]])
    }

    pub(super) fn of_values(column: usize, values: ValueSet) -> Self {
        let values = if values.0.len() > 2 * MOST_RANGES { values.hull() } else { values };
        let filter = (!values.0.is_empty()).then(|| Filter { column, values: Some(values), ..Filter::default() });
        Self(filter.into_iter().map(|filter| vec![filter]).collect())
    }

    pub(super) fn of_parameter(column: usize, width: f32) -> Self {
        Self(vec![vec![Filter { column, width, ..Filter::default() }]])
    }

    pub(super) fn is_any_row(&self) -> bool {
        self.0.iter().any(Vec::is_empty)
    }

    pub(super) fn and(self, other: Self) -> Self {
        if self.is_any_row() || other.is_any_row() {
            return if self.is_any_row() { other } else { self };
        }
        let both = |(a, b): (&Vec<Filter>, &Vec<Filter>)| {
            let filters = a.iter().merge_join_by(b, |a, b| a.column.cmp(&b.column));
            let term = filters.map(|both| both.map_any(Filter::clone, Filter::clone).reduce(narrowed));
            Some(term.collect_vec()).filter(|term| term.iter().flat_map(|own| &own.values).all(|set| !set.0.is_empty()))
        };
        Self(self.0.iter().cartesian_product(&other.0).filter_map(both).collect()).limited()
    }

    pub(super) fn or(mut self, other: Self) -> Self {
        if self.is_any_row() || other.is_any_row() {
            return Self::any_row();
        }
        for term in other.0 {
            let is_alike =
                |own: &&mut Vec<Filter>| own.len() == 1 && term.len() == 1 && own[0].column == term[0].column;
            match self.0.iter_mut().find(is_alike) {
                Some(own) => own[0] = widened(&own[0], &term[0]),
                None => self.0.push(term),
            }
        }
        self.limited()
    }

    fn limited(self) -> Self {
        if self.0.len() <= MOST_TERMS {
            return self;
        }
        let around = |a: Vec<Filter>, b: Vec<Filter>| {
            a.iter().filter_map(|a| Some(widened(a, b.iter().find(|b| a.column == b.column)?))).collect()
        };
        Self(self.0.into_iter().reduce(around).into_iter().collect())
    }
}

fn narrowed(a: Filter, b: Filter) -> Filter {
    match (&a.values, &b.values) {
        (Some(own), Some(other)) => Filter { values: Some(own.combined(other, |a, b| a && b)), ..a },
        (Some(_), None) => a,
        (None, Some(_)) => b,
        // Two ends of a range are mostly near each other.
        (None, None) => Filter { width: a.width * b.width / 5.0, ..a },
    }
}

fn widened(a: &Filter, b: &Filter) -> Filter {
    let values = a.values.as_ref().zip(b.values.as_ref()).map(|(a, b)| a.combined(b, |a, b| a || b));
    let values = values.map(|values| if values.0.len() > 2 * MOST_RANGES { values.hull() } else { values });
    Filter { column: a.column, values, width: a.width.max(b.width), ..Filter::default() }
}
