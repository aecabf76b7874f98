//! RESTORE: a past snapshot becomes the current one, with the columns and the layout that it was written with.

use std::collections::BTreeMap;

use datafusion::common::Result;

use super::history::AsOf;
use super::metadata::TableMetadata;
use super::properties::CLUSTER_FIELD_IDS;
use super::schema::FieldId;
use super::transform::Transform;
use super::version::TableVersion;

/// A snapshot records only its schema, so its summary gets these too, and [`CLUSTER_FIELD_IDS`].
const SPEC_ID: &str = "serac.spec-id";
const SORT_ORDER_ID: &str = "serac.sort-order-id";

impl TableVersion {
    /// The partition spec of a version's newest files, for a snapshot that does not say which one the table had.
    pub(crate) async fn spec_of_files(&self, version: &AsOf) -> Result<Option<i32>> {
        let past = self.metadata.as_of(version)?;
        let Some(snapshot) = past.snapshot().filter(|snapshot| !snapshot.summary.contains_key(SPEC_ID)) else {
            return Ok(None);
        };
        let manifests = self.manifests_of(snapshot).await?;
        let data = manifests.iter().filter(|manifest| !manifest.holds_deletes && manifest.may_have_live_files());
        let newest =
            data.rev().max_by_key(|own| own.added_snapshot_id == snapshot.snapshot_id && own.file_counts[0] != Some(0));
        Ok(newest.map(|manifest| manifest.spec_id))
    }
}

impl TableMetadata {
    pub(super) fn record_layout(&self, summary: &mut BTreeMap<String, String>) {
        summary.insert(SPEC_ID.into(), self.default_spec_id.to_string());
        summary.insert(SORT_ORDER_ID.into(), self.default_sort_order_id.to_string());
        summary.extend(self.properties.get_key_value(CLUSTER_FIELD_IDS).map(|(key, ids)| (key.clone(), ids.clone())));
    }

    /// Makes the table read, and be written, as at `version`.
    pub(super) fn restore(&mut self, version: &AsOf, spec_of_files: Option<i32>) -> Result<()> {
        let past = self.as_of(version)?;
        self.set_current(version)?;
        // A branch shares its columns and layout with main, which must stay as it is.
        if self.branch.is_some() {
            return Ok(());
        }
        self.current_schema_id = past.current_schema_id;
        let recorded = |key: &str| past.snapshot()?.summary.get(key);
        let id_of = |key: &str| recorded(key)?.parse::<i32>().ok();
        if let Some(id) = id_of(SPEC_ID).or(spec_of_files).filter(|id| past.spec_by_id(*id).is_ok()) {
            self.default_spec_id = id;
        }
        if let Some(id) = id_of(SORT_ORDER_ID).filter(|id| past.sort_orders.iter().any(|order| order.order_id == *id)) {
            self.default_sort_order_id = id;
            if self.properties.remove(CLUSTER_FIELD_IDS).as_ref() != recorded(CLUSTER_FIELD_IDS) {
                self.forget_learned();
            }
            self.properties.extend(recorded(CLUSTER_FIELD_IDS).map(|ids| (CLUSTER_FIELD_IDS.into(), ids.clone())));
        }
        self.drop_layout_of_absent_columns()
    }

    fn drop_layout_of_absent_columns(&mut self) -> Result<()> {
        let schema = self.schema().clone();
        let is_there =
            |id: FieldId, transform: &Transform| *transform == Transform::Void || schema.path_of(id).is_some();
        if !self.sort_fields().iter().all(|field| is_there(field.source_id, &field.transform)) {
            self.set_sort_order(&[])?;
        }
        let specs = std::iter::once(self.spec()).chain(self.partition_specs.iter().rev());
        let mut usable =
            specs.filter(|spec| spec.fields.iter().all(|field| is_there(field.source_id, &field.transform)));
        let fields = usable.next().map(|spec| spec.fields.clone()).unwrap_or_default();
        drop(usable);
        self.set_spec(fields);
        Ok(())
    }
}
