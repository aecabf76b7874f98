//! Between instants and the clock of a zone, for every year.
//!
//! Arrow's casts fail in the hours that daylight saving skips or repeats, and keep UTC's clock when they drop a zone.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Days, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Timelike};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, internal_err};

use crate::planner::kernel::{Kernel, Run, as_first, as_last};

const UNITS: [&str; 8] = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];

/// The clock of an instant's own zone.
pub(super) const TO_LOCAL: Kernel = Kernel {
    name: "to_local",
    returns: |types| Ok(DataType::Timestamp(parts(&types[0])?.0, None)),
    run: Run::OnArrays(|values| {
        let (unit, zone) = parts(values[0].data_type())?;
        map_seconds(&values[0], &DataType::Timestamp(unit, None), true, |instant| Some(to_local(instant, zone)))
    }),
    may_fail: false,
};

/// The instant at which the zone of the second argument's type shows a time.
pub(super) const TO_INSTANT: Kernel = Kernel {
    name: "to_instant",
    returns: as_last,
    run: Run::OnArrays(|values| {
        let (_, zone) = parts(values[1].data_type())?;
        map_seconds(&values[0], values[1].data_type(), true, |local| to_instant(local, zone))
    }),
    may_fail: false,
};

/// `now()`, in the second argument's type.
pub(super) const NOW: Kernel = Kernel {
    name: "in_microseconds",
    returns: as_last,
    run: Run::OnArrays(|values| {
        let micros = cast(&values[0], &DataType::Timestamp(TimeUnit::Microsecond, parts_zone(values[0].data_type())))?;
        Ok(cast(&cast(&micros, &DataType::Int64)?, values[1].data_type())?)
    }),
    may_fail: false,
};

/// `date_trunc`, with the time first.
pub(super) const TRUNCATE: Kernel =
    Kernel { name: "truncate_time", returns: as_first, run: Run::OnArrays(truncate), may_fail: false };

pub(super) fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "+00:00")
}

/// Whether DataFusion's `date_trunc` would go through nanoseconds.
pub(super) fn truncates(unit: &str, of: &DataType, is_constant: bool) -> bool {
    let units = match parts_zone(of) {
        _ if is_constant => &UNITS[..],
        Some(_) => &UNITS[..6],
        None => &UNITS[..4],
    };
    matches!(of, DataType::Timestamp(TimeUnit::Microsecond, _))
        && units.iter().any(|own| own.eq_ignore_ascii_case(unit))
}

fn parts_zone(of: &DataType) -> Option<Arc<str>> {
    if let DataType::Timestamp(_, zone) = of { zone.clone() } else { None }
}

fn parts(of: &DataType) -> Result<(TimeUnit, Option<Tz>)> {
    let DataType::Timestamp(unit, zone) = of else { return internal_err!("{of} is not a timestamp") };
    Ok((*unit, zone.as_deref().filter(|zone| !is_utc(zone)).map(str::parse).transpose()?))
}

fn to_local(instant: NaiveDateTime, zone: Option<Tz>) -> NaiveDateTime {
    zone.map_or(instant, |zone| zone.from_utc_datetime(&instant).naive_local())
}

/// As in Spark, a time that comes twice is the first, and one that is skipped has the offset from before.
fn to_instant(local: NaiveDateTime, zone: Option<Tz>) -> Option<NaiveDateTime> {
    let Some(zone) = zone else { return Some(local) };
    let before = || Some(zone.offset_from_utc_datetime(&local.checked_sub_days(Days::new(1))?));
    local.checked_sub_offset(zone.offset_from_local_datetime(&local).earliest().or_else(before)?.fix())
}

fn truncate(values: &[ArrayRef]) -> Result<ArrayRef> {
    if values[0].is_empty() {
        return Ok(Arc::clone(&values[0]));
    }
    let (unit, zone) =
        (ScalarValue::try_from_array(&values[1], 0)?.to_string().to_lowercase(), parts(values[0].data_type())?.1);
    map_seconds(&values[0], values[0].data_type(), false, |instant| {
        let local = to_local(instant, zone);
        let whole = |seconds: u32| {
            instant.checked_sub_signed(TimeDelta::seconds((local.num_seconds_from_midnight() % seconds).into()))
        };
        let day = match unit.as_str() {
            "second" => return whole(1),
            "minute" => return whole(60),
            "hour" => return whole(3600),
            "day" => local.date(),
            "week" => local.date().checked_sub_days(Days::new(local.weekday().num_days_from_monday().into()))?,
            "month" => local.date().with_day(1)?,
            "quarter" => local.date().with_day(1)?.with_month0(local.month0() / 3 * 3)?,
            _ => local.date().with_ordinal(1)?,
        };
        to_instant(day.and_time(NaiveTime::MIN), zone)
    })
}

/// Changes the whole seconds of each time.
fn map_seconds(
    times: &ArrayRef,
    to: &DataType,
    keeps_fraction: bool,
    change: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>,
) -> Result<ArrayRef> {
    let per_second = match parts(times.data_type())?.0 {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let changed = |count: i64| {
        let time = change(DateTime::from_timestamp(count.div_euclid(per_second), 0)?.naive_utc())?;
        let fraction = if keeps_fraction { count.rem_euclid(per_second) } else { 0 };
        time.and_utc().timestamp().checked_mul(per_second)?.checked_add(fraction)
    };
    let counts: Int64Array = cast(times, &DataType::Int64)?.as_primitive::<Int64Type>().try_unary(|count| {
        changed(count).ok_or_else(|| exec_datafusion_err!("overflow: a timestamp is out of range"))
    })?;
    Ok(cast(&counts, to)?)
}

#[test]
fn datafusion_still_needs_it() {
    let instant = "TIMESTAMP '2024-06-01 09:00:00' AT TIME ZONE 'Asia/Tokyo'";
    super::still_wrong(&format!("SELECT CAST({instant} AS TIMESTAMP)"), "2024-06-01T09:00:00");
    super::still_wrong("SELECT date_trunc('month', CAST('9999-12-31' AS TIMESTAMP(6)))", "9999-12-01T00:00:00");
}
