//! Single values, as bounds, partition values and defaults hold them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListArray, MapArray, StructArray, new_empty_array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, ScalarValue, internal_err, not_impl_err};
use datafusion::parquet::basic::Type as PhysicalType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::schema::{Field, Type};
use crate::runtime::ErrorKind;

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// A value in its widest physical form, so that type promotion does not change it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Datum {
    Bool(bool),
    Long(i64),
    /// The bits of an `f64`.
    Double(u64),
    /// Unscaled.
    Decimal(i128),
    Bytes(Vec<u8>),
}

impl Datum {
    pub(crate) fn double(value: f64) -> Self {
        Self::Double(value.to_bits())
    }

    pub(crate) fn as_double(&self) -> Option<f64> {
        if let Self::Double(bits) = self { Some(f64::from_bits(*bits)) } else { None }
    }

    pub(crate) fn is_nan(&self) -> bool {
        self.as_double().is_some_and(f64::is_nan)
    }

    /// SQL's order, in which the two zeros are equal. `None` for NaN and for different types.
    pub(crate) fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Long(a), Self::Long(b)) => Some(a.cmp(b)),
            (Self::Decimal(a), Self::Decimal(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            _ => self.as_double()?.partial_cmp(&other.as_double()?),
        }
    }

    /// Iceberg's order for bounds, in which -0.0 comes before 0.0.
    pub(crate) fn total_cmp(&self, other: &Self) -> Ordering {
        match (self.as_double(), other.as_double()) {
            (Some(a), Some(b)) => a.total_cmp(&b),
            _ => self.compare(other).unwrap_or(Ordering::Equal),
        }
    }

    /// Decodes a bound. Its length tells whether it was written before a promotion.
    pub(crate) fn from_bytes(bytes: &[u8], of: &Type) -> Option<Self> {
        let int = || bytes.try_into().ok().map(i32::from_le_bytes).map(i64::from);
        let long = || bytes.try_into().ok().map(i64::from_le_bytes);
        match of {
            Type::Boolean => (bytes.len() == 1).then(|| Self::Bool(bytes[0] != 0)),
            Type::Int | Type::Date | Type::Long => int().or_else(long).map(Self::Long),
            Type::Time => long().map(Self::Long),
            Type::Timestamp { nanos, .. } => {
                let per_day = MICROS_PER_DAY * if *nanos { 1000 } else { 1 };
                long().or_else(|| int()?.checked_mul(per_day)).map(Self::Long)
            }
            Type::Float | Type::Double => {
                let float = || bytes.try_into().ok().map(f32::from_le_bytes).map(f64::from);
                bytes.try_into().ok().map(f64::from_le_bytes).or_else(float).map(Self::double)
            }
            Type::Decimal { .. } => (1..=16).contains(&bytes.len()).then(|| {
                Self::Decimal(
                    bytes[1..].iter().fold((bytes[0] as i8).into(), |all: i128, byte| all << 8 | *byte as i128),
                )
            }),
            Type::String => str::from_utf8(bytes).is_ok().then(|| Self::Bytes(bytes.into())),
            Type::Uuid | Type::Fixed(_) | Type::Binary => Some(Self::Bytes(bytes.into())),
            _ => None,
        }
    }

    /// Decodes a bound from a footer, where a small decimal is a little-endian integer.
    pub(crate) fn from_parquet(bytes: &[u8], physical: PhysicalType, of: &Type) -> Option<Self> {
        match (physical, of) {
            (PhysicalType::INT32 | PhysicalType::INT64, Type::Decimal { .. }) => {
                Self::from_bytes(&bytes.iter().rev().copied().collect_vec(), of)
            }
            _ => Self::from_bytes(bytes, of),
        }
    }

    pub(crate) fn to_bytes(&self, of: &Type) -> Vec<u8> {
        match (self, of) {
            (Self::Bool(value), _) => vec![u8::from(*value)],
            (Self::Long(value), Type::Int | Type::Date) => (*value as i32).to_le_bytes().into(),
            (Self::Long(value), _) => value.to_le_bytes().into(),
            (Self::Double(bits), Type::Float) => (f64::from_bits(*bits) as f32).to_le_bytes().into(),
            (Self::Double(bits), _) => bits.to_le_bytes().into(),
            (Self::Decimal(value), _) => value.to_be_bytes()[16 - decimal_length(*value)..].into(),
            (Self::Bytes(bytes), _) => bytes.clone(),
        }
    }

    /// `None` for NULL and for a type that Iceberg lacks.
    pub(crate) fn from_scalar(scalar: &ScalarValue) -> Option<Self> {
        use ScalarValue as S;
        match scalar {
            S::Boolean(value) => value.map(Self::Bool),
            S::Int32(value) | S::Date32(value) => value.map(|value| Self::Long(value.into())),
            S::Int64(value)
            | S::Time64Microsecond(value)
            | S::TimestampMicrosecond(value, _)
            | S::TimestampNanosecond(value, _) => value.map(Self::Long),
            S::Float32(value) => value.map(|value| Self::double(value.into())),
            S::Float64(value) => value.map(Self::double),
            S::Decimal128(value, ..) => value.map(Self::Decimal),
            S::Utf8(text) | S::Utf8View(text) | S::LargeUtf8(text) => text.clone().map(|text| Self::Bytes(text.into())),
            S::Binary(bytes) | S::BinaryView(bytes) | S::LargeBinary(bytes) | S::FixedSizeBinary(_, bytes) => {
                bytes.clone().map(Self::Bytes)
            }
            _ => None,
        }
    }

    pub(crate) fn to_scalar(&self, data_type: &DataType) -> Result<ScalarValue> {
        use ScalarValue as S;
        match (self, data_type) {
            (Self::Bool(value), _) => S::from(*value).cast_to(data_type),
            (Self::Long(value), DataType::Date32) => Ok(S::Date32(Some(*value as i32))),
            (Self::Long(value), DataType::Timestamp(TimeUnit::Microsecond, zone)) => {
                Ok(S::TimestampMicrosecond(Some(*value), zone.clone()))
            }
            (Self::Long(value), DataType::Timestamp(TimeUnit::Nanosecond, zone)) => {
                Ok(S::TimestampNanosecond(Some(*value), zone.clone()))
            }
            (Self::Long(value), _) => S::from(*value).cast_to(data_type),
            (Self::Double(bits), _) => S::from(f64::from_bits(*bits)).cast_to(data_type),
            (Self::Decimal(value), DataType::Decimal128(precision, scale)) => {
                Ok(S::Decimal128(Some(*value), *precision, *scale))
            }
            (Self::Bytes(bytes), _) => S::Binary(Some(bytes.clone())).cast_to(data_type),
            _ => internal_err!("{self:?} is not a {data_type}"),
        }
    }
}

impl PartialEq for Datum {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Double(a), Self::Double(b)) => a == b || (self.is_nan() && other.is_nan()),
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }
}

impl Eq for Datum {}

impl Hash for Datum {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Bool(value) => value.hash(state),
            Self::Long(value) => value.hash(state),
            Self::Double(_) if self.is_nan() => {}
            Self::Double(bits) => bits.hash(state),
            Self::Decimal(value) => value.hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
        }
    }
}

/// The fewest bytes that hold an unscaled decimal in two's complement.
pub(crate) fn decimal_length(value: i128) -> usize {
    (128 - (value ^ value >> 127).leading_zeros() as usize) / 8 + 1
}

/// The bytes that hold every decimal of this precision.
pub(crate) fn decimal_width(precision: u8) -> usize {
    decimal_length(10i128.pow(precision.into()) - 1)
}

/// A default value, from Iceberg's JSON form.
pub(crate) fn default_value(json: Option<&Value>, of: &Type, data_type: &DataType) -> Result<ScalarValue> {
    let Some(json) = json.filter(|json| !json.is_null()) else { return ScalarValue::try_from(data_type) };
    let invalid = || ErrorKind::Corrupt.error(format!("the default value {json} is not a valid {of}"));
    let text = json.as_str().map_or_else(|| json.to_string(), str::to_owned);
    let items = |json: &Value, field: &Field| -> Result<ArrayRef> {
        let data_type = field.field_type.to_arrow();
        let items = json.as_array().ok_or_else(invalid)?.iter();
        let values: Vec<_> =
            items.map(|item| default_value(Some(item), &field.field_type, &data_type)).try_collect()?;
        if values.is_empty() { Ok(new_empty_array(&data_type)) } else { ScalarValue::iter_to_array(values) }
    };
    match (of, data_type) {
        (Type::Uuid, _) => Datum::Bytes(Uuid::parse_str(&text).map_err(|_| invalid())?.into()).to_scalar(data_type),
        (Type::Fixed(_) | Type::Binary, _) => {
            Datum::Bytes(hex::decode(text).map_err(|_| invalid())?).to_scalar(data_type)
        }
        (Type::Struct(fields), DataType::Struct(arrow_fields)) => {
            let child = |field: &Field| {
                let json = json.get(field.id.to_string()).or(field.initial_default.as_ref());
                default_value(json, &field.field_type, &field.field_type.to_arrow())?.to_array()
            };
            let children = fields.iter().map(child).try_collect()?;
            Ok(ScalarValue::Struct(Arc::new(StructArray::try_new(arrow_fields.clone(), children, None)?)))
        }
        (Type::List(element), DataType::List(item)) => {
            let values = items(json, element)?;
            let offsets = OffsetBuffer::from_lengths([values.len()]);
            Ok(ScalarValue::List(Arc::new(ListArray::try_new(Arc::clone(item), offsets, values, None)?)))
        }
        (Type::Map(entry), DataType::Map(entries, _)) => {
            let DataType::Struct(fields) = entries.data_type() else { return Err(invalid()) };
            let columns = vec![items(&json["keys"], &entry[0])?, items(&json["values"], &entry[1])?];
            let offsets = OffsetBuffer::from_lengths([columns[0].len()]);
            let pairs = StructArray::try_new(fields.clone(), columns, None)?;
            Ok(ScalarValue::Map(Arc::new(MapArray::try_new(Arc::clone(entries), offsets, pairs, None, false)?)))
        }
        _ => ScalarValue::try_from_string(text.clone(), data_type).map_err(|_| invalid()),
    }
}

/// A default value in Iceberg's JSON form. `None` for NULL.
pub(crate) fn default_json(value: &ScalarValue, of: &Type) -> Result<Option<Value>> {
    if value.is_null() {
        return Ok(None);
    }
    let unsupported = || not_impl_err!("{value} cannot be the default value of a column of the type {of}");
    let Some(datum) = Datum::from_scalar(value) else { return unsupported() };
    let text =
        |value: &ScalarValue| Ok::<_, datafusion::error::DataFusionError>(value.cast_to(&DataType::Utf8)?.to_string());
    Ok(Some(match (&datum, of) {
        (Datum::Bool(value), _) => (*value).into(),
        (Datum::Long(value), Type::Int | Type::Long) => (*value).into(),
        (Datum::Double(bits), _) if f64::from_bits(*bits).is_finite() => f64::from_bits(*bits).into(),
        (Datum::Double(_), _) => return unsupported(),
        (Datum::Bytes(bytes), Type::Uuid) => Uuid::from_slice(bytes).unwrap_or_default().to_string().into(),
        (Datum::Bytes(bytes), Type::Fixed(_) | Type::Binary) => hex::encode_upper(bytes).into(),
        (_, Type::Timestamp { nanos, zoned: true }) => {
            let in_utc = datum.to_scalar(&Type::Timestamp { nanos: *nanos, zoned: false }.to_arrow())?;
            format!("{}+00:00", text(&in_utc)?).into()
        }
        _ => text(value)?.into(),
    }))
}
