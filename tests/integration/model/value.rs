//! The model's types and values, as SQL and from Arrow.

use std::cmp::Ordering;

use chrono::{DateTime, NaiveDate};
use datafusion_serac::datafusion::arrow::array::{Array, AsArray};
use datafusion_serac::datafusion::common::ScalarValue;
use itertools::Itertools;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal { precision: u32, scale: u32 },
    Date,
    Timestamp { zoned: bool },
    Text,
    Binary,
    List(Box<Type>),
    Struct(Vec<Column>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Column {
    /// Survives a rename.
    pub(super) id: usize,
    pub(super) name: String,
    pub(super) of: Type,
    pub(super) required: bool,
    pub(super) default: Value,
}

/// `==` tells the zeros and the NaNs apart. [`Value::compare`] is SQL's comparison.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    Null,
    Boolean(bool),
    /// An integer, an unscaled decimal, days or microseconds.
    Number(i128),
    /// The bits of a double.
    Float(u64),
    Text(String),
    Binary(Vec<u8>),
    /// A list's elements or a struct's fields.
    Nested(Vec<Value>),
}

impl Column {
    pub(super) fn sql(&self) -> String {
        let not_null = if self.required { " NOT NULL" } else { "" };
        let default = match &self.default {
            Value::Null => String::new(),
            value => format!(" DEFAULT {}", self.of.literal(value)),
        };
        format!("{} {}{not_null}{default}", self.name, self.of.sql())
    }
}

impl Type {
    pub(super) fn is_primitive(&self) -> bool {
        !matches!(self, Self::List(_) | Self::Struct(_))
    }

    pub(super) fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// An INT column is also compared with numbers that it cannot hold.
    pub(super) fn can_hold(&self, value: &Value) -> bool {
        !matches!((self, value), (Self::Int, Value::Number(number)) if i32::try_from(*number).is_err())
    }

    pub(super) fn sql(&self) -> String {
        match self {
            Self::Boolean => "BOOLEAN".into(),
            Self::Int => "INT".into(),
            Self::Long => "BIGINT".into(),
            Self::Float => "FLOAT".into(),
            Self::Double => "DOUBLE".into(),
            Self::Decimal { precision, scale } => format!("DECIMAL({precision}, {scale})"),
            Self::Date => "DATE".into(),
            Self::Timestamp { zoned: false } => "TIMESTAMP(6)".into(),
            Self::Timestamp { zoned: true } => "TIMESTAMPTZ".into(),
            Self::Text => "STRING".into(),
            Self::Binary => "BYTEA".into(),
            Self::List(element) => format!("{}[]", element.sql()),
            Self::Struct(fields) => format!("STRUCT<{}>", fields.iter().map(Column::sql).join(", ")),
        }
    }

    /// The plainest SQL that means exactly `value`.
    pub(super) fn literal(&self, value: &Value) -> String {
        match (value, self) {
            (Value::Null, _) => "NULL".into(),
            (Value::Boolean(value), _) => value.to_string(),
            (Value::Number(unscaled), Self::Decimal { scale, .. }) => {
                let digits = format!("{:0width$}", unscaled.abs(), width = *scale as usize + 1);
                let (whole, fraction) = digits.split_at(digits.len() - *scale as usize);
                let (sign, point) = (if *unscaled < 0 { "-" } else { "" }, if *scale > 0 { "." } else { "" });
                self.cast(&format!("'{sign}{whole}{point}{fraction}'"))
            }
            (Value::Number(days), Self::Date) => {
                format!("DATE '{}'", NaiveDate::from_epoch_days(*days as i32).expect("a date"))
            }
            (Value::Number(micros), Self::Timestamp { .. }) => self
                .cast(&format!("'{}'", DateTime::from_timestamp_micros(*micros as i64).expect("a time").naive_utc())),
            (Value::Number(number), _) => number.to_string(),
            (Value::Float(bits), _) => {
                let number = f64::from_bits(*bits);
                let sign = if number.is_sign_negative() { "-" } else { "" };
                self.cast(&format!("'{sign}{:?}'", number.abs()))
            }
            (Value::Text(text), _) => format!("'{}'", text.replace('\'', "''")),
            (Value::Binary(bytes), _) => format!("X'{}'", hex::encode(bytes)),
            (Value::Nested(values), Self::Struct(fields)) => {
                let pair =
                    |(field, value): (&Column, _)| format!("'{}', {}", field.name, field.of.typed_literal(value));
                format!("named_struct({})", fields.iter().zip(values).map(pair).join(", "))
            }
            (Value::Nested(values), Self::List(element)) => {
                self.cast(&format!("[{}]", values.iter().map(|value| element.literal(value)).join(", ")))
            }
            (Value::Nested(_), _) => panic!("{value:?} is not a {self:?}"),
        }
    }

    /// A literal that has this type even where no column gives it one.
    pub(super) fn typed_literal(&self, value: &Value) -> String {
        match (value, self) {
            (Value::Null, Self::Struct(fields)) => {
                let example = self.literal(&Value::Nested(vec![Value::Null; fields.len()]));
                format!("CASE WHEN false THEN {example} END")
            }
            (Value::Null, _) | (_, Self::Int) => self.cast(&self.literal(value)),
            _ => self.literal(value),
        }
    }

    fn cast(&self, sql: &str) -> String {
        match self {
            // DataFusion's TIMESTAMPTZ has nanoseconds, and so too few years.
            Self::Timestamp { zoned: true } => format!("arrow_cast({sql}, 'Timestamp(Microsecond, Some(\"UTC\"))')"),
            _ => format!("CAST({sql} AS {})", self.sql()),
        }
    }
}

impl Value {
    pub(super) fn float(number: f64) -> Self {
        Self::Float(number.to_bits())
    }

    /// `None` with a NULL. The zeros are equal, and so are all NaNs, which lie above every number.
    pub(super) fn compare(&self, other: &Self) -> Option<Ordering> {
        let plain =
            |bits: &u64| Some(f64::from_bits(*bits) + 0.0).filter(|number| !number.is_nan()).unwrap_or(f64::NAN);
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => None,
            (Self::Float(left), Self::Float(right)) => Some(plain(left).total_cmp(&plain(right))),
            _ => Some(self.cmp(other)),
        }
    }

    pub(super) fn from_arrow(array: &dyn Array, row: usize) -> Self {
        if array.is_null(row) {
            return Self::Null;
        }
        if let Some(structs) = array.as_struct_opt() {
            return Self::Nested(structs.columns().iter().map(|field| Self::from_arrow(field, row)).collect());
        }
        if let Some(elements) = array.as_list_opt::<i32>().map(|lists| lists.value(row)) {
            return Self::Nested((0..elements.len()).map(|at| Self::from_arrow(&elements, at)).collect());
        }
        match ScalarValue::try_from_array(array, row).expect("a scalar") {
            ScalarValue::Boolean(Some(value)) => Self::Boolean(value),
            ScalarValue::Int32(Some(number)) | ScalarValue::Date32(Some(number)) => Self::Number(number.into()),
            ScalarValue::Int64(Some(number)) | ScalarValue::TimestampMicrosecond(Some(number), _) => {
                Self::Number(number.into())
            }
            ScalarValue::UInt64(Some(number)) => Self::Number(number.into()),
            ScalarValue::Decimal128(Some(unscaled), ..) => Self::Number(unscaled),
            ScalarValue::Float32(Some(number)) => Self::float(number.into()),
            ScalarValue::Float64(Some(number)) => Self::float(number),
            ScalarValue::Utf8(Some(text)) | ScalarValue::Utf8View(Some(text)) => Self::Text(text),
            ScalarValue::Binary(Some(bytes)) | ScalarValue::BinaryView(Some(bytes)) => Self::Binary(bytes),
            other => panic!("no column of the model has a value like {other:?}"),
        }
    }
}
