//! What metadata proves about a column's values in a file or manifest.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::manifest_list::{ManifestFile, PartitionSummary};
use super::predicate::Outcomes;
use super::{DataFile, Datum, FieldId, PartitionField, Predicate, TableMetadata, Transform, Type};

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

/// Evaluates predicates over a table's metadata.
pub(crate) struct Pruner<'a> {
    metadata: &'a TableMetadata,
    types: HashMap<FieldId, &'a Type>,
}

impl<'a> Pruner<'a> {
    pub(crate) fn new(metadata: &'a TableMetadata) -> Self {
        let types = metadata.schema().all_fields().into_iter().map(|field| (field.id, &field.field_type));
        Self { metadata, types: types.collect() }
    }

    pub(crate) fn file(&self, predicate: &Predicate, file: &DataFile) -> Outcomes {
        predicate.evaluate(&|id| self.range_in_file(id, file))
    }

    pub(super) fn manifest(&self, predicate: &Predicate, manifest: &ManifestFile) -> Outcomes {
        predicate.evaluate(&|id| {
            let Some(of) = self.types.get(&id) else { return ValueRange::any(true) };
            let mut range = ValueRange::any(of.is_floating());
            for (field, summary) in self.partition_fields(manifest.spec_id).zip(manifest.partitions.iter().flatten()) {
                if field.source_id == id {
                    range.narrow_by_partition(
                        of,
                        &field.transform,
                        ValueRange::of_summary(of, &field.transform, summary),
                    );
                }
            }
            range
        })
    }

    pub(crate) fn range_in_file(&self, id: FieldId, file: &DataFile) -> ValueRange {
        let Some(of) = self.types.get(&id).filter(|of| of.is_primitive()) else { return ValueRange::any(true) };
        let mut range = ValueRange::of_metrics(id, of, file);
        for (field, value) in self.partition_fields(file.spec_id).zip(&file.partition) {
            if field.source_id == id {
                range.narrow_by_partition(of, &field.transform, ValueRange::exactly(value.as_ref()));
            }
        }
        range
    }

    fn partition_fields(&self, spec_id: i32) -> impl Iterator<Item = &PartitionField> {
        self.metadata.spec_by_id(spec_id).into_iter().flat_map(|spec| &spec.fields)
    }
}

impl ValueRange {
    fn any(may_be_nan: bool) -> Self {
        Self { may_be_null: true, may_be_nan, may_have_value: true, lower: None, upper: None, buckets: vec![] }
    }

    fn exactly(value: Option<&Datum>) -> Self {
        let ordered = value.filter(|value| !value.is_nan());
        Self {
            may_be_null: value.is_none(),
            may_have_value: ordered.is_some(),
            lower: ordered.cloned(),
            upper: ordered.cloned(),
            ..Self::any(value.is_some_and(Datum::is_nan))
        }
    }

    fn of_summary(source: &Type, transform: &Transform, summary: &PartitionSummary) -> Self {
        let Some(of) = transform.result_type(source) else { return Self::any(true) };
        let (lower, upper) = decode_bounds(&summary.lower, &summary.upper, &of);
        let may_be_nan = of.is_floating() && summary.contains_nan != Some(false);
        Self { may_be_null: summary.contains_null, lower, upper, ..Self::any(may_be_nan) }
    }

    fn of_metrics(id: FieldId, of: &Type, file: &DataFile) -> Self {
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

    /// Adds what the values of a partition field say about its source column.
    fn narrow_by_partition(&mut self, of: &Type, transform: &Transform, partition: Self) {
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
