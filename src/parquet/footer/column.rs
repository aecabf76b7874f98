//! A physical column, and what the bytes of its values mean.

use std::cmp::Ordering;

use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, TimeUnit, i256};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::parquet::basic::Type as Physical;
use itertools::Itertools;

use crate::parquet::thrift::Value;

type Half = <Float16Type as ArrowPrimitiveType>::Native;

const MAX_SCHEMA_DEPTH: usize = 256;
const PHYSICAL_TYPES: [Physical; 8] = [
    Physical::BOOLEAN,
    Physical::INT32,
    Physical::INT64,
    Physical::INT96,
    Physical::FLOAT,
    Physical::DOUBLE,
    Physical::BYTE_ARRAY,
    Physical::FIXED_LEN_BYTE_ARRAY,
];

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// Whole and dotted.
    pub(crate) path: String,
    pub(crate) field_id: Option<i32>,
    pub(crate) physical: Physical,
    fixed_length: Option<i64>,
    meaning: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Meaning {
    Plain,
    Text,
    Unsigned,
    Decimal {
        scale: i8,
    },
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit, bool),
    Uuid,
    Half,
    /// Intervals, geometries and the like.
    Unordered,
}

/// The leaves of a schema that is listed depth first.
pub(super) fn leaves(elements: &[Value]) -> Result<Vec<Column>> {
    let Some((root, elements)) = elements.split_first() else { return exec_err!("its footer has no schema") };
    let mut groups = vec![(String::new(), root.field(5).int().unwrap_or(0))];
    let mut columns = Vec::new();
    for element in elements {
        while groups.pop_if(|(_, children_left)| *children_left <= 0).is_some() {}
        let depth = groups.len();
        let Some((prefix, children_left)) = groups.last_mut().filter(|_| depth <= MAX_SCHEMA_DEPTH) else {
            return exec_err!("its schema is corrupt, or nests more than {MAX_SCHEMA_DEPTH} deep");
        };
        *children_left -= 1;
        let path = format!("{prefix}{}", String::from_utf8_lossy(element.field(4).bytes().unwrap_or_default()));
        match (element.field(5).int().unwrap_or(0), element.field(1).int()) {
            (0, Some(code)) => {
                let Some(physical) = PHYSICAL_TYPES.get(code as usize).copied() else {
                    return exec_err!("column {path} has an unknown type");
                };
                let field_id = element.field(9).int().map(|id| id as i32);
                columns.push(Column {
                    path,
                    field_id,
                    physical,
                    fixed_length: element.field(2).int(),
                    meaning: Meaning::of(element),
                });
            }
            (children, _) => groups.push((path + ".", children)),
        }
    }
    Ok(columns)
}

impl Meaning {
    fn of(element: &Value) -> Self {
        let unit = |time: &Value| match time.field(2).fields() {
            [(1, _)] => TimeUnit::Millisecond,
            [(2, _)] => TimeUnit::Microsecond,
            _ => TimeUnit::Nanosecond,
        };
        let decimal = |scale: &Value| {
            i8::try_from(scale.int().unwrap_or(0)).map_or(Self::Unordered, |scale| Self::Decimal { scale })
        };
        match (element.field(10).fields().first(), element.field(6).int()) {
            (Some((1 | 4 | 12, _)), _) | (None, Some(0 | 4 | 19)) => Self::Text,
            (Some((5, details)), _) => decimal(details.field(1)),
            (None, Some(5)) => decimal(element.field(7)),
            (Some((6, _)), _) | (None, Some(6)) => Self::Date,
            (Some((7, time)), _) => Self::Time(unit(time)),
            (None, Some(7)) => Self::Time(TimeUnit::Millisecond),
            (None, Some(8)) => Self::Time(TimeUnit::Microsecond),
            (Some((8, time)), _) => Self::Timestamp(unit(time), time.field(1).flag() == Some(true)),
            (None, Some(9)) => Self::Timestamp(TimeUnit::Millisecond, true),
            (None, Some(10)) => Self::Timestamp(TimeUnit::Microsecond, true),
            (Some((10, integer)), _) if integer.field(2).flag() == Some(false) => Self::Unsigned,
            (None, Some(11..=14)) => Self::Unsigned,
            (Some((14, _)), _) => Self::Uuid,
            (Some((15, _)), _) => Self::Half,
            (Some((16.., _)), _) | (None, Some(21)) => Self::Unordered,
            _ => Self::Plain,
        }
    }
}

impl Column {
    pub(crate) fn is_timestamp_in_milliseconds(&self) -> bool {
        matches!(self.meaning, Meaning::Timestamp(TimeUnit::Millisecond, _))
    }

    /// A value as it is stored. `None` if the bytes are not one.
    pub(crate) fn physical_value(&self, bytes: &[u8]) -> Option<ScalarValue> {
        Some(match self.physical {
            Physical::BOOLEAN => matches!(bytes, [0 | 1]).then(|| bytes == [1])?.into(),
            Physical::INT32 => i32::from_le_bytes(bytes.try_into().ok()?).into(),
            Physical::INT64 => i64::from_le_bytes(bytes.try_into().ok()?).into(),
            Physical::FLOAT => f32::from_le_bytes(bytes.try_into().ok()?).into(),
            Physical::DOUBLE => f64::from_le_bytes(bytes.try_into().ok()?).into(),
            Physical::INT96 if bytes.len() != 12 => return None,
            Physical::FIXED_LEN_BYTE_ARRAY if self.fixed_length != Some(bytes.len() as i64) => return None,
            _ if self.meaning == Meaning::Text => str::from_utf8(bytes).ok()?.into(),
            _ => ScalarValue::Binary(Some(bytes.into())),
        })
    }

    /// A value as the column's annotation reads it.
    pub(crate) fn logical_value(&self, bytes: &[u8]) -> Option<ScalarValue> {
        let physical = self.physical_value(bytes)?;
        let cast = |to: DataType| physical.cast_to(&to).ok();
        match (self.meaning, &physical) {
            (Meaning::Unsigned, ScalarValue::Int32(Some(value))) => Some((*value as u32).into()),
            (Meaning::Unsigned, ScalarValue::Int64(Some(value))) => Some((*value as u64).into()),
            (Meaning::Decimal { scale }, _) => {
                let unscaled = self.unscaled(bytes)?;
                Some(
                    unscaled
                        .to_i128()
                        .filter(|narrow| narrow.unsigned_abs() < 10u128.pow(38) && scale <= 38)
                        .map_or(ScalarValue::Decimal256(Some(unscaled), 76, scale), |narrow| {
                            ScalarValue::Decimal128(Some(narrow), 38, scale)
                        }),
                )
            }
            (Meaning::Date, _) => cast(DataType::Date32),
            (Meaning::Time(unit @ TimeUnit::Millisecond), _) => cast(DataType::Time32(unit)),
            (Meaning::Time(unit), _) => cast(DataType::Time64(unit)),
            (Meaning::Timestamp(unit, is_utc), _) => cast(DataType::Timestamp(unit, is_utc.then(|| "UTC".into()))),
            (Meaning::Uuid, _) => Some(uuid::Uuid::from_slice(bytes).ok()?.to_string().into()),
            (Meaning::Half, _) => Some(ScalarValue::Float16(Some(Half::from_le_bytes(bytes.try_into().ok()?)))),
            _ if self.physical == Physical::INT96 => {
                const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;
                let (nanos, day) =
                    (i64::from_le_bytes(*bytes.first_chunk()?), i32::from_le_bytes(*bytes.last_chunk()?));
                let time = (i128::from(day) - i128::from(JULIAN_DAY_OF_EPOCH)) * 86_400_000_000_000 + i128::from(nanos);
                let in_micros =
                    || Some(ScalarValue::TimestampMicrosecond(Some(time.div_euclid(1000).try_into().ok()?), None));
                i64::try_from(time)
                    .ok()
                    .map(|time| ScalarValue::TimestampNanosecond(Some(time), None))
                    .or_else(in_micros)
            }
            _ => Some(physical),
        }
    }

    pub(crate) fn is_nan(&self, bytes: &[u8]) -> bool {
        self.float(bytes).is_some_and(f64::is_nan)
    }

    /// The order that Parquet defines. `None` if it defines none, for NaN, and for a wrong width.
    pub(crate) fn compare(&self, a: &[u8], b: &[u8]) -> Option<Ordering> {
        match (self.physical, self.meaning) {
            (Physical::INT96, _) | (_, Meaning::Unordered) => None,
            (Physical::FLOAT | Physical::DOUBLE, _) | (_, Meaning::Half) => self.float(a)?.partial_cmp(&self.float(b)?),
            (Physical::INT32 | Physical::INT64, _) if a.len() != b.len() => None,
            (_, Meaning::Unsigned) => Some(a.iter().rev().cmp(b.iter().rev())),
            (Physical::INT32 | Physical::INT64, _) | (_, Meaning::Decimal { .. }) => {
                Some(self.unscaled(a)?.cmp(&self.unscaled(b)?))
            }
            _ => Some(a.cmp(b)),
        }
    }

    fn float(&self, bytes: &[u8]) -> Option<f64> {
        match (self.physical, self.meaning) {
            (Physical::FLOAT, _) => Some(f32::from_le_bytes(bytes.try_into().ok()?).into()),
            (Physical::DOUBLE, _) => Some(f64::from_le_bytes(bytes.try_into().ok()?)),
            (_, Meaning::Half) => Some(Half::from_le_bytes(bytes.try_into().ok()?).into()),
            _ => None,
        }
    }

    fn unscaled(&self, bytes: &[u8]) -> Option<i256> {
        match self.physical {
            Physical::INT32 => Some(i32::from_le_bytes(bytes.try_into().ok()?).into()),
            Physical::INT64 => Some(i64::from_le_bytes(bytes.try_into().ok()?).into()),
            _ => {
                let sign = if *bytes.first()? >= 0x80 { 0xff } else { 0 };
                let padding = std::iter::repeat_n(sign, 32usize.checked_sub(bytes.len())?);
                padding.chain(bytes.iter().copied()).collect_array().map(i256::from_be_bytes)
            }
        }
    }
}
