//! From what CREATE TABLE says to metadata.

use std::collections::BTreeMap;
use std::mem::discriminant;

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use uuid::Uuid;

use super::java::JavaName;
use super::metadata::{
    FIRST_PARTITION_FIELD_ID, MAIN_BRANCH, NEWEST_FORMAT_VERSION, PartitionField, PartitionSpec, SortField, SortOrder,
    now_ms,
};
use super::properties::{
    BOOKKEEPING_KEYS, CLUSTER_FIELD_IDS, COLUMN_PREFIXES, COMPRESSION_CODEC, FORMAT_VERSION, NAME_MAPPING, OWN_KEYS,
    ROW_LEVEL_MODE,
};
use super::schema::Schema;
use super::*;
use crate::layout::MAX_DIMENSIONS;
use crate::storage::same_location;

#[derive(Clone, Debug, Default)]
pub(crate) struct TableDefinition {
    pub(crate) fields: Vec<Field>,
    pub(crate) partitioning: Vec<Term>,
    pub(crate) clustering: Vec<Vec<String>>,
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) sort_keys: Vec<SortKey>,
    pub(crate) identifier_fields: Vec<Vec<String>>,
    /// Without one, the catalog chooses.
    pub(crate) location: Option<String>,
}

/// A column, or a transform of one, that a table is partitioned or sorted by. A column's name converts into one.
#[derive(Clone, Debug)]
pub struct Term {
    pub(crate) transform: Transform,
    pub(crate) column: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct SortKey {
    pub(crate) term: Term,
    pub(crate) direction: Direction,
    pub(crate) null_order: NullOrder,
}

impl TableDefinition {
    /// The format version that the table will have, in place of one that has `existing`.
    pub(crate) fn format_version(&self, existing: Option<&TableMetadata>) -> Result<u8> {
        let default = existing.map_or(2, |metadata| metadata.format_version);
        self.properties.get(FORMAT_VERSION).map_or(Ok(default), |text| parse_format_version(text))
    }

    /// That of another table, without what belongs to its files and its history.
    pub(crate) fn like(other: &TableMetadata) -> Result<Self> {
        let names = |id: FieldId| other.schema().path_of(id).map(|path| path.names);
        let term = |id, transform: &Transform| names(id).map(|column| Term { transform: transform.clone(), column });
        let in_use = other.spec().fields.iter().filter(|field| field.transform != Transform::Void);
        let sort_key = |field: &super::metadata::SortField| {
            let term = term(field.source_id, &field.transform)?;
            Some(SortKey { term, direction: field.direction, null_order: field.null_order })
        };
        let mut properties = other.properties.clone();
        properties.retain(|key, _| {
            let is_own = [NAME_MAPPING, CLUSTER_FIELD_IDS, "gc.enabled"].contains(&key.as_str())
                || BOOKKEEPING_KEYS.contains(&key.as_str());
            !(is_own || (key.starts_with("write.") && key.ends_with(".path")))
        });
        properties.insert(FORMAT_VERSION.into(), other.format_version.to_string());
        Ok(Self {
            fields: other.schema().fields.clone(),
            partitioning: in_use.filter_map(|field| term(field.source_id, &field.transform)).collect(),
            clustering: other.clustering()?.into_iter().map(|path| path.names).collect(),
            properties,
            sort_keys: other.sort_fields().iter().filter_map(sort_key).collect(),
            identifier_fields: other.schema().identifier_field_ids.iter().filter_map(|id| names(*id)).collect(),
            location: None,
        })
    }

    pub(crate) fn create(self) -> Result<TableMetadata> {
        let properties = [(ROW_LEVEL_MODE, "auto"), (COMPRESSION_CODEC, "zstd")];
        let blank = TableMetadata {
            format_version: self.format_version(None)?,
            table_uuid: Some(Uuid::new_v4().to_string()),
            location: self.location.clone().unwrap_or_default(),
            last_updated_ms: now_ms(),
            last_partition_id: FIRST_PARTITION_FIELD_ID - 1,
            sort_orders: vec![SortOrder::default()],
            properties: properties.map(|(key, value)| (key.into(), value.into())).into(),
            ..TableMetadata::default()
        };
        self.apply(blank, &[])
    }

    /// The table with this definition, no rows, and its history.
    pub(crate) fn replace(self, old: &TableMetadata) -> Result<TableMetadata> {
        if self.location.as_ref().is_some_and(|location| !same_location(location, &old.location)) {
            return plan_err!("the table is at {}, and cannot be given another LOCATION; drop it first", old.location);
        }
        let mut metadata = old.clone();
        metadata.current_snapshot_id = None;
        metadata.refs.remove(MAIN_BRANCH);
        metadata.properties.retain(|key, _| key != NAME_MAPPING && key != CLUSTER_FIELD_IDS);
        self.apply(metadata, &old.schema().fields)
    }

    fn apply(mut self, mut metadata: TableMetadata, old_fields: &[Field]) -> Result<TableMetadata> {
        if self.fields.is_empty() {
            return plan_err!("a table needs at least one column");
        }
        let version = self.format_version(Some(&metadata))?;
        metadata.upgrade(version)?;
        let before = metadata.clone();
        number_fields(&mut self.fields, old_fields, &mut metadata.last_column_id);
        metadata.set_schema(Schema { fields: self.fields, ..Schema::default() })?;
        // Java refuses any change of properties while a metrics mode names a column that is gone.
        let names = metadata.schema().java_names();
        let [metrics_prefix, ..] = COLUMN_PREFIXES;
        let is_gone = |column: &str| names.iter().all(|name| name.text != column);
        metadata.properties.retain(|key, _| !key.strip_prefix(metrics_prefix).is_some_and(is_gone));
        let columns = self.partitioning.iter_mut().map(|term| &mut term.column).chain(&mut self.clustering);
        columns.for_each(|names| metadata.schema().respell(names));
        let mut partition_fields = vec![];
        for term in &self.partitioning {
            partition_fields.push(metadata.partition_field(term, None, &partition_fields)?);
        }
        metadata.set_spec(partition_fields);
        metadata.set_sort_order(&self.sort_keys)?;
        if !self.identifier_fields.is_empty() {
            metadata = metadata.altered(&[Alteration::SetIdentifierFields(self.identifier_fields)])?;
        }
        metadata.set_properties(self.properties)?;
        metadata.set_clustering(&self.clustering)?;
        metadata.validate_properties()?;
        metadata.check_java_can_load(&before)?;
        Ok(metadata)
    }
}

/// A field keeps the id of the old one of its name, if that one's files can be read as it. Siblings are numbered first.
fn number_fields(fields: &mut [Field], old_fields: &[Field], last_id: &mut FieldId) {
    let is_same = |old: &Field, new: &Field| {
        let is_same_nesting =
            !new.field_type.children().is_empty() && discriminant(&old.field_type) == discriminant(&new.field_type);
        old.name == new.name && (is_same_nesting || old.field_type.widens_to(&new.field_type))
    };
    let kept = fields.iter().map(|field| old_fields.iter().find(|old| is_same(old, field))).collect_vec();
    for (field, old) in fields.iter_mut().zip(&kept) {
        *last_id += FieldId::from(old.is_none());
        field.id = old.map_or(*last_id, |old| old.id);
    }
    for (field, old) in fields.iter_mut().zip(kept) {
        number_fields(field.field_type.children_mut(), old.map_or(&[], |old| old.field_type.children()), last_id);
    }
}

fn parse_format_version(text: &str) -> Result<u8> {
    match text.trim().parse() {
        Ok(version @ 1..=NEWEST_FORMAT_VERSION) => Ok(version),
        _ => plan_err!("the table property '{FORMAT_VERSION}' takes 1, 2 or 3, not '{text}'"),
    }
}

impl TableMetadata {
    fn upgrade(&mut self, version: u8) -> Result<()> {
        if version < self.format_version {
            return plan_err!("a table cannot go back from format version {} to {version}", self.format_version);
        }
        self.format_version = version;
        self.table_uuid.get_or_insert_with(|| Uuid::new_v4().to_string());
        self.next_row_id = (version >= 3).then(|| self.next_row_id.unwrap_or(0));
        Ok(())
    }

    pub(super) fn set_properties(&mut self, properties: BTreeMap<String, String>) -> Result<()> {
        for (key, value) in properties {
            match key.as_str() {
                FORMAT_VERSION => self.upgrade(parse_format_version(&value)?)?,
                CLUSTER_FIELD_IDS | properties::CLUSTER_QUERIES | properties::CLUSTER_CUTS => {
                    return plan_err!("'{key}' cannot be set as a property; use CLUSTER BY");
                }
                properties::ENCRYPTION_KEY_ID => {
                    return plan_err!("'{key}' cannot be set: Serac does not support encryption");
                }
                own if own.starts_with("serac.") && !OWN_KEYS.contains(&own) => {
                    return plan_err!("unknown table property '{key}'; expected one of: {}", OWN_KEYS.join(", "));
                }
                _ => drop(self.properties.insert(key, value)),
            }
        }
        Ok(())
    }

    pub(super) fn set_schema(&mut self, mut schema: Schema) -> Result<()> {
        schema.validate(self.format_version)?;
        let is_same =
            |old: &&Schema| old.fields == schema.fields && old.identifier_field_ids == schema.identifier_field_ids;
        if let Some(old) = self.schemas.iter().find(is_same) {
            self.current_schema_id = old.schema_id;
        } else {
            schema.schema_id = next_id(self.schemas.iter().map(|old| old.schema_id));
            self.current_schema_id = schema.schema_id;
            self.schemas.push(schema);
        }
        self.extend_name_mapping()
    }

    pub(super) fn set_spec(&mut self, fields: Vec<PartitionField>) {
        if let Some(old) = self.partition_specs.iter().find(|old| old.fields == fields) {
            self.default_spec_id = old.spec_id;
        } else {
            self.default_spec_id = next_id(self.partition_specs.iter().map(|old| old.spec_id));
            self.partition_specs.push(PartitionSpec { spec_id: self.default_spec_id, fields });
        }
    }

    pub(super) fn set_sort_order(&mut self, keys: &[SortKey]) -> Result<()> {
        let field = |key: &SortKey| {
            let (source_id, transform) = (self.resolve(&key.term)?.field.id, key.term.transform.clone());
            Ok(SortField {
                transform,
                source_id,
                source_ids: vec![],
                direction: key.direction,
                null_order: key.null_order,
            })
        };
        let fields: Vec<_> = keys.iter().map(field).collect::<Result<_>>()?;
        if let Some(old) = self.sort_orders.iter().find(|old| old.fields == fields) {
            self.default_sort_order_id = old.order_id;
        } else {
            let unused = next_id(self.sort_orders.iter().map(|old| old.order_id)).max(1);
            self.default_sort_order_id = if fields.is_empty() { 0 } else { unused };
            self.sort_orders.push(SortOrder { order_id: self.default_sort_order_id, fields });
        }
        Ok(())
    }

    pub(super) fn set_clustering(&mut self, columns: &[Vec<String>]) -> Result<()> {
        let paths = self.schema().find_clustering(columns)?;
        self.forget_learned();
        match paths.iter().map(|path| path.field.id).join(",") {
            none if none.is_empty() => self.properties.remove(CLUSTER_FIELD_IDS),
            ids => self.properties.insert(CLUSTER_FIELD_IDS.into(), ids),
        };
        Ok(())
    }

    pub(super) fn resolve(&self, term: &Term) -> Result<FieldPath> {
        let path = self.schema().find_key(&term.column)?;
        if let Transform::Bucket(..=0) | Transform::Truncate(..=0) = term.transform {
            return plan_err!("{} takes a number from 1 to {}", term.transform, i32::MAX);
        }
        match term.transform.result_type(&path.field.field_type) {
            Some(_) => Ok(path),
            None => plan_err!(
                "{} does not apply to column \"{}\", a {}",
                term.transform,
                path.name(),
                path.field.field_type
            ),
        }
    }

    /// A new field for a spec that already has `siblings`.
    pub(super) fn partition_field(
        &mut self,
        term: &Term,
        name: Option<String>,
        siblings: &[PartitionField],
    ) -> Result<PartitionField> {
        let source = self.resolve(term)?;
        let (source_id, transform) = (source.field.id, term.transform.clone());
        let is_time = |transform: &Transform| {
            matches!(transform, Transform::Year | Transform::Month | Transform::Day | Transform::Hour)
        };
        let overlaps = |other: &&PartitionField| {
            other.source_id == source_id
                && (other.transform == transform || is_time(&other.transform) && is_time(&transform))
        };
        if let Some(other) = siblings.iter().find(overlaps) {
            return plan_err!(
                "the table is already partitioned by {} of column \"{}\"",
                other.transform,
                source.name()
            );
        }
        let is_named = name.is_some();
        let mut name = name.unwrap_or_else(|| match &transform {
            Transform::Identity => source.name(),
            Transform::Bucket(count) if !self.partition_specs.is_empty() => format!("{}_bucket_{count}", source.name()),
            Transform::Truncate(width) if !self.partition_specs.is_empty() => {
                format!("{}_trunc_{width}", source.name())
            }
            Transform::Bucket(_) => format!("{}_bucket", source.name()),
            Transform::Truncate(_) => format!("{}_trunc", source.name()),
            time => format!("{}_{time}", source.name()),
        });
        let earlier = || self.partition_specs.iter().flat_map(|spec| &spec.fields);
        let field_id =
            match earlier().find(|old| old.source_id == source_id && old.transform == transform && old.name == name) {
                Some(old) if self.format_version >= 2 => old.field_id,
                _ => self.last_partition_id + 1,
            };
        // Java puts the fields of all specs in one struct.
        let is_past_name = |name: &str| earlier().any(|old| old.name == name && old.field_id != field_id);
        if !is_named && is_past_name(&name) {
            name = format!("{name}_{field_id}");
        }
        let is_other_column =
            |own: &JavaName| own.text == name && (own.id != source_id || transform != Transform::Identity);
        if is_past_name(&name)
            || siblings.iter().any(|other| other.name == name)
            || self.schema().java_names().iter().any(is_other_column)
        {
            return plan_err!(
                "the partition field name \"{name}\" is taken; give another with ADD PARTITION FIELD … AS name"
            );
        }
        self.last_partition_id = self.last_partition_id.max(field_id);
        Ok(PartitionField { name, transform, source_id, source_ids: vec![], field_id })
    }
}

impl Schema {
    pub(crate) fn find_clustering(&self, columns: &[Vec<String>]) -> Result<Vec<FieldPath>> {
        if columns.len() > MAX_DIMENSIONS {
            return plan_err!("a table can be clustered by at most {MAX_DIMENSIONS} columns, not {}", columns.len());
        }
        if let Some(twice) = columns.iter().duplicates().next() {
            return plan_err!("clustering column \"{}\" appears twice", twice.join("."));
        }
        if matches!(columns, [only] if only[..] == ["auto"] && self.find(only).is_err()) {
            return plan_err!(
                "AUTO needs a log to learn from: ALTER TABLE … CLUSTER BY AUTO FROM (SELECT query_text FROM …)"
            );
        }
        columns.iter().map(|names| self.find_key(names)).collect()
    }
}

fn next_id(ids: impl Iterator<Item = i32>) -> i32 {
    ids.max().map_or(0, |last| last + 1)
}
