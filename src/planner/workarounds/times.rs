//! Dates and times in microseconds, and in the session's zone.
//!
//! DataFusion computes in nanoseconds, which end in 2262. It reads an instant in the zone that its type names, which
//! for a table's column is UTC, and it drops the hours of an interval that is added to a date.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::datetime::{to_timestamp_micros, to_timestamp_seconds};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, cast, try_cast};

use super::casts::null_of;
use super::nullability::NULLABLE;
use super::zones::{NOW, PARSE_TIME, TO_INSTANT, TO_LOCAL, TRUNCATE, is_utc, truncates};
use crate::iceberg::UTC;
use crate::planner::tree::{constant, text_of};

const MICRO_DIGITS: usize = 6;
/// UTC where it was asked for. The other name marks a table's column, which has no zone of its own.
pub(crate) const CHOSEN_UTC: &str = "+00:00";
/// The functions that read a clock or a calendar off an instant.
const READS_CLOCK: [&str; 9] =
    ["date_part", "date_trunc", "date_bin", "to_char", "to_date", "to_time", "to_local_time", "concat", "concat_ws"];

pub(super) struct Times<'a> {
    pub(super) config: &'a ConfigOptions,
    /// Whether a table of the statement has nanoseconds, so that text may have them too.
    pub(super) keeps_nanos: bool,
}

impl Times<'_> {
    pub(super) fn zone(&self) -> Arc<str> {
        self.config.execution.time_zone.as_deref().filter(|zone| *zone != UTC).unwrap_or(CHOSEN_UTC).into()
    }

    /// The zone in which a type with this one is read.
    fn reading_zone(&self, zone: &Arc<str>) -> Arc<str> {
        if **zone == *UTC { self.zone() } else { Arc::clone(zone) }
    }

    fn needs_nanos(&self, value: &Expr, of: &DataType) -> bool {
        match (text_of(value), of) {
            (Some(text), _) => has_nanos(text),
            _ if value.as_literal().is_some_and(ScalarValue::is_null) => false,
            (_, DataType::Timestamp(unit, _) | DataType::Time64(unit)) => *unit == TimeUnit::Nanosecond,
            _ => self.keeps_nanos && !matches!(of, DataType::Date32 | DataType::Date64 | DataType::Null),
        }
    }

    /// The type in which these values meet, if they are times.
    pub(super) fn common_type(&self, values: &[(&Expr, DataType)]) -> Option<DataType> {
        use DataType::*;
        let all_are =
            |test: fn(&DataType) -> bool| values.iter().all(|(_, of)| test(of) || of.is_string() || of.is_null());
        let has = |test: fn(&DataType) -> bool| values.iter().any(|(_, of)| test(of));
        let unit = match values.iter().any(|(value, of)| self.needs_nanos(value, of)) {
            true => TimeUnit::Nanosecond,
            false => TimeUnit::Microsecond,
        };
        if has(|of| matches!(of, Timestamp(..))) && all_are(|of| matches!(of, Timestamp(..) | Date32 | Date64)) {
            let zones =
                values.iter().filter_map(|(_, of)| if let Timestamp(_, zone) = of { zone.clone() } else { None });
            Some(Timestamp(unit, zones.min_by_key(|zone| **zone != *UTC)))
        } else if has(|of| matches!(of, Time64(_))) && all_are(|of| matches!(of, Time32(_) | Time64(_))) {
            Some(Time64(unit))
        } else {
            (has(|of| *of == Date32) && all_are(|of| *of == Date32)).then_some(Date32)
        }
    }

    /// The type that SQL's `TIMESTAMP` or `TIME` means for `value`, where DataFusion has chosen `to`.
    pub(super) fn written_type(&self, value: &Expr, from: &DataType, to: &DataType) -> DataType {
        let is_fine = self.needs_nanos(value, from);
        let unit = if is_fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match to {
            // A number counts in the unit of the type. DataFusion has made that seconds for a plain cast of a BIGINT.
            DataType::Timestamp(TimeUnit::Nanosecond, zone) if from.is_integer() && *from != DataType::Int64 => {
                DataType::Timestamp(TimeUnit::Second, zone.clone())
            }
            _ if from.is_numeric() => to.clone(),
            DataType::Timestamp(TimeUnit::Nanosecond, Some(zone)) if **zone == *UTC && !self.keeps_nanos => {
                DataType::Timestamp(unit, Some(CHOSEN_UTC.into()))
            }
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => DataType::Timestamp(unit, zone.clone()),
            DataType::Time64(TimeUnit::Nanosecond) => DataType::Time64(unit),
            _ => to.clone(),
        }
    }

    /// A cast that minds the zone. A second run changes nothing.
    pub(super) fn convert(&self, value: Expr, from: &DataType, to: &DataType, is_try: bool) -> Result<Expr> {
        use DataType::*;
        let last = |value, to: &DataType| if is_try { try_cast(value, to.clone()) } else { cast(value, to.clone()) };
        Ok(match (from, to) {
            (Timestamp(_, Some(zone)), _) if !is_utc(&self.reading_zone(zone)) => match to {
                Timestamp(_, None) | Date32 | Date64 | Time32(_) | Time64(_) => {
                    last(TO_LOCAL.call([self.on_the_clock(value, from)]), to)
                }
                _ if to.is_string() => last(self.on_the_clock(value, from), to),
                _ => last(value, to),
            },
            (_, Timestamp(unit, Some(zone))) if !is_utc(&self.reading_zone(zone)) => {
                let zoned = Timestamp(*unit, Some(self.reading_zone(zone)));
                let instant = match from {
                    Timestamp(_, None) | Date32 | Date64 => {
                        TO_INSTANT.call([last(value, &Timestamp(*unit, None)), null_of(&zoned)?])
                    }
                    _ if from.is_string() => last(value, &zoned),
                    _ => return Ok(last(value, to)),
                };
                if zoned == *to { instant } else { cast(instant, to.clone()) }
            }
            _ => last(value, to),
        })
    }

    /// A table's instant, as one of the session's zone.
    pub(super) fn on_the_clock(&self, value: Expr, of: &DataType) -> Expr {
        match of {
            DataType::Timestamp(unit, Some(zone)) if **zone == *UTC && !is_utc(&self.zone()) => {
                cast(value, DataType::Timestamp(*unit, Some(self.zone())))
            }
            _ => value,
        }
    }

    /// `+` or `-`, of a point in time and a length of it.
    pub(super) fn shift(&self, left: Expr, op: Operator, right: Expr, types: [DataType; 2]) -> Expr {
        use DataType::*;
        let local = |date| cast(date, Timestamp(TimeUnit::Microsecond, None));
        let point = |value: Expr, of: &DataType, length: &Expr, length_type: &DataType| match (of, length_type) {
            (Date32, Interval(_) | Duration(_)) if !is_whole_days(length) => local(value),
            (Date32, Time64(TimeUnit::Microsecond)) => local(value),
            (Time64(unit @ TimeUnit::Microsecond), Date32) => cast(cast(value, Int64), Duration(*unit)),
            (_, Interval(_)) => self.on_the_clock(value, of),
            _ => value,
        };
        let first = point(left.clone(), &types[0], &right, &types[1]);
        binary_expr(first, op, point(right, &types[1], &left, &types[0]))
    }

    pub(super) fn call(&self, mut call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
        let micros = |zone| DataType::Timestamp(TimeUnit::Microsecond, zone);
        match call.name() {
            // Whatever its type says, it counts from the epoch in UTC.
            "now" => return Ok(NOW.call([Expr::ScalarFunction(call), null_of(&micros(Some(self.zone())))?])),
            "current_time" => return Ok(cast(Expr::ScalarFunction(call), DataType::Time64(TimeUnit::Microsecond))),
            "to_timestamp" if let Some(first) = call.args.first() => {
                let of = first.get_type(schema)?;
                if of.is_integer() {
                    let seconds = to_timestamp_seconds(self.config).call(call.args);
                    let DataType::Timestamp(_, zone) = seconds.get_type(schema)? else { return Ok(seconds) };
                    return Ok(cast(seconds, micros(zone)));
                } else if !of.is_numeric() && !self.needs_nanos(first, &of) {
                    call.func = to_timestamp_micros(self.config);
                    // The function reads text as nanoseconds first, which end in 2262.
                    if let ([text], true) = (call.args.clone().as_slice(), of.is_string()) {
                        return Ok(cast(text.clone(), Expr::ScalarFunction(call).get_type(schema)?));
                    }
                }
            }
            name if READS_CLOCK.contains(&name) => {
                let wants_timestamp = matches!(name, "date_trunc" | "date_bin");
                for (at, argument) in call.args.iter_mut().enumerate() {
                    let (of, value) = (argument.get_type(schema)?, std::mem::take(argument));
                    *argument = match of {
                        DataType::Date32 if wants_timestamp && at == 1 => cast(value, micros(None)),
                        _ => self.on_the_clock(value, &of),
                    };
                }
            }
            _ => {}
        }
        Ok(match (call.name(), call.args.as_slice()) {
            ("date_trunc", [unit, time])
                if let (Some(name), Ok(of)) = (text_of(unit), time.get_type(schema))
                    && truncates(name, &of) =>
            {
                TRUNCATE.call([time.clone(), unit.clone()])
            }
            (name, [text, ..]) if name.starts_with("to_timestamp") && text.get_type(schema)?.is_string() => {
                let typed = null_of(&Expr::ScalarFunction(call.clone()).get_type(schema)?)?;
                let texts = call.args.into_iter().map(|text| cast(text, DataType::Utf8));
                PARSE_TIME.call(texts.chain([typed]).collect::<Vec<_>>())
            }
            // For a constant time it would use the first row's format for all.
            ("to_char", [time, format]) if format.any_column_refs() && !time.any_column_refs() => {
                call.func.call(vec![NULLABLE.call([time.clone(), format.clone()]), format.clone()])
            }
            _ => Expr::ScalarFunction(call),
        })
    }
}

fn has_nanos(text: &str) -> bool {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(MICRO_DIGITS).any(|digit| digit != b'0')
}

/// Whether a date plus this stays a date.
fn is_whole_days(length: &Expr) -> bool {
    match length {
        Expr::Case(case) => {
            case.when_then_expr.iter().map(|(_, value)| value).chain(&case.else_expr).all(|value| is_whole_days(value))
        }
        _ => match constant(length) {
            Some(ScalarValue::IntervalMonthDayNano(length)) => length.is_none_or(|length| length.nanoseconds == 0),
            Some(ScalarValue::IntervalDayTime(length)) => length.is_none_or(|length| length.milliseconds == 0),
            other => matches!(other, Some(ScalarValue::IntervalYearMonth(_) | ScalarValue::Null)),
        },
    }
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT TIMESTAMP '9999-12-31 23:59:59'", "9999-12-31T23:59:59");
    super::still_wrong::still_wrong("SELECT DATE '2024-03-01' + INTERVAL '17 hours'", "2024-03-01T17:00:00");
}
