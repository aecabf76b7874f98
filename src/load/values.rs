//! What a value in its standard form plainly is. Anything in doubt is text.

use chrono::NaiveDate;
use datafusion::arrow::datatypes::DataType;

use crate::iceberg::Type;

/// A double keeps every integer of this many digits, and is printed with at most so many.
const EXACT_DIGITS: usize = 15;
const PRINTED_DIGITS: usize = 17;
const MICRO_DIGITS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Null,
    Boolean,
    SmallInteger,
    Integer,
    Fraction,
    Date,
    Timestamp,
    ZonedTimestamp,
    Text,
}

impl Kind {
    pub(super) fn of(value: &str) -> Self {
        number_kind(value).or_else(|| time_kind(value)).unwrap_or(match value {
            "" => Self::Null,
            "NaN" | "nan" | "inf" | "-inf" | "Inf" | "-Inf" | "Infinity" | "-Infinity" => Self::Fraction,
            _ if value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false") => Self::Boolean,
            _ => Self::Text,
        })
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::SmallInteger | Self::Integer | Self::Fraction)
    }

    pub(super) fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::ZonedTimestamp)
    }

    /// The kind of a column that has values of both.
    pub(super) fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, wider)
            | (wider, Self::Null)
            | (Self::SmallInteger, wider @ (Self::Integer | Self::Fraction))
            | (wider @ (Self::Integer | Self::Fraction), Self::SmallInteger)
            | (Self::Date, wider @ Self::Timestamp)
            | (wider @ Self::Timestamp, Self::Date) => wider,
            _ if self == other => self,
            _ => Self::Text,
        }
    }

    /// The widest kind that is stored in the same type.
    pub(super) fn settled(self) -> Self {
        match self {
            Self::SmallInteger => Self::Integer,
            Self::Null => Self::Text,
            other => other,
        }
    }

    pub(super) fn data_type(self) -> DataType {
        match self {
            Self::SmallInteger | Self::Integer => DataType::Int64,
            Self::Fraction => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Timestamp | Self::ZonedTimestamp => {
                Type::Timestamp { nanos: false, zoned: self == Self::ZonedTimestamp }.to_arrow()
            }
            Self::Null | Self::Text => DataType::Utf8View,
        }
    }
}

/// A leading zero or plus marks a code, and `12E3` may be one.
fn number_kind(value: &str) -> Option<Kind> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = value.strip_prefix('-').unwrap_or(value);
    let (digits, exponent) =
        unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(digits, rest)| (digits, Some(rest)));
    let (whole, fraction) = digits.split_once('.').map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    let has_plain_whole =
        (is_digits(whole) && (whole.len() == 1 || !whole.starts_with('0'))) || (whole.is_empty() && fraction.is_some());
    if !has_plain_whole || !fraction.is_none_or(is_digits) {
        return None;
    }
    match (fraction, exponent) {
        (None, None) if whole.len() <= EXACT_DIGITS => Some(Kind::SmallInteger),
        (None, None) => value.parse::<i64>().ok().map(|_| Kind::Integer),
        (None, Some(exponent)) if !exponent.starts_with(['+', '-']) => None,
        _ => {
            let significant = digits.trim_matches(['0', '.']).bytes().filter(u8::is_ascii_digit).count();
            (significant <= PRINTED_DIGITS && value.parse::<f64>().ok()?.is_finite()).then_some(Kind::Fraction)
        }
    }
}

fn time_kind(value: &str) -> Option<Kind> {
    let (date, rest) = value.split_at_checked("2000-01-31".len())?;
    let is_iso = date
        .bytes()
        .enumerate()
        .all(|(at, byte)| if at == 4 || at == 7 { byte == b'-' } else { byte.is_ascii_digit() });
    is_iso.then(|| date.parse::<NaiveDate>().ok())??;
    if rest.is_empty() {
        return Some(Kind::Date);
    }
    let time = rest.strip_prefix(['T', ' '])?;
    let (clock, zone) = time.split_at(time.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(time.len()));
    if !matches!(zone.trim_start().as_bytes(), [] | b"Z" | b"UTC" | [b'+' | b'-', ..]) {
        return None;
    }
    let is_too_fine =
        clock.split_once('.').is_some_and(|(_, digits)| digits.trim_end_matches('0').len() > MICRO_DIGITS);
    datafusion::arrow::compute::kernels::cast_utils::string_to_datetime(&chrono::Utc, value)
        .ok()
        .filter(|_| !is_too_fine)?;
    Some(if zone.is_empty() { Kind::Timestamp } else { Kind::ZonedTimestamp })
}
