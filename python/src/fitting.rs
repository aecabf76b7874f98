//! Whether the values of a frame fit the columns of a table. SQL's own casts would round some of them.

use std::sync::Arc;

use datafusion_serac::datafusion::arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use datafusion_serac::datafusion::arrow::buffer::OffsetBuffer;
use datafusion_serac::datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion_serac::datafusion::arrow::compute::{cast, nullif};
use datafusion_serac::datafusion::arrow::datatypes::{DataType, FieldRef, Fields, Float64Type, TimeUnit};
use datafusion_serac::datafusion::arrow::util::display::array_value_to_string;
use datafusion_serac::datafusion::common::{Result, plan_err};
use datafusion_serac::sql_type_name;

/// The field of a name, or else the only one of that name in another letter case.
pub(crate) fn field_named<'a>(fields: &'a Fields, name: &str) -> Option<&'a FieldRef> {
    let similar: Vec<_> = fields.iter().filter(|field| field.name().eq_ignore_ascii_case(name)).collect();
    fields.iter().find(|field| field.name() == name).or(similar.first().copied().filter(|_| similar.len() == 1))
}

/// Refuses values that a column of the type `to` would not keep. One that `evolves` gets new fields and wider types.
pub(crate) fn check_fit(name: &str, values: &ArrayRef, to: &DataType, evolves: bool) -> Result<()> {
    use DataType::*;
    let is_bytes = matches!(values.data_type(), Binary | LargeBinary | BinaryView);
    if (values.data_type().is_string() && (is_number(to) || is_time(to))) || (is_bytes && to.is_string()) {
        check_readable(name, values, to)?;
    }
    match (values.data_type(), to) {
        (from, to) if from == to => Ok(()),
        (Dictionary(_, plain), _) => check_fit(name, &cast(values, plain)?, to, evolves),
        (Struct(fields), Struct(own)) => {
            fields.iter().zip(values.as_struct().columns()).try_for_each(|(field, part)| {
                let name = format!("{name}.{}", field.name());
                match field_named(own, field.name()) {
                    Some(_) if part.data_type().is_null() => Ok(()),
                    Some(own) => {
                        let is_absent = datafusion_serac::datafusion::arrow::compute::is_null(values)?;
                        check_fit(&name, &nullif(part, &is_absent)?, own.data_type(), evolves)
                    }
                    None if evolves => Ok(()),
                    None => plan_err!("the table has no field \"{name}\"; schema_evolution=True adds it"),
                }
            })
        }
        (List(_), List(item)) => {
            let list = values.as_list::<i32>();
            check_fit(name, &used(list.values(), list.offsets()), item.data_type(), evolves)
        }
        (LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item), List(_)) => {
            let list = cast(values, &LargeList(Arc::clone(item)))?;
            let (list, List(item)) = (list.as_list::<i64>(), to) else { return Ok(()) };
            check_fit(name, &used(list.values(), list.offsets()), item.data_type(), evolves)
        }
        (Map(..), Map(entries, _)) => {
            let (map, Struct(own)) = (values.as_map(), entries.data_type()) else { return Ok(()) };
            let mut parts = [map.keys(), map.values()].into_iter().zip(own);
            parts.try_for_each(|(part, own)| check_fit(name, &used(part, map.offsets()), own.data_type(), evolves))
        }
        // Text may have more digits than its column.
        (from, Decimal128(..)) if from.is_string() => check_fit(name, &cast(values, &Decimal256(76, 38))?, to, false),
        (from, Date32) if from.is_string() => {
            check_fit(name, &cast(values, &Timestamp(TimeUnit::Microsecond, None))?, to, false)
        }
        (from, Timestamp(..)) if from.is_string() => {
            check_fit(name, &cast(values, &Timestamp(TimeUnit::Nanosecond, None))?, to, false)
        }
        (from, Time64(_)) if from.is_string() => {
            check_fit(name, &cast(values, &Time64(TimeUnit::Nanosecond))?, to, false)
        }
        (from, Float32) if from.is_string() => check_fit(name, &cast(values, &Float64)?, to, false),
        (from, to) if evolves && widens(from, to) => Ok(()),
        (from, to) if (is_number(from) && is_number(to)) || (is_time(from) && is_time(to)) => {
            check_values(name, values, to)
        }
        _ => Ok(()),
    }
}

/// SQL's cast refuses such a value too, but does not say where it stands.
fn check_readable(name: &str, values: &ArrayRef, to: &DataType) -> Result<()> {
    let Ok(read) = cast(values, to) else { return Ok(()) };
    let Some(row) = (0..values.len()).find(|row| read.is_null(*row) && values.is_valid(*row)) else { return Ok(()) };
    let (value, of) = (array_value_to_string(values, row)?, sql_type_name(to));
    plan_err!("column \"{name}\" has the value '{value}', which is not of its type {of}")
}

/// The items that a slice of a list or map has.
fn used<O: OffsetSizeTrait>(items: &ArrayRef, offsets: &OffsetBuffer<O>) -> ArrayRef {
    let (first, last) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    items.slice(first, last - first)
}

fn is_number(of: &DataType) -> bool {
    of.is_numeric() || *of == DataType::Boolean
}

fn is_time(of: &DataType) -> bool {
    use DataType::*;
    matches!(of, Timestamp(..) | Date32 | Date64 | Time32(_) | Time64(_))
}

/// Whether schema evolution gives a column of the type `old` the type of such values.
fn widens(values: &DataType, old: &DataType) -> bool {
    use DataType::*;
    match (values, old) {
        (Int64 | UInt32, Int32) | (Float64, Float32) => true,
        (Decimal128(_, scale), Decimal128(_, old_scale)) => scale == old_scale,
        _ => false,
    }
}

/// A value is kept if it comes back from the column's type as it was.
fn check_values(name: &str, values: &ArrayRef, to: &DataType) -> Result<()> {
    use DataType::*;
    let from = values.data_type();
    let kept_as = match (from, to) {
        (Timestamp(_, zone), Timestamp(unit, _)) => Timestamp(*unit, zone.clone()),
        (Date32 | Date64, Timestamp(unit, _)) => Timestamp(*unit, None),
        _ => to.clone(),
    };
    // SQL refuses a pair of types that has no cast.
    let Ok(mut kept) = cast(values, &kept_as) else { return Ok(()) };
    let exact = cast(&kept, from);
    // 0.1 is as much a FLOAT as a DOUBLE, so the digits count too.
    if *to == Float32 {
        kept = cast(&kept, &Utf8)?;
    }
    let lost = match (exact, cast(&kept, from)) {
        (Ok(exact), Ok(by_digits)) => first_lost(values, &exact, &by_digits)?,
        _ => {
            return plan_err!(
                "column \"{name}\" has the type {}, which {} cannot hold",
                sql_type_name(from),
                sql_type_name(to)
            );
        }
    };
    let Some(row) = lost else { return Ok(()) };
    let (value, of) = (array_value_to_string(values, row)?, sql_type_name(to));
    plan_err!("column \"{name}\" has the value {value}, which its type {of} cannot hold; round or cast it first")
}

/// The first value that differs from both of its copies.
fn first_lost(values: &ArrayRef, one: &ArrayRef, other: &ArrayRef) -> Result<Option<usize>> {
    let (differs, differs_too) = (distinct(values, one)?, distinct(values, other)?);
    let differing = differs.values() & differs_too.values();
    if !values.data_type().is_floating() {
        return Ok(differing.set_indices().next());
    }
    // That comparison tells -0.0 from 0.0, and one NaN from another.
    let (values, one) = (cast(values, &DataType::Float64)?, cast(one, &DataType::Float64)?);
    let (values, one) = (values.as_primitive::<Float64Type>(), one.as_primitive::<Float64Type>());
    let is_same = |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan());
    Ok(differing.set_indices().find(|row| one.is_null(*row) || !is_same(values.value(*row), one.value(*row))))
}
