//! Partition transforms, over whole arrays.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array, StringArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int32Type, Int64Type, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err, not_impl_err};
use serde::{Deserialize, Serialize};

use super::datum::{Datum, MICROS_PER_DAY, decimal_length};
use super::schema::Type;

const MICROS_PER_HOUR: i64 = MICROS_PER_DAY / 24;
const DAYS_PER_400_YEARS: i64 = 146_097;
/// From 0000-03-01, where a 400-year cycle starts, to 1970-01-01.
const DAYS_TO_EPOCH: i64 = 719_468;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum Transform {
    Identity,
    Bucket(i32),
    Truncate(i32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    /// Readers ignore it; writers refuse it.
    Unknown(String),
}

impl Transform {
    /// `None` if the transform does not take that type.
    pub(crate) fn result_type(&self, source: &Type) -> Option<Type> {
        use Type::*;
        match (self, source) {
            (_, Struct(_) | List(_) | Map(_) | Unsupported(_)) => None,
            (Self::Void, Variant | Shape(_)) => Some(Int),
            (_, Variant | Shape(_)) => None,
            (Self::Identity | Self::Void, _) => Some(source.clone()),
            (Self::Bucket(_), Boolean | Float | Double | Unknown) => None,
            (Self::Bucket(_), _) | (Self::Year | Self::Month, Date | Timestamp { .. }) => Some(Int),
            (Self::Truncate(_), Int | Long | Decimal { .. } | String | Binary) => Some(source.clone()),
            (Self::Day, Date | Timestamp { .. }) => Some(Date),
            (Self::Hour, Timestamp { .. }) => Some(Int),
            _ => None,
        }
    }

    pub(crate) fn apply(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let from_longs = |map: &dyn Fn(i64) -> i64| -> Result<Int32Array> {
            let too_far = |_| exec_datafusion_err!("a time is too far from 1970 for the transform {self}");
            cast(values, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .try_unary(|value| map(value).try_into().map_err(too_far))
        };
        let per_micro =
            if matches!(values.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _)) { 1000 } else { 1 };
        let per_day = if *values.data_type() == DataType::Date32 { 1 } else { MICROS_PER_DAY * per_micro };
        Ok(match self {
            Self::Identity => Arc::clone(values),
            Self::Void => new_null_array(values.data_type(), values.len()),
            Self::Year => Arc::new(from_longs(&|time| month_of_day(time.div_euclid(per_day)).div_euclid(12))?),
            Self::Month => Arc::new(from_longs(&|time| month_of_day(time.div_euclid(per_day)))?),
            Self::Day => Arc::new(from_longs(&|time| time.div_euclid(per_day))?.reinterpret_cast::<Date32Type>()),
            Self::Hour => Arc::new(from_longs(&|time| time.div_euclid(MICROS_PER_HOUR * per_micro))?),
            Self::Bucket(count) => Arc::new(match values.data_type() {
                DataType::Decimal128(..) => values
                    .as_primitive::<Decimal128Type>()
                    .unary(|value| bucket(&value.to_be_bytes()[16 - decimal_length(value)..], *count)),
                other if other.is_primitive() => {
                    from_longs(&|value| bucket(&value.div_euclid(per_micro).to_le_bytes(), *count).into())?
                }
                _ => {
                    let bytes = cast(values, &DataType::BinaryView)?;
                    bytes.as_binary_view().iter().map(|value| Some(bucket(value?, *count))).collect()
                }
            }),
            Self::Truncate(width) => truncate(values, *width)?,
            Self::Unknown(name) => return not_impl_err!("the partition or sort transform '{name}' is not supported"),
        })
    }

    /// The least and greatest source values that give results from `lower` to `upper`.
    pub(crate) fn source_bounds(
        &self,
        source: &Type,
        lower: Option<&Datum>,
        upper: Option<&Datum>,
    ) -> (Option<Datum>, Option<Datum>) {
        match self {
            Self::Identity => (lower.cloned(), upper.cloned()),
            Self::Truncate(width) => {
                let width = i64::from(*width);
                // The least integers wrap around to the top when they are truncated. A long
                // column may have been an int when the file was written.
                let may_have_wrapped = |top: i64| {
                    top > i64::MAX - width
                        || (top > i64::from(i32::MAX) - width && !lower_is_above(lower, i32::MAX.into()))
                };
                let upper = match upper {
                    Some(Datum::Long(top)) if may_have_wrapped(*top) => return (None, None),
                    None if matches!(source, Type::Int | Type::Long) => return (None, None),
                    Some(Datum::Long(top)) => Some(Datum::Long(top + width - 1)),
                    Some(Datum::Decimal(top)) => top.checked_add(i128::from(width) - 1).map(Datum::Decimal),
                    // No UTF-8 text holds this byte.
                    Some(Datum::Bytes(top)) if *source == Type::String => {
                        Some(Datum::Bytes([top, &[0xff][..]].concat()))
                    }
                    _ => None,
                };
                (lower.cloned(), upper)
            }
            Self::Year | Self::Month | Self::Day | Self::Hour => {
                let ordinal = |bound: Option<&Datum>| match bound {
                    Some(Datum::Long(value)) => i32::try_from(*value).ok().map(i64::from),
                    _ => None,
                };
                // Old Iceberg releases filed times before 1970 one unit too late.
                let first = ordinal(lower).and_then(|value| self.start(source, value - i64::from(value <= 0)));
                let last = ordinal(upper).and_then(|value| self.start(source, value + 1)?.checked_sub(1));
                (first.map(Datum::Long), last.map(Datum::Long))
            }
            _ => (None, None),
        }
    }

    /// The first date or time in a year, month, day or hour.
    fn start(&self, source: &Type, ordinal: i64) -> Option<i64> {
        let per_micro = if matches!(source, Type::Timestamp { nanos: true, .. }) { 1000 } else { 1 };
        let day = match self {
            Self::Year => first_day_of_month(ordinal * 12),
            Self::Month => first_day_of_month(ordinal),
            Self::Day => ordinal,
            _ => return ordinal.checked_mul(MICROS_PER_HOUR * per_micro),
        };
        if *source == Type::Date { Some(day) } else { day.checked_mul(MICROS_PER_DAY * per_micro) }
    }
}

fn lower_is_above(lower: Option<&Datum>, limit: i64) -> bool {
    matches!(lower, Some(Datum::Long(value)) if *value > limit)
}

pub(crate) fn bucket_of(value: &Datum, source: &Type, count: i32) -> i32 {
    match (value, source) {
        (Datum::Long(time), Type::Timestamp { nanos: true, .. }) => bucket(&time.div_euclid(1000).to_le_bytes(), count),
        _ => bucket(&value.to_bytes(&Type::Long), count),
    }
}

fn bucket(mut bytes: &[u8], count: i32) -> i32 {
    let hash = murmur3::murmur3_32(&mut bytes, 0).expect("reading a slice cannot fail");
    (hash as i32 & i32::MAX) % count
}

fn truncate(values: &ArrayRef, width: i32) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Int32 => {
            Arc::new(values.as_primitive::<Int32Type>().unary::<_, Int32Type>(|v| v.wrapping_sub(v.rem_euclid(width))))
        }
        DataType::Int64 => {
            let floor = |v: i64| v.wrapping_sub(v.rem_euclid(width.into()));
            Arc::new(values.as_primitive::<Int64Type>().unary::<_, Int64Type>(floor))
        }
        DataType::Decimal128(..) => {
            let floor = |v: i128| v.wrapping_sub(v.rem_euclid(width.into()));
            let floors = values.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(floor);
            Arc::new(floors.with_data_type(values.data_type().clone()))
        }
        DataType::Binary => {
            let prefixes = values.as_binary::<i32>().iter().map(|v| v.map(|v| &v[..v.len().min(width as usize)]));
            Arc::new(prefixes.collect::<BinaryArray>())
        }
        text_type => {
            let texts = cast(values, &DataType::Utf8View)?;
            let prefixes = texts.as_string_view().iter().map(|text| Some(first_chars(text?, width as usize)));
            cast(&prefixes.collect::<StringArray>(), text_type)?
        }
    })
}

pub(super) fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

/// Months since January 1970. Calendar libraries stop short of the dates that Iceberg holds.
fn month_of_day(day: i64) -> i64 {
    let estimate = (day * 4800).div_euclid(DAYS_PER_400_YEARS);
    (estimate - 1..=estimate + 1).rfind(|month| first_day_of_month(*month) <= day).unwrap_or(estimate)
}

fn first_day_of_month(month: i64) -> i64 {
    // Counting years from March puts the leap day last.
    let since_march = month + 1970 * 12 - 2;
    let (year, month) = (since_march.div_euclid(12), since_march.rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 - DAYS_TO_EPOCH
}

impl From<String> for Transform {
    fn from(name: String) -> Self {
        let number = |prefix: &str| name.strip_prefix(prefix)?.strip_suffix(']')?.parse().ok().filter(|n| *n > 0);
        let plain = [Self::Identity, Self::Year, Self::Month, Self::Day, Self::Hour, Self::Void];
        let known = plain.into_iter().find(|transform| transform.to_string() == name);
        known
            .or(number("bucket[").map(Self::Bucket))
            .or(number("truncate[").map(Self::Truncate))
            .unwrap_or(Self::Unknown(name))
    }
}

impl From<Transform> for String {
    fn from(transform: Transform) -> Self {
        transform.to_string()
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Identity => f.write_str("identity"),
            Self::Bucket(count) => write!(f, "bucket[{count}]"),
            Self::Truncate(width) => write!(f, "truncate[{width}]"),
            Self::Year => f.write_str("year"),
            Self::Month => f.write_str("month"),
            Self::Day => f.write_str("day"),
            Self::Hour => f.write_str("hour"),
            Self::Void => f.write_str("void"),
            Self::Unknown(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};

    use super::*;

    #[test]
    fn months_agree_with_the_calendar() {
        for day in (-900_000..900_000).step_by(7) {
            let date = NaiveDate::from_epoch_days(day).expect("within chrono's range");
            assert_eq!(month_of_day(day.into()), i64::from(date.year() - 1970) * 12 + i64::from(date.month0()));
        }
    }

    #[test]
    fn hashes_are_those_of_the_specification() {
        let hash = |value, source| bucket_of(&value, &source, i32::MAX);
        assert_eq!(hash(Datum::Long(34), Type::Int), 2017239379);
        assert_eq!(hash(Datum::Bytes("iceberg".into()), Type::String), 1210000089);
        assert_eq!(hash(Datum::Decimal(1420), Type::Decimal { precision: 4, scale: 2 }), -500754589 & i32::MAX);
    }
}
