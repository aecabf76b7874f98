//! Avro schemas: parsed for reading, and built as JSON for writing.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;
use serde_json::{Value, json};

/// A type, reduced to what decides its encoding.
#[derive(Clone, Debug)]
pub(crate) enum AvroType {
    Null,
    Boolean,
    /// `int`, `long` and `enum`.
    Varint,
    Float,
    Double,
    /// `bytes` and `string`.
    Bytes,
    Fixed(usize),
    Array(Arc<AvroType>),
    Map(Arc<AvroType>),
    Union(Arc<[AvroType]>),
    /// Fields with their Iceberg ids.
    Record(Arc<[(Option<i32>, AvroType)]>),
}

impl AvroType {
    pub(super) fn parse(json: &Value, named: &mut HashMap<String, AvroType>) -> Result<Self> {
        let invalid = || exec_datafusion_err!("invalid Avro type {json}");
        let name = match json {
            Value::Array(branches) => {
                return Ok(Self::Union(branches.iter().map(|branch| Self::parse(branch, named)).try_collect()?));
            }
            Value::String(name) => name,
            _ => json["type"].as_str().ok_or_else(invalid)?,
        };
        let parsed = match name {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "int" | "long" | "enum" => Self::Varint,
            "float" => Self::Float,
            "double" => Self::Double,
            "bytes" | "string" => Self::Bytes,
            "fixed" => Self::Fixed(json["size"].as_u64().ok_or_else(invalid)? as usize),
            "array" => Self::Array(Arc::new(Self::parse(&json["items"], named)?)),
            "map" => Self::Map(Arc::new(Self::parse(&json["values"], named)?)),
            "record" => {
                let mut fields = Vec::new();
                for field in json["fields"].as_array().ok_or_else(invalid)? {
                    let id = field["field-id"].as_i64().map(|id| id as i32);
                    fields.push((id, Self::parse(&field["type"], named)?));
                }
                return Ok(Self::Record(fields.into()));
            }
            // Only fixed types are shared by name; sharing records would let a small schema
            // describe an enormous one.
            other => match named.get(other.rsplit('.').next().unwrap_or(other)) {
                Some(earlier) => earlier.clone(),
                None => return exec_err!("unsupported Avro type '{other}'"),
            },
        };
        if let (Self::Fixed(_), Some(name)) = (&parsed, json["name"].as_str()) {
            named.insert(name.rsplit('.').next().unwrap_or(name).to_owned(), parsed.clone());
        }
        Ok(parsed)
    }
}

pub(crate) fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

pub(crate) fn field(id: i32, name: &str, avro_type: impl Into<Value>) -> Value {
    json!({"name": name, "type": avro_type.into(), "field-id": id})
}

pub(crate) fn optional_field(id: i32, name: &str, avro_type: impl Into<Value>) -> Value {
    json!({"name": name, "type": ["null", avro_type.into()], "default": null, "field-id": id})
}

pub(crate) fn list(element_id: i32, element: impl Into<Value>) -> Value {
    json!({"type": "array", "items": element.into(), "element-id": element_id})
}

/// A map keyed by column id. Its value's field id follows its key's.
pub(crate) fn id_map(key_id: i32, value: &str) -> Value {
    let fields = vec![field(key_id, "key", "int"), field(key_id + 1, "value", value)];
    json!({"type": "array", "logicalType": "map", "items": record(&format!("k{key_id}_v{}", key_id + 1), fields)})
}

/// Escapes what Avro forbids in a name.
pub(crate) fn safe_name(name: &str) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => c.to_string(),
        _ => format!("_x{:X}", u32::from(c)),
    };
    name.chars().enumerate().map(escape).collect()
}

/// The fields that a format version has.
pub(crate) fn in_version(version: u8, fields: impl IntoIterator<Item = (RangeInclusive<u8>, Value)>) -> Vec<Value> {
    fields.into_iter().filter(|(versions, _)| versions.contains(&version)).map(|(_, field)| field).collect()
}
