//! The parts of dates, and arithmetic on them. An instant is read in the session's zone, by the casts inside.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Timelike, Utc};
use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::compute::binary;
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit, TimestampMicrosecondType};
use datafusion::common::Result;
use datafusion::functions::datetime::expr_fn::{date_part, now, to_char, to_timestamp_micros};
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion_spark::function::datetime as theirs;

use super::computed::{Computed, exactly, or_last};
use crate::functions::expansion::Scalar;
use crate::iceberg::UTC;

const SECONDS_PER_DAY: f64 = 86_400.0;

fn as_date(value: Expr) -> Expr {
    cast(value, DataType::Date32)
}

fn as_local(value: Expr) -> Expr {
    cast(value, DataType::Timestamp(TimeUnit::Microsecond, None))
}

fn as_instant(value: Expr) -> Expr {
    cast(value, DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())))
}

fn days(date: Expr) -> Expr {
    cast(as_date(date), DataType::Int32)
}

fn part(name: &str, time: Expr) -> Expr {
    cast(date_part(lit(name), time), DataType::Int32)
}

/// A function whose first argument is a date, a timestamp, or the text of one.
fn of_time(syntax: &'static str, description: &str, expand: fn(Vec<Expr>) -> Option<Result<Expr>>) -> Scalar {
    Scalar::new(syntax, description, expand)
        .taking(|of| matches!(of, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..)) || of.is_string())
}

fn of_date(arguments: Vec<Expr>, expand: impl FnOnce(Expr) -> Expr) -> Option<Result<Expr>> {
    exactly(arguments).map(|[date]| Ok(expand(as_date(date))))
}

fn of_clock(arguments: Vec<Expr>, name: &str) -> Option<Result<Expr>> {
    exactly(arguments).map(|[time]| Ok(part(name, as_local(time))))
}

fn shifted(arguments: Vec<Expr>, shift: fn(Expr, Expr) -> Expr) -> Option<Result<Expr>> {
    exactly(arguments).map(|[date, count]| Ok(as_date(shift(days(date), cast(count, DataType::Int32)))))
}

fn difference(arguments: Vec<Expr>) -> Option<Result<Expr>> {
    exactly(arguments).map(|[end, start]| Ok(days(end) - days(start)))
}

fn from_1970(arguments: Vec<Expr>, micros: i64) -> Option<Result<Expr>> {
    exactly(arguments).map(|[count]| Ok(as_instant(cast(count * lit(micros), DataType::Int64))))
}

fn in_units(arguments: Vec<Expr>, micros: i64) -> Option<Result<Expr>> {
    let [time] = or_last(arguments, now())?;
    let floor = Computed { name: "floor_divide", returns: DataType::Int64, run: floor_divide };
    Some(Ok(floor.call(vec![cast(as_instant(time), DataType::Int64), lit(micros)])))
}

fn floor_divide(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let [counts, units] = [0, 1].map(|at| columns[at].as_primitive::<Int64Type>());
    Ok(Arc::new(binary::<_, _, _, Int64Type>(counts, units, i64::div_euclid)?))
}

pub(super) fn all() -> Vec<Scalar> {
    vec![
        of_time("year(date)", "Its year.", |own| of_date(own, |date| part("year", date))),
        of_time("quarter(date)", "Its quarter, 1 to 4.", |own| of_date(own, |date| part("quarter", date))),
        of_time("month(date)", "Its month, 1 to 12.", |own| of_date(own, |date| part("month", date))),
        of_time("weekofyear(date)", "Its week by ISO 8601.", |own| of_date(own, |date| part("week", date))),
        of_time("day(date)", "Its day of the month.", |own| of_date(own, |date| part("day", date))),
        of_time("dayofmonth(date)", "Its day of the month.", |own| of_date(own, |date| part("day", date))),
        of_time("dayofyear(date)", "Its day of the year.", |own| of_date(own, |date| part("doy", date))),
        of_time("dayofweek(date)", "1 for Sunday, to 7.", |own| of_date(own, |date| part("dow", date) + lit(1i32))),
        of_time("weekday(date)", "0 for Monday, to 6.", |own| of_date(own, |date| theirs::weekday().call(vec![date]))),
        of_time("monthname(date)", "Jan to Dec.", |own| of_date(own, |date| to_char(date, lit("%b")))),
        of_time("dayname(date)", "Mon to Sun.", |own| of_date(own, |date| to_char(date, lit("%a")))),
        of_time("hour(time)", "Its hour.", |own| of_clock(own, "hour")),
        of_time("minute(time)", "Its minute.", |own| of_clock(own, "minute")),
        of_time("second(time)", "Its whole second.", |own| of_clock(own, "second")),
        of_time("date(value)", "A cast to DATE.", |own| of_date(own, |date| date)),
        of_time("timestamp(value)", "A cast to TIMESTAMP.", |own| exactly(own).map(|[time]| Ok(as_local(time)))),
        of_time("last_day(date)", "The last day of its month.", |own| {
            of_date(own, |date| theirs::last_day().call(vec![date]))
        }),
        of_time("next_day(date, weekday)", "The first later day of that name.", |own| {
            exactly(own)
                .map(|[date, name]| Ok(theirs::next_day().call(vec![as_date(date), cast(name, DataType::Utf8)])))
        }),
        of_time("date_add(date, days)", "So many days later.", |own| shifted(own, |date, count| date + count)),
        of_time("dateadd(date, days)", "So many days later.", |own| shifted(own, |date, count| date + count)),
        of_time("date_sub(date, days)", "So many days earlier.", |own| shifted(own, |date, count| date - count)),
        of_time("datediff(end, start)", "The days from start to end.", difference),
        of_time("date_diff(end, start)", "The days from start to end.", difference),
        of_time("add_months(date, months)", "So many months later, at most on that month's last day.", |own| {
            exactly(own)
                .map(|[date, count]| Ok(theirs::add_months().call(vec![as_date(date), cast(count, DataType::Int32)])))
        }),
        of_time("months_between(end, start)", "The months from start to end, with 31 days to a part of one.", |own| {
            let months = Computed { name: "months_between", returns: DataType::Float64, run: months_between };
            exactly(own).map(|[end, start]| Ok(months.call(vec![as_local(end), as_local(start)])))
        }),
        of_time("unix_date(date)", "The days since 1970.", |own| of_date(own, days)),
        of_time("unix_timestamp([time [, pattern]])", "The seconds since 1970.", |own| match <[_; 2]>::try_from(own) {
            Ok(both) => in_units(vec![to_timestamp_micros(both.into())], 1_000_000),
            Err(own) => in_units(own, 1_000_000),
        }),
        of_time("unix_seconds(time)", "The seconds since 1970.", |own| in_units(own, 1_000_000)),
        of_time("unix_millis(time)", "The milliseconds since 1970.", |own| in_units(own, 1_000)),
        of_time("unix_micros(time)", "The microseconds since 1970.", |own| in_units(own, 1)),
        of_time("from_utc_timestamp(time, zone)", "The zone's clock when UTC's shows this time.", |own| {
            exactly(own).map(|[time, zone]| Ok(theirs::from_utc_timestamp().call(vec![as_local(time), zone])))
        }),
        of_time("to_utc_timestamp(time, zone)", "UTC's clock when the zone's shows this time.", |own| {
            exactly(own).map(|[time, zone]| Ok(theirs::to_utc_timestamp().call(vec![as_local(time), zone])))
        }),
        Scalar::new("date_from_unix_date(days)", "The date so many days after 1970.", |own| {
            exactly(own).map(|[count]| Ok(as_date(cast(count, DataType::Int32))))
        })
        .taking(DataType::is_integer),
        Scalar::new("timestamp_seconds(count)", "The instant so many seconds after 1970.", |own| {
            from_1970(own, 1_000_000)
        })
        .taking(DataType::is_numeric),
        Scalar::new("timestamp_millis(count)", "The instant so many milliseconds after 1970.", |own| {
            from_1970(own, 1_000)
        })
        .taking(DataType::is_integer),
        Scalar::new("timestamp_micros(count)", "The instant so many microseconds after 1970.", |own| from_1970(own, 1))
            .taking(DataType::is_integer),
    ]
}

/// Whole months if both are the same day of their months, or the last. Spark rounds to 8 places.
fn months_between(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let between = |end: i64, start: i64| {
        let [end, start] = [DateTime::from_timestamp_micros(end)?, DateTime::from_timestamp_micros(start)?];
        let months = f64::from((end.year() - start.year()) * 12 + end.month() as i32 - start.month() as i32);
        let is_last = |time: DateTime<Utc>| time.day() == u32::from(time.num_days_in_month());
        let days =
            |time: DateTime<Utc>| f64::from(time.day()) + f64::from(time.num_seconds_from_midnight()) / SECONDS_PER_DAY;
        let is_whole = end.day() == start.day() || (is_last(end) && is_last(start));
        Some(if is_whole { months } else { ((months + (days(end) - days(start)) / 31.0) * 1e8).round() / 1e8 })
    };
    let [ends, starts] = [0, 1].map(|at| columns[at].as_primitive::<TimestampMicrosecondType>());
    Ok(Arc::new(ends.iter().zip(starts).map(|(end, start)| between(end?, start?)).collect::<Float64Array>()))
}
