//! A table's metadata file. Keys that Serac does not know are kept as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::sync::{Arc, OnceLock};

use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, not_impl_err};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::schema::{FieldId, Schema, Type};
use super::transform::Transform;
use crate::runtime::ErrorKind;

pub(crate) const NEWEST_FORMAT_VERSION: u8 = 3;
pub(crate) const MAIN_BRANCH: &str = "main";
/// The kinds of a [`SnapshotRef`].
pub(crate) const BRANCH: &str = "branch";
pub(crate) const TAG: &str = "tag";
pub(super) const FIRST_PARTITION_FIELD_ID: FieldId = 1000;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_METADATA_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TableMetadata {
    pub(crate) format_version: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) table_uuid: Option<String>,
    pub(crate) location: String,
    #[serde(default)]
    pub(crate) last_sequence_number: i64,
    pub(crate) last_updated_ms: i64,
    pub(crate) last_column_id: FieldId,
    pub(crate) current_schema_id: i32,
    pub(crate) schemas: Vec<Schema>,
    pub(crate) default_spec_id: i32,
    pub(crate) partition_specs: Vec<PartitionSpec>,
    #[serde(default)]
    pub(crate) last_partition_id: FieldId,
    #[serde(default)]
    pub(crate) default_sort_order_id: i32,
    #[serde(default)]
    pub(crate) sort_orders: Vec<SortOrder>,
    #[serde(default)]
    pub(crate) properties: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) current_snapshot_id: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) next_row_id: Option<i64>,
    #[serde(default)]
    pub(crate) refs: BTreeMap<String, SnapshotRef>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) snapshots: Vec<Arc<Snapshot>>,
    #[serde(default)]
    pub(crate) snapshot_log: Vec<SnapshotLogEntry>,
    #[serde(default)]
    pub(crate) metadata_log: Vec<MetadataLogEntry>,
    #[serde(flatten)]
    pub(crate) other: Map<String, Value>,
    /// The branch whose head stands in [`Self::current_snapshot_id`], unless that is main. Never stored.
    #[serde(skip)]
    pub(crate) branch: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionSpec {
    pub(crate) spec_id: i32,
    pub(crate) fields: Vec<PartitionField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionField {
    pub(crate) name: String,
    pub(crate) transform: Transform,
    #[serde(default = "no_source", skip_serializing_if = "is_no_source")]
    pub(crate) source_id: FieldId,
    /// In the place of `source_id`, for a transform of several columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) source_ids: Vec<FieldId>,
    #[serde(default)]
    pub(crate) field_id: FieldId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SortOrder {
    pub(crate) order_id: i32,
    pub(crate) fields: Vec<SortField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SortField {
    pub(crate) transform: Transform,
    #[serde(default = "no_source", skip_serializing_if = "is_no_source")]
    pub(crate) source_id: FieldId,
    /// In the place of `source_id`, for a transform of several columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) source_ids: Vec<FieldId>,
    pub(crate) direction: Direction,
    pub(crate) null_order: NullOrder,
}

/// No column has this id, so nothing is concluded from such a field, and nothing written by it.
fn no_source() -> FieldId {
    -1
}

fn is_no_source(id: &FieldId) -> bool {
    *id == no_source()
}

/// One source is kept as `source-id`, which every reader knows.
fn settle_sources(one: &mut FieldId, several: &mut Vec<FieldId>) -> Result<()> {
    match several[..] {
        [] if is_no_source(one) => return exec_err!("a partition or sort field has no source column"),
        [] => {}
        [only] => (*one, *several) = (only, vec![]),
        _ => *one = no_source(),
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Direction {
    Asc,
    Desc,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum NullOrder {
    NullsFirst,
    NullsLast,
}

/// It is shared by the versions of its table, so that a commit does not copy, compare or encode a long history anew.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub(crate) snapshot_id: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent_snapshot_id: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sequence_number: Option<i64>,
    pub(crate) timestamp_ms: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) manifest_list: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) summary: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) schema_id: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) first_row_id: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) added_rows: Option<i64>,
    #[serde(flatten)]
    pub(crate) other: Map<String, Value>,
    #[serde(skip)]
    pub(crate) json: Encoded,
}

/// A snapshot's text, once it has been needed. It has no part in a comparison.
#[derive(Debug, Default, Eq)]
pub(crate) struct Encoded(OnceLock<String>);

impl PartialEq for Encoded {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotRef {
    pub(crate) snapshot_id: i64,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    #[serde(flatten)]
    pub(crate) other: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotLogEntry {
    pub(crate) timestamp_ms: i64,
    pub(crate) snapshot_id: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct MetadataLogEntry {
    pub(crate) timestamp_ms: i64,
    pub(crate) metadata_file: String,
}

impl TableMetadata {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let json = match bytes.starts_with(&GZIP_MAGIC) {
            true => {
                serde_json::from_reader(std::io::BufReader::new(MultiGzDecoder::new(bytes).take(MAX_METADATA_BYTES)))
            }
            false => serde_json::from_slice(bytes),
        };
        Self::from_json(json.map_err(invalid)?)
    }

    pub(crate) fn from_json(mut json: Map<String, Value>) -> Result<Self> {
        if let Some(version) = json.get("format-version").and_then(Value::as_i64)
            && !(1..=NEWEST_FORMAT_VERSION.into()).contains(&version)
        {
            return not_impl_err!("Iceberg format version {version} is not supported; Serac knows versions 1 to 3");
        }
        json.retain(|_, value| !value.is_null());
        lift_v1_keys(&mut json);
        let mut metadata: Self = serde_json::from_value(json.into()).map_err(invalid)?;
        for field in metadata.partition_specs.iter_mut().flat_map(|spec| &mut spec.fields) {
            settle_sources(&mut field.source_id, &mut field.source_ids)?;
        }
        for field in metadata.sort_orders.iter_mut().flat_map(|order| &mut order.fields) {
            settle_sources(&mut field.source_id, &mut field.source_ids)?;
        }
        metadata.fill_gaps();
        metadata.check_references()?;
        Ok(metadata)
    }

    pub(crate) fn encode(&self, gzip: bool) -> Result<Vec<u8>> {
        let rest = Self { snapshots: vec![], ..self.clone() };
        let mut text = match (self.format_version == 1).then(|| json!(rest)) {
            Some(Value::Object(mut json)) => {
                json.remove("last-sequence-number");
                json.insert("schema".into(), json!(self.schema()));
                json.insert("partition-spec".into(), json!(self.spec().fields));
                serde_json::to_vec(&json)
            }
            _ => serde_json::to_vec(&rest),
        }
        .map_err(invalid)?;
        let snapshots = self.snapshots.iter().map(|own| own.json.0.get_or_init(|| json!(own).to_string()).as_str());
        // They go in the place of the closing brace.
        text.pop();
        text.reserve(snapshots.clone().map(|own| own.len() + 1).sum::<usize>() + 32);
        for part in [r#","snapshots":["#].into_iter().chain(Itertools::intersperse(snapshots, ",")).chain(["]}"]) {
            text.extend_from_slice(part.as_bytes());
        }
        if !gzip {
            return Ok(text);
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&text)?;
        Ok(encoder.finish()?)
    }

    pub(crate) fn schema(&self) -> &Schema {
        let current = self.schemas.iter().find(|schema| schema.schema_id == self.current_schema_id);
        current.expect("checked when the metadata was read")
    }

    /// The spec that new files follow.
    pub(crate) fn spec(&self) -> &PartitionSpec {
        self.spec_by_id(self.default_spec_id).expect("checked when the metadata was read")
    }

    pub(crate) fn spec_by_id(&self, id: i32) -> Result<&PartitionSpec> {
        let spec = self.partition_specs.iter().find(|spec| spec.spec_id == id);
        spec.ok_or_else(|| ErrorKind::Corrupt.error(format!("the table has no partition spec {id}")))
    }

    pub(crate) fn sort_fields(&self) -> &[SortField] {
        let order = self.sort_orders.iter().find(|order| order.order_id == self.default_sort_order_id);
        order.map_or(&[], |order| &order.fields)
    }

    pub(crate) fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshot_by_id(self.current_snapshot_id?)
    }

    /// The current snapshot's, if its summary says.
    pub(crate) fn data_file_count(&self) -> Option<usize> {
        self.snapshot().map_or(Some(0), |snapshot| snapshot.summary.get("total-data-files")?.parse().ok())
    }

    /// Whether the two differ only in what a catalog fills in.
    pub(crate) fn has_same_content(&self, other: &Self) -> bool {
        let ids = |metadata: &Self| metadata.snapshots.iter().map(|own| own.snapshot_id).collect::<BTreeSet<_>>();
        (self.format_version, self.schema(), self.spec(), self.sort_fields(), &self.properties, &self.refs, ids(self))
            == (
                other.format_version,
                other.schema(),
                other.spec(),
                other.sort_fields(),
                &other.properties,
                &other.refs,
                ids(other),
            )
    }

    /// The newest schema that has a field, which may since have been dropped.
    pub(crate) fn schema_with(&self, id: FieldId) -> Option<&Schema> {
        std::iter::once(self.schema()).chain(self.schemas.iter().rev()).find(|schema| schema.path_of(id).is_some())
    }

    pub(crate) fn type_of(&self, id: FieldId) -> Option<Type> {
        Some(self.schema_with(id)?.path_of(id)?.field.field_type)
    }

    /// The type of each of a spec's values; `None` where it cannot be known.
    pub(crate) fn partition_types(&self, spec: &PartitionSpec) -> Vec<Option<Type>> {
        let result_type = |field: &PartitionField| match self.type_of(field.source_id) {
            Some(source) => field.transform.result_type(&source),
            None => (field.transform == Transform::Void).then_some(Type::Int),
        };
        spec.fields.iter().map(result_type).collect()
    }

    fn fill_gaps(&mut self) {
        self.current_snapshot_id = self.current_snapshot_id.filter(|id| *id != -1);
        self.name_main_branch();
        for spec in &mut self.partition_specs {
            for (field, id) in spec.fields.iter_mut().zip(FIRST_PARTITION_FIELD_ID..) {
                field.field_id = if field.field_id == 0 { id } else { field.field_id };
                self.last_partition_id = self.last_partition_id.max(field.field_id);
            }
        }
        self.last_partition_id = self.last_partition_id.max(FIRST_PARTITION_FIELD_ID - 1);
        if self.sort_orders.is_empty() {
            self.sort_orders.push(SortOrder::default());
        }
    }

    fn check_references(&self) -> Result<()> {
        if !self.schemas.iter().any(|schema| schema.schema_id == self.current_schema_id) {
            return exec_err!("its current schema, {}, is missing", self.current_schema_id);
        }
        if let (Some(id), None) = (self.current_snapshot_id, self.snapshot()) {
            return exec_err!("its current snapshot, {id}, is missing");
        }
        if let Some(main) = self.refs.get(MAIN_BRANCH).filter(|main| Some(main.snapshot_id) != self.current_snapshot_id)
        {
            return exec_err!("its current snapshot is not that of its branch {MAIN_BRANCH}, {}", main.snapshot_id);
        }
        self.spec_by_id(self.default_spec_id)?;
        self.check_counters()
    }

    /// Each must have room to grow.
    fn check_counters(&self) -> Result<()> {
        const MOST_ID: i32 = i32::MAX - (1 << 20);
        let mut ids = [self.last_column_id, self.last_partition_id]
            .into_iter()
            .chain(self.schemas.iter().map(|schema| schema.schema_id))
            .chain(self.partition_specs.iter().map(|spec| spec.spec_id))
            .chain(self.sort_orders.iter().map(|order| order.order_id));
        match ids.any(|id| id > MOST_ID) || self.last_sequence_number.max(self.next_row_id.unwrap_or(0)) > i64::MAX / 2
        {
            true => exec_err!("an id, its last sequence number or its next row id is out of range"),
            false => Ok(()),
        }
    }
}

impl PartitionSpec {
    pub(crate) fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }
}

fn invalid(error: serde_json::Error) -> DataFusionError {
    exec_datafusion_err!("it is not valid Iceberg metadata: {error}")
}

/// Format v1 may give one schema and one spec in place of lists of them.
fn lift_v1_keys(json: &mut Map<String, Value>) {
    if let Some(schema) = json.remove("schema") {
        json.entry("current-schema-id").or_insert(schema["schema-id"].as_i64().unwrap_or(0).into());
        json.entry("schemas").or_insert(json!([schema]));
    }
    if let Some(fields) = json.remove("partition-spec") {
        json.entry("default-spec-id").or_insert(0.into());
        json.entry("partition-specs").or_insert(json!([{"spec-id": 0, "fields": fields}]));
    }
}

pub(crate) const CREATED_BY: &str = concat!("datafusion-serac version ", env!("CARGO_PKG_VERSION"));

pub(crate) fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
