//! Numbers that the decoder would change without a word, at any depth of an object.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use serde_json::Value;

/// The integers that a double would round: where each path of keys first held one.
#[derive(Default)]
pub(super) struct LongIntegers(BTreeMap<Vec<String>, String>);

impl LongIntegers {
    /// `keys` lead to `value`.
    pub(super) fn note<'a>(&mut self, value: &'a Value, keys: &mut Vec<&'a String>, place: &impl Fn() -> String) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.note(item, keys, place)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    keys.push(key);
                    self.note(field, keys, place);
                    keys.pop();
                }
            }
            _ if value.as_i64().is_some_and(|number| number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS) => {
                self.0.entry(keys.iter().copied().cloned().collect()).or_insert_with(place);
            }
            _ => {}
        }
    }

    /// The keys and the place of one for which the type of a row has a double.
    pub(super) fn rounded_in(&self, row: &DataType) -> Option<(&Vec<String>, &String)> {
        self.0.iter().find(|(keys, _)| is_double_at(row, keys))
    }
}

fn is_double_at(of: &DataType, keys: &[String]) -> bool {
    match (of, keys) {
        (DataType::List(item), _) => is_double_at(item.data_type(), keys),
        (DataType::Struct(fields), [key, rest @ ..]) => {
            fields.find(key).is_some_and(|(_, field)| is_double_at(field.data_type(), rest))
        }
        _ => *of == DataType::Float64,
    }
}

/// A part of `value` that has a fraction, where the type has an integer.
pub(super) fn cut_fraction<'a>(value: &'a Value, of: &DataType) -> Option<&'a Value> {
    match (value, of) {
        (Value::Array(items), DataType::List(item)) => items.iter().find_map(|own| cut_fraction(own, item.data_type())),
        (Value::Object(values), DataType::Struct(fields)) => {
            fields.iter().find_map(|field| cut_fraction(values.get(field.name())?, field.data_type()))
        }
        (Value::Object(values), DataType::Map(entry, _)) => {
            let DataType::Struct(pair) = entry.data_type() else { return None };
            values.values().find_map(|own| cut_fraction(own, pair[1].data_type()))
        }
        _ => {
            let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
            (of.is_integer() && number.fract() != 0.0).then_some(value)
        }
    }
}

/// The decoder cuts a decimal off at its scale. With one more place, the cast to the true type rounds it.
pub(super) fn with_spare_place(field: &Field) -> Field {
    let inner = |field: &FieldRef| Arc::new(with_spare_place(field));
    field.clone().with_data_type(match field.data_type() {
        DataType::Decimal128(digits, scale) => DataType::Decimal256(digits + 1, scale + 1),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entry, is_sorted) => DataType::Map(inner(entry), *is_sorted),
        other => other.clone(),
    })
}

pub(super) fn has_huge_integer(value: &Value, text: &str) -> bool {
    match value {
        // One past 64 bits is parsed as a double, so its digits are looked for.
        Value::Number(number) => {
            number.as_f64().is_some_and(|size| size.abs() >= i64::MAX as f64 && !number.is_i64())
                && text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() >= 19)
        }
        Value::Array(items) => items.iter().any(|item| has_huge_integer(item, text)),
        Value::Object(fields) => fields.values().any(|item| has_huge_integer(item, text)),
        _ => false,
    }
}
