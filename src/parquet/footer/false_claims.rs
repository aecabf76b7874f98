//! Where a footer's statistics disagree with the values.

use std::cmp::Ordering;

use super::column::Column;
use super::read::Chunk;
use super::scan_chunk::Observed;

/// The side of the data on which a minimum, and a maximum, may not lie.
pub(crate) const INSIDE: [Ordering; 2] = [Ordering::Greater, Ordering::Less];

/// Each has its statistic's name, what is claimed, and what is so.
pub(crate) enum FalseClaim<'a> {
    Count(&'static str, i64, i64),
    Bound(&'static str, &'a [u8], &'a [u8]),
}

impl FalseClaim<'_> {
    pub(crate) fn statistic(&self) -> &'static str {
        let (Self::Count(name, ..) | Self::Bound(name, ..)) = self;
        name
    }
}

/// `rows` are those that the chunk's row group claims.
pub(crate) fn false_claims<'a>(
    column: &Column,
    rows: Option<i64>,
    claims: &'a Chunk,
    actual: &'a Observed,
) -> Vec<FalseClaim<'a>> {
    let counts = [
        ("num_rows", rows, actual.rows),
        ("num_values", claims.values, actual.values),
        ("null_count", claims.nulls, actual.nulls),
        ("distinct_count", claims.distinct, actual.distinct.as_ref().map_or(0, |values| values.len() as i64)),
    ];
    let false_count = |(name, claimed, actual): (_, Option<i64>, _)| {
        Some(FalseClaim::Count(name, claimed.filter(|own| *own != actual)?, actual))
    };
    let mut found: Vec<_> = counts.into_iter().filter_map(false_count).collect();
    for (side, statistic) in ["min", "max"].into_iter().enumerate() {
        let (Some(claimed), Some(actual)) = (&claims.bounds[side].bytes, &actual.bounds[side]) else { continue };
        let is_false = match column.compare(claimed, actual) {
            Some(order) => order == INSIDE[side] || (order.is_ne() && claims.bounds[side].is_exact == Some(true)),
            // Readers must ignore a NaN bound. Bytes that are no value are false.
            None => !column.is_nan(claimed),
        };
        found.extend(is_false.then_some(FalseClaim::Bound(statistic, claimed, actual)));
    }
    found
}
