//! The parts of dates, and arithmetic on them. An instant is read in the session's zone, by the casts inside.

use std::cmp::Ordering::{Greater, Less};
use std::sync::Arc;

use chrono::{DateTime, Datelike, Days, NaiveDate, Offset, TimeZone, Timelike, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, TimestampMicrosecondArray};
use datafusion::arrow::compute::binary;
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit, TimestampMicrosecondType};
use datafusion::common::Result;
use datafusion::functions::datetime::expr_fn::{date_part, now, to_char, to_timestamp_micros};
use datafusion::functions::expr_fn::{arrow_typeof, coalesce};
use datafusion::logical_expr::{Case, Expr, cast, lit, try_cast};
use datafusion_spark::function::datetime as theirs;

use super::computed::{Computed, constant_text, exactly, or_last};
use crate::functions::expansion::Scalar;
use crate::iceberg::UTC;

const SECONDS_PER_DAY: f64 = 86_400.0;

fn as_date(value: Expr) -> Expr {
    cast(value, DataType::Date32)
}

fn on_the_clock(value: Expr) -> Expr {
    cast(value, DataType::Timestamp(TimeUnit::Microsecond, None))
}

/// A plain cast of a text with an offset gives UTC's clock, and not the session's. The value's type is not known yet.
fn as_local(value: Expr) -> Expr {
    let is_text = arrow_typeof(value.clone()).like(lit("%Utf8%"));
    // A time that the clocks skip is no instant.
    let instant = try_cast(value.clone(), DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())));
    let of_text = Case::new(None, vec![(is_text.into(), on_the_clock(instant).into())], None);
    coalesce(vec![Expr::Case(of_text), on_the_clock(value)])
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

enum Unit {
    Micros(i64),
    Days(i32),
    Months(i32),
}

fn unit_of(name: &Expr) -> Option<Unit> {
    Some(match constant_text(name)?.to_ascii_lowercase().as_str() {
        "microsecond" => Unit::Micros(1),
        "millisecond" => Unit::Micros(1_000),
        "second" => Unit::Micros(1_000_000),
        "minute" => Unit::Micros(60_000_000),
        "hour" => Unit::Micros(3_600_000_000),
        "day" => Unit::Days(1),
        "week" => Unit::Days(7),
        "month" => Unit::Months(1),
        "quarter" => Unit::Months(3),
        "year" => Unit::Months(12),
        _ => return None,
    })
}

/// Days and months go by the calendar, and shorter units by the time that passes.
fn add_units(arguments: Vec<Expr>) -> Option<Result<Expr>> {
    let [unit, count, time] = exactly(arguments)?;
    let (times, zero) = (|size: i32| cast(count.clone(), DataType::Int32) * lit(size), || lit(0i32));
    let interval = match unit_of(&unit)? {
        Unit::Micros(size) => {
            let later = cast(as_instant(time), DataType::Int64) + cast(count.clone(), DataType::Int64) * lit(size);
            return Some(Ok(on_the_clock(as_instant(later))));
        }
        Unit::Days(size) => vec![zero(), zero(), zero(), times(size)],
        Unit::Months(size) => vec![zero(), times(size)],
    };
    Some(Ok(as_local(time) + theirs::make_interval().call(interval)))
}

fn units_between(arguments: Vec<Expr>) -> Option<Result<Expr>> {
    let [unit, start, end] = exactly(arguments)?;
    let [start, end] = [start, end].map(as_local);
    let micros = match unit_of(&unit)? {
        Unit::Micros(size) => size,
        Unit::Days(size) => i64::from(size) * 86_400_000_000,
        Unit::Months(size) => {
            let months = Computed { name: "whole_months", returns: DataType::Int64, run: whole_months };
            return Some(Ok(months.call(vec![start, end]) / lit(i64::from(size))));
        }
    };
    Some(Ok((cast(end, DataType::Int64) - cast(start, DataType::Int64)) / lit(micros)))
}

/// As Java counts them: a day that is not whole is left out, and then a month that is not.
fn whole_months(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let between = |start: i64, end: i64| {
        let [start, end] = [DateTime::from_timestamp_micros(start)?, DateTime::from_timestamp_micros(end)?];
        let (first, last) = (start.date_naive(), end.date_naive());
        let last = match (last.cmp(&first), end.time().cmp(&start.time())) {
            (Greater, Less) => last.pred_opt()?,
            (Less, Greater) => last.succ_opt()?,
            _ => last,
        };
        let place =
            |date: NaiveDate| (i64::from(date.year()) * 12 + i64::from(date.month())) * 32 + i64::from(date.day());
        Some((place(last) - place(first)) / 32)
    };
    let [starts, ends] = [0, 1].map(|at| columns[at].as_primitive::<TimestampMicrosecondType>());
    Ok(Arc::new(starts.iter().zip(ends).map(|(start, end)| between(start?, end?)).collect::<Int64Array>()))
}

fn from_1970(arguments: Vec<Expr>, micros: i64) -> Option<Result<Expr>> {
    exactly(arguments).map(|[count]| Ok(as_instant(cast(count * lit(micros), DataType::Int64))))
}

fn in_units(arguments: Vec<Expr>, micros: i64) -> Option<Result<Expr>> {
    let [time] = exactly(arguments)?;
    let floor = Computed { name: "floor_divide", returns: DataType::Int64, run: floor_divide };
    Some(Ok(floor.call(vec![cast(as_instant(time), DataType::Int64), lit(micros)])))
}

/// Unlike `unix_seconds`, it rounds toward 1970.
fn unix_timestamp(arguments: Vec<Expr>) -> Option<Result<Expr>> {
    let instant = match <[Expr; 2]>::try_from(arguments) {
        Ok([text, pattern]) => {
            let has_offset =
                constant_text(&pattern)?.split('\'').step_by(2).any(|part| part.contains(['x', 'X', 'z', 'Z']));
            // It gives UTC's clock if the text has an offset.
            let time = to_timestamp_micros(vec![cast(text, DataType::Utf8), pattern]);
            if has_offset { time } else { as_instant(time) }
        }
        Err(arguments) => or_last(arguments, now()).map(|[time]| as_instant(time))?,
    };
    Some(Ok(cast(instant, DataType::Int64) / lit(1_000_000i64)))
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
        Scalar::new("timestampadd(unit, count, time)", "So many units, from MICROSECOND to YEAR, later.", add_units),
        Scalar::new("timestampdiff(unit, start, end)", "The whole units from start to end.", units_between),
        of_time("unix_date(date)", "The days since 1970.", |own| of_date(own, days)),
        of_time("unix_timestamp([time [, 'pattern']])", "The seconds since 1970.", unix_timestamp),
        of_time("to_unix_timestamp(time [, 'pattern'])", "As unix_timestamp.", unix_timestamp),
        of_time("unix_seconds(time)", "The seconds since 1970.", |own| in_units(own, 1_000_000)),
        of_time("unix_millis(time)", "The milliseconds since 1970.", |own| in_units(own, 1_000)),
        of_time("unix_micros(time)", "The microseconds since 1970.", |own| in_units(own, 1)),
        of_time("from_utc_timestamp(time, zone)", "The zone's clock when UTC's shows this time.", |own| {
            exactly(own).map(|[time, zone]| Ok(theirs::from_utc_timestamp().call(vec![as_local(time), zone])))
        }),
        of_time("to_utc_timestamp(time, zone)", "UTC's clock when the zone's shows this time.", |own| {
            let returns = DataType::Timestamp(TimeUnit::Microsecond, None);
            let function = Computed { name: "to_utc_timestamp", returns, run: to_utc };
            exactly(own).map(|[time, zone]| Ok(function.call(vec![as_local(time), cast(zone, DataType::Utf8View)])))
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

/// The crate's is an hour off near a change of the clocks. A time that is skipped or repeated has the earlier offset.
fn to_utc(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let shifted = |micros: i64, zone: Tz| {
        let local = DateTime::from_timestamp_micros(micros)?.naive_utc();
        let before = || local.checked_sub_days(Days::new(1)).map(|time| zone.offset_from_utc_datetime(&time));
        let offset = zone.offset_from_local_datetime(&local).earliest().or_else(before)?;
        Some(micros - i64::from(offset.fix().local_minus_utc()) * 1_000_000)
    };
    let rows = columns[0].as_primitive::<TimestampMicrosecondType>().iter().zip(columns[1].as_string_view());
    let times = rows.map(|(time, zone)| -> Result<Option<i64>> {
        let zone = zone.map(str::parse::<Tz>).transpose()?;
        Ok(time.zip(zone).and_then(|(time, zone)| shifted(time, zone)))
    });
    Ok(Arc::new(times.collect::<Result<TimestampMicrosecondArray>>()?))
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
