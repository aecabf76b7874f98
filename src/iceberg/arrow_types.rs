//! Iceberg types as Arrow types, and back.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes as arrow;
use datafusion::arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::common::{Result, plan_err};
use itertools::Itertools;

use super::carried::variant_fields;
use super::schema::{Field, FieldPath, Schema, Type};

pub(crate) const UTC: &str = "UTC";

impl Schema {
    pub(crate) fn to_arrow(&self) -> SchemaRef {
        Arc::new(arrow::Schema::new(self.fields.iter().map(Field::to_arrow).collect_vec()))
    }
}

impl Field {
    /// The field as a column of a query.
    pub(crate) fn to_arrow(&self) -> arrow::Field {
        let data_type = if self.field_type == Type::String { DataType::Utf8View } else { self.field_type.to_arrow() };
        arrow::Field::new(&self.name, data_type, !self.required)
    }
}

impl Type {
    /// Nested fields are all nullable, because DataFusion casts no nullable field to a required
    /// one. The writer enforces `required`.
    pub(crate) fn to_arrow(&self) -> DataType {
        let nested = |name: &str, field: &Field| arrow::Field::new(name, field.field_type.to_arrow(), true);
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { nanos, zoned } => {
                let unit = if *nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, zoned.then(|| UTC.into()))
            }
            Self::String => DataType::Utf8,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Fixed(length) => DataType::FixedSizeBinary(*length),
            Self::Binary | Self::Shape(_) => DataType::Binary,
            Self::Variant => DataType::Struct(variant_fields(true)),
            Self::Unknown | Self::Unsupported(_) => DataType::Null,
            Self::Struct(fields) => DataType::Struct(fields.iter().map(|field| nested(&field.name, field)).collect()),
            Self::List(element) => DataType::List(Arc::new(nested("item", element))),
            Self::Map(entry) => {
                let fields = vec![nested("key", &entry[0]).with_nullable(false), nested("value", &entry[1])];
                DataType::Map(Arc::new(arrow::Field::new_struct("entries", fields, false)), false)
            }
        }
    }

    /// The type that holds an Arrow type's values. Field ids are left at 0.
    pub(crate) fn from_arrow(name: &str, data_type: &DataType, format_version: u8) -> Result<Self> {
        let child = |field: &arrow::Field| Self::from_arrow(name, field.data_type(), format_version);
        Ok(match data_type {
            DataType::Boolean => Self::Boolean,
            DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 => Self::Int,
            DataType::Int64 | DataType::UInt32 => Self::Long,
            DataType::UInt64 => Self::Decimal { precision: 20, scale: 0 },
            DataType::Float16 | DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale)
                if *precision <= 38 && *scale >= 0 =>
            {
                Self::Decimal { precision: *precision, scale: *scale }
            }
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(unit, zone) => {
                Self::Timestamp { nanos: *unit == TimeUnit::Nanosecond && format_version >= 3, zoned: zone.is_some() }
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::String,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Self::Binary,
            DataType::FixedSizeBinary(length @ 1..) => Self::Fixed(*length),
            DataType::Null if format_version >= 3 => Self::Unknown,
            DataType::Null => Self::String,
            DataType::Dictionary(_, values) => Self::from_arrow(name, values, format_version)?,
            DataType::RunEndEncoded(_, values) => child(values)?,
            DataType::List(element)
            | DataType::LargeList(element)
            | DataType::ListView(element)
            | DataType::LargeListView(element)
            | DataType::FixedSizeList(element, _) => Self::list(child(element)?),
            DataType::Struct(fields) => {
                let field = |field: &arrow::FieldRef| Ok(Field::optional(0, field.name(), child(field)?));
                Self::Struct(fields.iter().map(field).collect::<Result<_>>()?)
            }
            DataType::Map(entries, _) => match child(entries)?.children() {
                [key, value] => Self::map(key.field_type.clone(), value.field_type.clone()),
                _ => return plan_err!("column \"{name}\" is a map without a key and a value"),
            },
            other => {
                return plan_err!(
                    "column \"{name}\" has the type {other}, which Iceberg lacks; cast it, as in CAST(\"{name}\" AS VARCHAR)"
                );
            }
        })
    }
}

/// The values of a field below structs, NULL wherever a struct above it is NULL.
pub(crate) fn column_at(batch: &RecordBatch, indexes: &[usize]) -> Result<ArrayRef> {
    descend(batch.column(indexes[0]), &indexes[1..])
}

pub(crate) fn descend(column: &ArrayRef, indexes: &[usize]) -> Result<ArrayRef> {
    indexes.iter().try_fold(Arc::clone(column), |parent, index| {
        with_parent_nulls(parent.as_struct().column(*index), parent.nulls())
    })
}

pub(crate) fn with_parent_nulls(child: &ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    match parent.filter(|_| !child.data_type().is_null()) {
        Some(parent) => Ok(nullif(child, &BooleanArray::new(!parent.inner(), None))?),
        None => Ok(Arc::clone(child)),
    }
}

impl FieldPath {
    /// The type of what [`column_at`] gives for this field.
    pub(crate) fn data_type(&self) -> DataType {
        if self.indexes.len() == 1 {
            self.field.to_arrow().data_type().clone()
        } else {
            self.field.field_type.to_arrow()
        }
    }
}
