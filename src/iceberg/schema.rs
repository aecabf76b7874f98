//! Iceberg's types and schemas, and their JSON form.

use std::fmt;

use datafusion::common::{Result, not_impl_err, plan_err};
use itertools::Itertools;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

pub(crate) type FieldId = i32;

pub(crate) const MAX_NESTING: usize = 32;
/// A column of NULLs takes this many bytes for each row.
pub(crate) const MAX_FIXED_LENGTH: i32 = 0xf_ffff;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Date,
    Time,
    Timestamp {
        nanos: bool,
        zoned: bool,
    },
    String,
    Uuid,
    Fixed(i32),
    Binary,
    Unknown,
    Struct(Vec<Field>),
    /// The element.
    List(Box<Field>),
    /// The key and the value.
    Map(Box<[Field; 2]>),
    /// Serac carries the values of these two, and does not look inside them.
    Variant,
    /// `geometry` or `geography`, by its name with its parameters.
    Shape(String),
    /// A type with no Arrow form, kept by name so that it can be refused by name.
    Unsupported(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Field {
    pub(crate) id: FieldId,
    pub(crate) name: String,
    pub(crate) required: bool,
    #[serde(rename = "type")]
    pub(crate) field_type: Type,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) doc: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) initial_default: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) write_default: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "type", rename = "struct")]
pub(crate) struct Schema {
    #[serde(default)]
    pub(crate) schema_id: i32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) identifier_field_ids: Vec<FieldId>,
    pub(crate) fields: Vec<Field>,
}

/// A field that is reached through structs alone, so that each row has one value of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FieldPath {
    /// The index in the schema, then in each struct.
    pub(crate) indexes: Vec<usize>,
    pub(crate) names: Vec<String>,
    pub(crate) field: Field,
}

impl FieldPath {
    pub(crate) fn name(&self) -> String {
        self.names.join(".")
    }
}

impl Schema {
    pub(crate) fn path_of(&self, id: FieldId) -> Option<FieldPath> {
        fn search(fields: &[Field], id: FieldId) -> Option<FieldPath> {
            fields.iter().enumerate().find_map(|(index, field)| {
                let mut path = match &field.field_type {
                    _ if field.id == id => FieldPath { indexes: vec![], names: vec![], field: field.clone() },
                    Type::Struct(children) => search(children, id)?,
                    _ => return None,
                };
                path.indexes.insert(0, index);
                path.names.insert(0, field.name.clone());
                Some(path)
            })
        }
        search(&self.fields, id)
    }

    /// The field that a user means by these names, at any depth.
    pub(crate) fn find(&self, names: &[String]) -> Result<&Field> {
        let mut fields = self.fields.as_slice();
        let mut found = None;
        for name in names {
            let Some(field) = fields.iter().find(|field| field.name == *name) else {
                let known = fields.iter().map(|field| format!("\"{}\"", field.name)).join(", ");
                let hint = if fields.is_empty() { String::new() } else { format!("; expected one of: {known}") };
                return plan_err!("there is no column \"{}\"{hint}", names.join("."));
            };
            fields = field.field_type.children();
            found = Some(field);
        }
        found.map_or_else(|| plan_err!("a column name is empty"), Ok)
    }

    /// A field that rows can be partitioned, sorted or clustered by.
    pub(crate) fn find_key(&self, names: &[String]) -> Result<FieldPath> {
        let field = self.find(names)?;
        match self.path_of(field.id) {
            Some(path) if field.field_type.is_primitive() && field.field_type != Type::Unknown => Ok(path),
            Some(path) => plan_err!("column \"{}\" has the type {}, which has no order", path.name(), field.field_type),
            None => plan_err!("column \"{}\" is inside a list or map, so it has no order", names.join(".")),
        }
    }

    /// Every field at every depth, parents first.
    pub(crate) fn all_fields(&self) -> Vec<&Field> {
        self.fields.iter().flat_map(Field::with_descendants).collect()
    }

    /// Refuses what this format version, or Serac, cannot hold.
    pub(crate) fn validate(&self, format_version: u8) -> Result<()> {
        fn check(fields: &[Field], depth: usize, format_version: u8) -> Result<()> {
            if let Some(name) = fields.iter().map(|field| &field.name).duplicates().next() {
                return plan_err!("column \"{name}\" appears twice");
            }
            for Field { name, field_type, initial_default, write_default, .. } in fields {
                let needs_v3 = |what: &str| {
                    plan_err!("column \"{name}\" has {what}, which needs the table property 'format-version' = '3'")
                };
                match field_type {
                    _ if depth > MAX_NESTING => return plan_err!("types may nest at most {MAX_NESTING} deep"),
                    Type::Unsupported(other) => {
                        return not_impl_err!("column \"{name}\" has the type {other}, which Serac does not support");
                    }
                    Type::Struct(children) if children.is_empty() => {
                        return plan_err!("column \"{name}\" is a struct with no field, which Parquet cannot store");
                    }
                    Type::Unknown | Type::Timestamp { nanos: true, .. } | Type::Variant | Type::Shape(_)
                        if format_version < 3 =>
                    {
                        return needs_v3(&format!("the type {field_type}"));
                    }
                    _ if format_version < 3 && (initial_default.is_some() || write_default.is_some()) => {
                        return needs_v3("a default value");
                    }
                    _ => check(field_type.children(), depth + 1, format_version)?,
                }
            }
            Ok(())
        }
        check(&self.fields, 1, format_version)
    }
}

impl Field {
    pub(crate) fn optional(id: FieldId, name: impl Into<String>, field_type: Type) -> Self {
        Self {
            id,
            name: name.into(),
            required: false,
            field_type,
            doc: None,
            initial_default: None,
            write_default: None,
        }
    }

    pub(crate) fn required(id: FieldId, name: impl Into<String>, field_type: Type) -> Self {
        Self { required: true, ..Self::optional(id, name, field_type) }
    }

    /// Whether it has no NOT NULL, DEFAULT or COMMENT.
    pub(crate) fn is_bare(&self) -> bool {
        !self.required && self.write_default.is_none() && self.doc.is_none()
    }

    pub(crate) fn with_descendants(&self) -> Vec<&Self> {
        let descendants = self.field_type.children().iter().flat_map(Self::with_descendants);
        std::iter::once(self).chain(descendants).collect()
    }
}

/// Numbers fields as Iceberg does: siblings first, then their children.
pub(crate) fn assign_ids(fields: &mut [Field], last_id: &mut FieldId) {
    for field in fields.iter_mut() {
        *last_id += 1;
        field.id = *last_id;
    }
    fields.iter_mut().for_each(|field| assign_ids(field.field_type.children_mut(), last_id));
}

impl Type {
    pub(crate) fn list(element: Self) -> Self {
        Self::List(Box::new(Field::optional(0, "element", element)))
    }

    pub(crate) fn map(key: Self, value: Self) -> Self {
        Self::Map(Box::new([Field::required(0, "key", key), Field::optional(0, "value", value)]))
    }

    pub(crate) fn children(&self) -> &[Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(entry) => entry.as_slice(),
            _ => &[],
        }
    }

    pub(crate) fn children_mut(&mut self) -> &mut [Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_mut(element),
            Self::Map(entry) => entry.as_mut_slice(),
            _ => &mut [],
        }
    }

    /// Whether the files of a column of this type can be read as `wider`, which may be the same primitive type.
    pub(super) fn widens_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::Int, Self::Long) | (Self::Float, Self::Double) => true,
            (Self::Decimal { precision, scale }, Self::Decimal { precision: more, scale: same }) => {
                more >= precision && scale == same
            }
            _ => wider.is_primitive() && (self == wider || *self == Self::Unknown),
        }
    }

    /// Whether its values are single, and have an order.
    pub(crate) fn is_primitive(&self) -> bool {
        !matches!(self, Self::Struct(_) | Self::List(_) | Self::Map(_) | Self::Variant | Self::Shape(_))
    }

    pub(crate) fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    fn from_name(name: &str) -> Option<Self> {
        let within = |open: &str, close: char| name.strip_prefix(open)?.strip_suffix(close);
        if let Some((precision, scale)) = within("decimal(", ')').and_then(|numbers| numbers.split_once(',')) {
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            return (1..=38).contains(&precision).then_some(Self::Decimal { precision, scale });
        }
        if let Some(length) = within("fixed[", ']') {
            return length
                .trim()
                .parse()
                .ok()
                .filter(|length| (1..=MAX_FIXED_LENGTH).contains(length))
                .map(Self::Fixed);
        }
        if matches!(name.split('(').next(), Some("geometry" | "geography")) {
            return Some(Self::Shape(name.into()));
        }
        let timestamps = [(false, false), (false, true), (true, false), (true, true)];
        [Self::Boolean, Self::Int, Self::Long, Self::Float, Self::Double, Self::Date, Self::Time]
            .into_iter()
            .chain([Self::String, Self::Uuid, Self::Binary, Self::Unknown, Self::Variant])
            .chain(timestamps.map(|(nanos, zoned)| Self::Timestamp { nanos, zoned }))
            .find(|known| known.to_string() == name)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::Int => f.write_str("int"),
            Self::Long => f.write_str("long"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Date => f.write_str("date"),
            Self::Time => f.write_str("time"),
            Self::Timestamp { nanos, zoned } => {
                write!(f, "timestamp{}{}", if *zoned { "tz" } else { "" }, if *nanos { "_ns" } else { "" })
            }
            Self::String => f.write_str("string"),
            Self::Uuid => f.write_str("uuid"),
            Self::Fixed(length) => write!(f, "fixed[{length}]"),
            Self::Binary => f.write_str("binary"),
            Self::Unknown => f.write_str("unknown"),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|field| format!("{}: {}", field.name, field.field_type));
                write!(f, "struct<{}>", fields.format(", "))
            }
            Self::List(element) => write!(f, "list<{}>", element.field_type),
            Self::Map(entry) => write!(f, "map<{}, {}>", entry[0].field_type, entry[1].field_type),
            Self::Variant => f.write_str("variant"),
            Self::Shape(name) | Self::Unsupported(name) => f.write_str(name),
        }
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = match self {
            Self::Struct(fields) => json!({"type": "struct", "fields": fields}),
            Self::List(element) => json!({
                "type": "list",
                "element-id": element.id, "element": element.field_type, "element-required": element.required,
            }),
            Self::Map(entry) => json!({
                "type": "map",
                "key-id": entry[0].id, "key": entry[0].field_type,
                "value-id": entry[1].id, "value": entry[1].field_type, "value-required": entry[1].required,
            }),
            primitive => primitive.to_string().into(),
        };
        json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        let child = |name: &str| -> serde_json::Result<Field> {
            let id = FieldId::deserialize(&json[format!("{name}-id")])?;
            let required = name == "key" || bool::deserialize(&json[format!("{name}-required")])?;
            Ok(Field { required, ..Field::optional(id, name, Self::deserialize(&json[name])?) })
        };
        let parsed = match (json.as_str(), json["type"].as_str()) {
            (Some(name), _) => Ok(Self::from_name(name).unwrap_or_else(|| Self::Unsupported(name.into()))),
            (_, Some("struct")) => Vec::deserialize(&json["fields"]).map(Self::Struct),
            (_, Some("list")) => child("element").map(|element| Self::List(element.into())),
            (_, Some("map")) => child("key").and_then(|key| Ok(Self::Map([key, child("value")?].into()))),
            _ => return Err(D::Error::custom(format!("unknown type {json}"))),
        };
        parsed.map_err(D::Error::custom)
    }
}
