//! A table's entry in Glue: the pointer to its metadata, and a copy of its columns for Athena and Lake Formation.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::iceberg::{Field, TableMetadata, Type};

const TABLE_TYPE: &str = "table_type";
const RETIRED: &str = "RENAMED";
const METADATA_LOCATION: &str = "metadata_location";
/// The parts of an entry that an update must send again, or lose.
const KEPT_PARTS: [&str; 7] =
    ["Description", "Owner", "Retention", "Parameters", "PartitionKeys", "StorageDescriptor", "TableType"];
const LONGEST_COMMENT: usize = 255;

/// As Glue gives it.
pub(super) struct Entry(pub(super) Value);

impl Entry {
    pub(super) fn name(&self) -> &str {
        self.0["Name"].as_str().unwrap_or_default()
    }

    /// `None` unless it is an Iceberg table.
    pub(super) fn metadata_file(&self) -> Option<&str> {
        let parameters = &self.0["Parameters"];
        parameters[TABLE_TYPE].as_str().filter(|kind| kind.eq_ignore_ascii_case("iceberg"))?;
        parameters[METADATA_LOCATION].as_str()
    }

    pub(super) fn version(&self) -> Option<&str> {
        self.0["VersionId"].as_str()
    }

    /// The same entry, as a request has it.
    pub(super) fn input(&self, name: &str) -> Value {
        let mut input = json!({"Name": name, "TableType": "EXTERNAL_TABLE"});
        for part in KEPT_PARTS.into_iter().filter(|part| !self.0[part].is_null()) {
            input[part] = self.0[part].clone();
        }
        input
    }

    /// The entry as no engine takes it for a table, and so none commits to it.
    pub(super) fn retired(&self) -> Value {
        let mut input = self.input(self.name());
        input["Parameters"][TABLE_TYPE] = RETIRED.into();
        input
    }

    pub(super) fn is_retired(&self) -> bool {
        self.0["Parameters"][TABLE_TYPE] == RETIRED
    }

    /// The entry with a new metadata file.
    pub(super) fn pointing(&self, name: &str, file: &str, metadata: &TableMetadata) -> Value {
        let mut input = self.input(name);
        let previous = self.metadata_file().map(|previous| ("previous_metadata_location", previous));
        for (key, value) in [(TABLE_TYPE, "ICEBERG"), (METADATA_LOCATION, file)].into_iter().chain(previous) {
            input["Parameters"][key] = value.into();
        }
        input["StorageDescriptor"]["Location"] = metadata.location.as_str().into();
        input["StorageDescriptor"]["Columns"] = self.columns(metadata).into();
        input
    }

    /// Dropped columns follow the current ones, since old snapshots show them.
    fn columns(&self, metadata: &TableMetadata) -> Vec<Value> {
        let current = metadata.schema().fields.iter().map(|field| (field, true));
        let past = metadata.schemas.iter().flat_map(|schema| &schema.fields).map(|field| (field, false));
        let old = self.0["StorageDescriptor"]["Columns"].as_array().map_or(&[][..], Vec::as_slice);
        let column = |(field, is_current): (&Field, bool)| {
            let mut column = json!({"Name": field.name, "Type": type_name(&field.field_type), "Parameters": {
                "iceberg.field.id": field.id.to_string(),
                "iceberg.field.optional": (!field.required).to_string(),
                "iceberg.field.current": is_current.to_string(),
            }});
            // People also write comments in Glue itself.
            let in_glue = old.iter().find(|old| old["Name"] == field.name).and_then(|old| old["Comment"].as_str());
            if let Some(comment) = field.doc.as_deref().or(in_glue) {
                column["Comment"] =
                    String::from_iter(comment.replace(char::is_control, " ").chars().take(LONGEST_COMMENT)).into();
            }
            column
        };
        current.chain(past).unique_by(|(field, _)| field.name.to_lowercase()).map(column).collect()
    }
}

/// As Hive spells it.
fn type_name(of: &Type) -> String {
    match of {
        Type::Long => "bigint".into(),
        Type::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        Type::Time | Type::Uuid => "string".into(),
        Type::Timestamp { .. } => "timestamp".into(),
        Type::Fixed(_) => "binary".into(),
        Type::Struct(fields) => {
            let mut fields = fields.iter().map(|field| format!("{}:{}", field.name, type_name(&field.field_type)));
            format!("struct<{}>", fields.join(","))
        }
        Type::List(element) => format!("array<{}>", type_name(&element.field_type)),
        Type::Map(entry) => format!("map<{},{}>", type_name(&entry[0].field_type), type_name(&entry[1].field_type)),
        same => same.to_string(),
    }
}
