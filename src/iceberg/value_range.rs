//! What metadata proves about a column's values in a file or manifest.

use std::ops::RangeInclusive;

use super::data_file::DataFile;
use super::datum::Datum;
use super::manifest_list::PartitionSummary;
use super::schema::{FieldId, Type};
use super::transform::Transform;

#[derive(Clone, Debug)]
pub(crate) struct ValueRange {
    pub(crate) may_be_null: bool,
    pub(crate) may_be_nan: bool,
    /// Whether there may be a value that is neither NULL nor NaN. The bounds are about those.
    pub(crate) may_have_value: bool,
    pub(crate) lower: Option<Datum>,
    pub(crate) upper: Option<Datum>,
    /// The column's type, a number of buckets, and the buckets that its values fall in.
    pub(super) buckets: Vec<(Type, i32, RangeInclusive<i64>)>,
}

impl ValueRange {
    pub(super) fn any(may_be_nan: bool) -> Self {
        Self { may_be_null: true, may_be_nan, may_have_value: true, lower: None, upper: None, buckets: vec![] }
    }

    pub(super) fn exactly(value: Option<&Datum>) -> Self {
        let ordered = value.filter(|value| !value.is_nan());
        Self {
            may_be_null: value.is_none(),
            may_have_value: ordered.is_some(),
            lower: ordered.cloned(),
            upper: ordered.cloned(),
            ..Self::any(value.is_some_and(Datum::is_nan))
        }
    }

    pub(super) fn of_summary(source: &Type, transform: &Transform, summary: &PartitionSummary) -> Self {
        let Some(of) = transform.result_type(source) else { return Self::any(true) };
        let (lower, upper) = decode_bounds(&summary.lower, &summary.upper, &of);
        let may_be_nan = of.is_floating() && summary.contains_nan != Some(false);
        Self { may_be_null: summary.contains_null, lower, upper, ..Self::any(may_be_nan) }
    }

    pub(super) fn of_metrics(id: FieldId, of: &Type, file: &DataFile) -> Self {
        let Some(metrics) = file.metrics.get(&id) else { return Self::any(of.is_floating()) };
        let rows = file.record_count as i64;
        let (lower, upper) = decode_bounds(&metrics.lower, &metrics.upper, of);
        let unordered = metrics.nulls.unwrap_or(0).saturating_add(metrics.nans.unwrap_or(0));
        Self {
            // Some writers leave the rows of a NULL struct out of its fields' counts.
            may_be_null: metrics.nulls != Some(0) || metrics.values.is_some_and(|values| values != rows),
            may_have_value: unordered != rows || lower.is_some(),
            lower,
            upper,
            ..Self::any(of.is_floating() && metrics.nans != Some(0) && metrics.nulls != Some(rows))
        }
    }

    /// For a column that has no NaN. NULL counts as a value, as it does for an equality delete.
    pub(super) fn may_share_value(&self, other: &Self) -> bool {
        let is_below = |low: &Self, high: &Self| {
            low.upper
                .as_ref()
                .zip(high.lower.as_ref())
                .and_then(|(a, b)| a.compare(b))
                .is_some_and(|order| order.is_lt())
        };
        (self.may_be_null && other.may_be_null)
            || (self.may_have_value && other.may_have_value && !is_below(self, other) && !is_below(other, self))
    }

    /// Adds what the values of a partition field say about its source column.
    pub(super) fn narrow_by_partition(&mut self, of: &Type, transform: &Transform, partition: Self) {
        if matches!(transform, Transform::Void | Transform::Unknown(_)) {
            return;
        }
        self.may_be_null &= partition.may_be_null;
        self.may_be_nan &= partition.may_be_nan;
        self.may_have_value &= partition.may_have_value;
        if let (Transform::Bucket(count), Some(Datum::Long(first)), Some(Datum::Long(last))) =
            (transform, &partition.lower, &partition.upper)
        {
            self.buckets.push((of.clone(), *count, *first..=*last));
        }
        let (lower, upper) = transform.source_bounds(of, partition.lower.as_ref(), partition.upper.as_ref());
        self.lower = self.lower.take().into_iter().chain(lower).max_by(Datum::total_cmp);
        self.upper = self.upper.take().into_iter().chain(upper).min_by(Datum::total_cmp);
    }
}

fn decode_bounds(lower: &Option<Vec<u8>>, upper: &Option<Vec<u8>>, of: &Type) -> (Option<Datum>, Option<Datum>) {
    let decode = |bound: &Option<Vec<u8>>| Datum::from_bytes(bound.as_ref()?, of);
    match (decode(lower), decode(upper)) {
        // Writers disagree on the order of UUIDs.
        (lower, upper) if *of == Type::Uuid && lower != upper => (None, None),
        // A writer that let NaN into one bound cannot be trusted with the other.
        (lower, upper) if lower.iter().chain(&upper).any(Datum::is_nan) => (None, None),
        (Some(lower), Some(upper)) if lower.compare(&upper).is_some_and(|order| order.is_gt()) => (None, None),
        bounds => bounds,
    }
}
