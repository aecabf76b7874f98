//! A table's definition, and conditions on it, as SQL.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;
use serde_json::Value;

use super::datum::{Datum, default_json, default_value};
use super::metadata::{Direction, NullOrder, TableMetadata};
use super::predicate::Predicate;
use super::properties::{BOOKKEEPING_KEYS, CLUSTER_FIELD_IDS, FORMAT_VERSION, NAME_MAPPING};
use super::schema::{Field, FieldId, Type};
use super::transform::Transform;
use crate::storage::is_secret;

impl TableMetadata {
    pub(crate) fn to_sql(&self, name: &str) -> String {
        let name = identifier(name);
        let mut sql = format!("CREATE TABLE {name} ({})", self.schema().fields.iter().map(column).join(", "));
        let mut clause = |keywords: &str, items: Vec<String>| {
            if !items.is_empty() {
                sql += &format!("{keywords} ({})", items.join(", "));
            }
        };
        let in_use = self.spec().fields.iter().filter(|field| field.transform != Transform::Void);
        clause(" PARTITIONED BY", in_use.map(|field| self.term(field.source_id, &field.transform)).collect());
        let clustering = self.clustering().unwrap_or_default();
        clause(" CLUSTER BY", clustering.iter().map(|path| self.term(path.field.id, &Transform::Identity)).collect());
        clause(
            " TBLPROPERTIES",
            self.shown_properties()
                .iter()
                .map(|(key, value)| format!("{} = {}", quote_text(key), quote_text(value)))
                .collect(),
        );
        let sort_keys = self.sort_fields().iter().map(|field| {
            let direction = if field.direction == Direction::Asc { "ASC" } else { "DESC" };
            let nulls = if field.null_order == NullOrder::NullsFirst { "FIRST" } else { "LAST" };
            format!("{} {direction} NULLS {nulls}", self.term(field.source_id, &field.transform))
        });
        clause(&format!("; ALTER TABLE {name} WRITE ORDERED BY"), sort_keys.collect());
        sql
    }

    /// Those that a user may have set, with the format version and without secrets.
    pub(crate) fn shown_properties(&self) -> BTreeMap<String, String> {
        let mut properties = self.properties.clone();
        properties.retain(|key, _| {
            key != CLUSTER_FIELD_IDS && key != NAME_MAPPING && !BOOKKEEPING_KEYS.contains(&key.as_str())
        });
        properties.iter_mut().filter(|(key, _)| is_secret(key)).for_each(|(_, value)| *value = "***".into());
        properties.insert(FORMAT_VERSION.into(), self.format_version.to_string());
        properties
    }

    /// A condition that is true of every row of which `predicate` is, or with `is_negated` false. `None` says nothing.
    pub(crate) fn condition(&self, predicate: &Predicate, is_negated: bool) -> Option<String> {
        let name = |id: &FieldId| self.schema().path_of(*id).map(|_| self.term(*id, &Transform::Identity));
        let literal = |id: &FieldId, value: &Datum| {
            let of = self.schema().path_of(*id)?.field.field_type;
            Some(match (value, default_json(&value.to_scalar(&of.to_arrow()).ok()?, &of).ok()??) {
                (Datum::Decimal(_), Value::String(number)) => number,
                (_, Value::String(digits)) if matches!(of, Type::Binary | Type::Fixed(_)) => format!("X'{digits}'"),
                (_, Value::String(own)) => quote_text(&own),
                (_, other) => other.to_string(),
            })
        };
        let sign = |signs: [&'static str; 2]| signs[usize::from(is_negated)];
        let compare =
            |id: &FieldId, signs, value: &Datum| Some(format!("{} {} {}", name(id)?, sign(signs), literal(id, value)?));
        match predicate {
            Predicate::Opaque => None,
            Predicate::Constant(value) => (*value != Some(!is_negated)).then(|| "false".into()),
            Predicate::Not(inner) => self.condition(inner, !is_negated),
            Predicate::And(terms) | Predicate::Or(terms) => {
                let terms = terms.iter().map(|term| self.condition(term, is_negated));
                match matches!(predicate, Predicate::And(_)) != is_negated {
                    true => Some(terms.flatten().join(" AND ")).filter(|all| !all.is_empty()),
                    false => match terms.collect::<Option<Vec<_>>>()?.as_slice() {
                        [] => Some("false".into()),
                        [only] => Some(only.clone()),
                        several => Some(format!("({})", several.join(" OR "))),
                    },
                }
            }
            Predicate::IsNull(id) => Some(format!("{} {}", name(id)?, sign(["IS NULL", "IS NOT NULL"]))),
            // The end of a prefix is no text.
            Predicate::Less(id, Datum::Bytes(bytes))
                if let Some(Ok(prefix)) = bytes.strip_suffix(&[0xff]).map(str::from_utf8) =>
            {
                (!is_negated).then(|| compare(id, ["<"; 2], &Datum::Bytes(format!("{prefix}{}", char::MAX).into())))?
            }
            Predicate::Less(id, value) => compare(id, ["<", ">="], value),
            Predicate::Greater(id, value) => compare(id, [">", "<="], value),
            Predicate::In(id, values) if let [value] = values.as_slice() => compare(id, ["=", "<>"], value),
            Predicate::In(id, values) => {
                let values = values.iter().map(|value| literal(id, value)).collect::<Option<Vec<_>>>()?;
                Some(format!("{} {} ({})", name(id)?, sign(["IN", "NOT IN"]), values.join(", ")))
            }
        }
    }

    pub(crate) fn term(&self, source: FieldId, transform: &Transform) -> String {
        let column =
            self.schema().path_of(source).iter().flat_map(|path| &path.names).map(|name| identifier(name)).join(".");
        match transform {
            Transform::Identity => column,
            Transform::Bucket(count) => format!("bucket({count}, {column})"),
            Transform::Truncate(width) => format!("truncate({width}, {column})"),
            other => format!("{other}({column})"),
        }
    }
}

fn column(field: &Field) -> String {
    let default = default_value(field.write_default.as_ref(), &field.field_type, &field.field_type.to_arrow()).ok();
    let default = default.filter(|value| !value.is_null()).and_then(|value| match value.data_type() {
        of if of.is_binary() => Some(format!("X'{value}'")),
        _ => value.cast_to(&DataType::Utf8).ok().map(|value| quote_text(&value.to_string())),
    });
    let default = default.map(|value| format!(" DEFAULT {value}")).unwrap_or_default();
    let comment = field.doc.as_ref().map(|doc| format!(" COMMENT {}", quote_text(doc))).unwrap_or_default();
    format!("{} {}{default}{comment}", identifier(&field.name), field_type(field))
}

impl Type {
    pub(crate) fn to_sql(&self) -> String {
        match self {
            Type::Long => "BIGINT".into(),
            Type::Fixed(length) => format!("FIXED({length})"),
            Type::Struct(fields) => format!("STRUCT<{}>", fields.iter().map(column).join(", ")),
            Type::List(element) => format!("ARRAY<{}>", field_type(element)),
            Type::Map(entry) => {
                format!(
                    "MAP<{}, {}>",
                    field_type(&Field { required: false, ..entry[0].clone() }),
                    field_type(&entry[1])
                )
            }
            same_name => same_name.to_string().to_ascii_uppercase(),
        }
    }
}

fn field_type(field: &Field) -> String {
    let name = field.field_type.to_sql();
    if field.required { name + " NOT NULL" } else { name }
}

fn identifier(name: &str) -> String {
    datafusion::common::utils::quote_identifier(name).into()
}

pub(crate) fn quote_text(value: &str) -> String {
    format!("'{}'", value.replace('\'', "''"))
}
