//! Between instants and the clock of a zone, for every year.
//!
//! Arrow's casts fail in the hours that daylight saving skips or repeats, and keep UTC's clock when they drop a zone.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Days, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Timelike};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, TimeUnit, TimestampMicrosecondType};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, internal_err};
use datafusion::functions::datetime;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};

use crate::functions::on_arrays;
use crate::planner::tree::{Compute, Kernel, as_first, as_last};

const SECOND: i64 = 1_000_000;
/// The units that have one length in UTC, in microseconds.
const EVEN_UNITS: [(&str, i64); 6] = [
    ("microsecond", 1),
    ("millisecond", 1_000),
    ("second", SECOND),
    ("minute", 60 * SECOND),
    ("hour", 3_600 * SECOND),
    ("day", 86_400 * SECOND),
];
const CALENDAR_UNITS: [&str; 4] = ["week", "month", "quarter", "year"];

/// The clock of an instant's own zone.
pub(crate) const TO_LOCAL: Kernel = Kernel {
    name: "to_local",
    returns: |types| Ok(DataType::Timestamp(parts(&types[0])?.0, None)),
    run: Compute::OnArrays(|values| {
        let (unit, zone) = parts(values[0].data_type())?;
        map_seconds(&values[0], &DataType::Timestamp(unit, None), true, |instant| Some(to_local(instant, zone)))
    }),
    may_fail: false,
};

/// The instant at which the zone of the second argument's type shows a time.
pub(crate) const TO_INSTANT: Kernel = Kernel {
    name: "to_instant",
    returns: as_last,
    run: Compute::OnArrays(|values| {
        let (_, zone) = parts(values[1].data_type())?;
        map_seconds(&values[0], values[1].data_type(), true, |local| to_instant(local, zone))
    }),
    may_fail: false,
};

/// `now()`, in the second argument's type.
pub(crate) const NOW: Kernel = Kernel {
    name: "in_microseconds",
    returns: as_last,
    run: Compute::OnArrays(|values| {
        let micros = cast(&values[0], &DataType::Timestamp(TimeUnit::Microsecond, parts_zone(values[0].data_type())))?;
        Ok(cast(&cast(&micros, &DataType::Int64)?, values[1].data_type())?)
    }),
    may_fail: false,
};

/// `date_trunc` for microseconds, with the time first. DataFusion's goes through nanoseconds.
pub(crate) const TRUNCATE: Kernel = Kernel {
    name: "truncate_time",
    returns: as_first,
    run: Compute::OnValues(|values| {
        let unit = match &values[1] {
            ColumnarValue::Scalar(unit) => unit.to_string().to_lowercase(),
            ColumnarValue::Array(_) => return internal_err!("the unit of date_trunc is not a constant"),
        };
        on_arrays(&values[..1], |times| truncate(&times[0], &unit))
    }),
    may_fail: false,
};

/// `to_timestamp` and its kin, in the last argument's type. For a column they give no zone, though they promise one.
pub(crate) const PARSE_TIME: Kernel = Kernel {
    name: "parse_time",
    returns: as_last,
    run: Compute::OnValues(|values| {
        let Some((typed, arguments)) = values.split_last() else { return internal_err!("parse_time takes a type") };
        let (to, mut config) = (typed.data_type(), ConfigOptions::default());
        config.execution.time_zone = parts_zone(&to).map(|zone| zone.to_string());
        let function = match parts(&to)?.0 {
            TimeUnit::Second => datetime::to_timestamp_seconds(&config),
            TimeUnit::Millisecond => datetime::to_timestamp_millis(&config),
            TimeUnit::Microsecond => datetime::to_timestamp_micros(&config),
            TimeUnit::Nanosecond => datetime::to_timestamp_nanos(&config),
        };
        on_arrays(arguments, |arrays| {
            let field = |of: &DataType| Arc::new(Field::new("", of.clone(), true));
            let times = function.inner().invoke_with_args(ScalarFunctionArgs {
                args: arrays.iter().cloned().map(ColumnarValue::Array).collect(),
                arg_fields: arrays.iter().map(|array| field(array.data_type())).collect(),
                number_rows: arrays[0].len(),
                return_field: field(&to),
                config_options: Arc::new(config.clone()),
            })?;
            Ok(cast(&cast(&times.into_array(arrays[0].len())?, &DataType::Int64)?, &to)?)
        })
    }),
    may_fail: true,
};

pub(super) fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "+00:00")
}

/// Whether [`TRUNCATE`] takes this unit and type.
pub(super) fn truncates(unit: &str, of: &DataType) -> bool {
    let mut units = EVEN_UNITS.iter().map(|(name, _)| name).chain(&CALENDAR_UNITS);
    matches!(of, DataType::Timestamp(TimeUnit::Microsecond, _)) && units.any(|own| own.eq_ignore_ascii_case(unit))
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

fn truncate(times: &ArrayRef, unit: &str) -> Result<ArrayRef> {
    let zone = parts(times.data_type())?.1;
    if let Some(&(_, length)) = EVEN_UNITS.iter().find(|(name, _)| *name == unit)
        && (zone.is_none() || length <= SECOND)
    {
        let floor = |micros: i64| micros.checked_sub(micros.rem_euclid(length)).ok_or_else(out_of_range);
        let floors =
            times.as_primitive::<TimestampMicrosecondType>().try_unary::<_, TimestampMicrosecondType, _>(floor)?;
        return Ok(Arc::new(floors.with_data_type(times.data_type().clone())));
    }
    map_seconds(times, times.data_type(), false, |instant| {
        let local = to_local(instant, zone);
        let whole = |seconds: u32| {
            instant.checked_sub_signed(TimeDelta::seconds((local.num_seconds_from_midnight() % seconds).into()))
        };
        let day = match unit {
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
    let counts: Int64Array = cast(times, &DataType::Int64)?
        .as_primitive::<Int64Type>()
        .try_unary(|count| changed(count).ok_or_else(out_of_range))?;
    Ok(cast(&counts, to)?)
}

fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("overflow: a timestamp is out of range")
}

#[test]
fn datafusion_still_needs_it() {
    let instant = "TIMESTAMP '2024-06-01 09:00:00' AT TIME ZONE 'Asia/Tokyo'";
    super::still_wrong::still_wrong(&format!("SELECT CAST({instant} AS TIMESTAMP)"), "2024-06-01T09:00:00");
    super::still_wrong::still_wrong(
        "SELECT date_trunc('month', CAST('9999-12-31' AS TIMESTAMP(6)))",
        "9999-12-01T00:00:00",
    );
}
