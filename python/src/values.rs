//! Arrow's values as Python's.

use datafusion_serac::ErrorKind;
use datafusion_serac::datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion_serac::datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion_serac::datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit, UInt64Type};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};

use crate::errors::{exception, raise};

type Values<'py> = Vec<Bound<'py, PyAny>>;

pub(crate) fn tuples<'py>(py: Python<'py>, batch: &RecordBatch) -> PyResult<Values<'py>> {
    let named = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = named.map(|(field, column)| values_of(py, field.name(), column)).collect::<PyResult<Vec<_>>>()?;
    let tuple = |row: usize| Ok(PyTuple::new(py, columns.iter().map(|column| &column[row]))?.into_any());
    (0..batch.num_rows()).map(tuple).collect()
}

fn values_of<'py>(py: Python<'py>, name: &str, column: &ArrayRef) -> PyResult<Values<'py>> {
    use DataType::*;
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let cast = |to: &DataType| cast_with_options(column, to, &strict).map_err(raise);
    // These functions of `_values.py` take the column's name, its plain values, and what else its type says.
    let convert = |function: &str, plain: &DataType, unit: Option<&TimeUnit>, zone: Option<&str>| {
        let arguments = (name, values_of(py, name, &cast(plain)?)?, unit.map(per_second), zone);
        py.import("datafusion_serac._values")?.call_method1(function, arguments)?.extract::<Values>()
    };
    let each_valid = |value: &dyn Fn(usize) -> PyResult<Bound<'py, PyAny>>| {
        (0..column.len())
            .map(|row| if column.is_valid(row) { value(row) } else { Ok(py.None().into_bound(py)) })
            .collect()
    };
    match column.data_type() {
        Null => Ok(vec![py.None().into_bound(py); column.len()]),
        Boolean => all(py, column.as_boolean()),
        UInt64 => all(py, column.as_primitive::<UInt64Type>()),
        of if of.is_integer() => all(py, cast(&Int64)?.as_primitive::<Int64Type>()),
        of if of.is_floating() => all(py, cast(&Float64)?.as_primitive::<Float64Type>()),
        of if of.is_decimal() => convert("decimals", &Utf8, None, None),
        Utf8 | LargeUtf8 | Utf8View | Interval(_) => all(py, cast(&LargeUtf8)?.as_string::<i64>()),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => all(
            py,
            cast(&LargeBinary)?.as_binary::<i64>().iter().map(|bytes| bytes.map(|bytes| PyBytes::new(py, bytes))),
        ),
        Date32 => convert("dates", &Int32, None, None),
        Date64 => values_of(py, name, &cast(&Date32)?),
        Time32(unit) => convert("times", &Int32, Some(unit), None),
        Time64(unit) => convert("times", &Int64, Some(unit), None),
        Timestamp(unit, zone) => convert("timestamps", &Int64, Some(unit), zone.as_deref()),
        Duration(unit) => convert("durations", &Int64, Some(unit), None),
        Dictionary(_, plain) => values_of(py, name, &cast(plain)?),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            let lists = cast(&LargeList(item.clone()))?;
            each_valid(&|row| Ok(PyList::new(py, values_of(py, name, &lists.as_list::<i64>().value(row))?)?.into_any()))
        }
        Struct(fields) => {
            let parts = column.as_struct().columns().iter().map(|part| values_of(py, name, part));
            let parts = parts.collect::<PyResult<Vec<_>>>()?;
            each_valid(&|row| {
                dict(py, fields.iter().map(|field| field.name()).zip(parts.iter().map(|part| &part[row])))
            })
        }
        Map(..) => each_valid(&|row| {
            let entries = column.as_map().value(row);
            dict(py, values_of(py, name, entries.column(0))?.into_iter().zip(values_of(py, name, entries.column(1))?))
        }),
        other => {
            Err(exception(ErrorKind::Unsupported, format!("column \"{name}\" has the type {other}; use to_arrow()")))
        }
    }
}

fn all<'py>(py: Python<'py>, values: impl IntoIterator<Item = impl IntoPyObject<'py>>) -> PyResult<Values<'py>> {
    values.into_iter().map(|value| value.into_bound_py_any(py)).collect()
}

fn dict<'py>(
    py: Python<'py>,
    mut entries: impl Iterator<Item = (impl IntoPyObject<'py>, impl IntoPyObject<'py>)>,
) -> PyResult<Bound<'py, PyAny>> {
    let dict = PyDict::new(py);
    entries.try_for_each(|(key, value)| dict.set_item(key, value)).map(|()| dict.into_any())
}

fn per_second(unit: &TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}
