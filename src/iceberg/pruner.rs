//! Evaluating predicates over the metadata of files and manifests.

use std::collections::HashMap;

use datafusion::common::{Result, ScalarValue};

use super::data_file::DataFile;
use super::manifest_list::ManifestFile;
use super::metadata::{PartitionField, TableMetadata};
use super::predicate::{Outcomes, Predicate};
use super::schema::{FieldId, FieldPath, Type};
use super::value_range::ValueRange;
use crate::layout::{Edge, ValueSet};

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

    /// The values that a file may have in each of these columns, NaN aside.
    pub(crate) fn bounds(&self, columns: &[FieldPath], file: &DataFile) -> Result<Vec<ValueSet>> {
        let of_column = |path: &FieldPath| {
            let (range, field) = (self.range_in_file(path.field.id, file), path.field.to_arrow());
            let null = ScalarValue::try_from(field.data_type())?;
            let [lower, upper] = [range.lower, range.upper].map(|bound| bound?.to_scalar(field.data_type()).ok());
            let start = lower.map_or(Edge::after(null.clone()), Edge::before);
            let values = range.may_have_value.then(|| ValueSet::between(start, upper.map(Edge::after)));
            Ok(ValueSet::of(range.may_be_null.then_some(null)).combined(&values.unwrap_or_default(), |a, b| a || b))
        };
        columns.iter().map(of_column).collect()
    }

    fn partition_fields(&self, spec_id: i32) -> impl Iterator<Item = &PartitionField> {
        self.metadata.spec_by_id(spec_id).into_iter().flat_map(|spec| &spec.fields)
    }
}
