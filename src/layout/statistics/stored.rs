//! Key statistics as an SQL value: `{type, row_count, entries: [{key, weight}, …]}`.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, StringArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;

use crate::layout::keys::plain_type;
use crate::runtime::StatisticsType;

/// A column of such values.
pub(crate) struct StoredStatistics {
    /// Of all entries, one value's after the other's.
    pub(crate) keys: ArrayRef,
    pub(crate) weights: Vec<u64>,
    /// `None` for NULL.
    pub(crate) values: Vec<Option<StoredValue>>,
}

pub(crate) struct StoredValue {
    pub(crate) is_sketch: bool,
    pub(crate) entries: Range<usize>,
}

impl StoredStatistics {
    pub(crate) fn data_type(key: &DataType) -> DataType {
        DataType::Struct(fields(key))
    }

    /// `None` unless the type is that of statistics. A table or a file may have changed its details.
    pub(crate) fn key_type(statistics: &DataType) -> Option<DataType> {
        let field = |of: &DataType, name| match of {
            DataType::Struct(fields) => fields.find(name).map(|(_, field)| plain_type(field.data_type())),
            _ => None,
        };
        let (DataType::List(entry) | DataType::LargeList(entry)) = field(statistics, "entries")? else { return None };
        let is_whole = field(statistics, "type")?.is_string() && field(entry.data_type(), "weight")?.is_integer();
        field(entry.data_type(), "key").filter(|_| is_whole)
    }

    pub(crate) fn read(column: &ArrayRef) -> Result<Self> {
        let not_statistics = || exec_datafusion_err!("expected a result of key_statistics, not {}", column.data_type());
        let key_type = Self::key_type(column.data_type()).ok_or_else(not_statistics)?;
        let part = |whole: &dyn Array, name| whole.as_struct().column_by_name(name).cloned().ok_or_else(not_statistics);
        let (kinds, lists) = (cast(&part(column, "type")?, &DataType::Utf8)?, part(column, "entries")?);
        let (entries, ends): (_, Vec<_>) = match lists.as_list_opt::<i32>() {
            Some(lists) => (lists.values(), lists.offsets().iter().map(|end| *end as usize).collect()),
            None => (
                lists.as_list::<i64>().values(),
                lists.as_list::<i64>().offsets().iter().map(|end| *end as usize).collect(),
            ),
        };
        let entries = entries.slice(ends[0], ends[ends.len() - 1] - ends[0]);
        let weights = cast(&part(&entries, "weight")?, &DataType::Int64)?;
        let weights = weights.as_primitive::<Int64Type>();
        let value = |(row, (start, end)): (usize, (&usize, &usize))| {
            if column.is_null(row) {
                return Ok(None);
            }
            let own = start - ends[0]..end - ends[0];
            let is_sound = |at| entries.is_valid(at) && weights.is_valid(at) && weights.value(at) >= 0;
            if lists.is_null(row) || !own.clone().all(is_sound) {
                return exec_err!("key statistics need a list of entries, each with a weight that is not negative");
            }
            match kinds.is_valid(row).then(|| kinds.as_string::<i32>().value(row).parse()) {
                Some(Ok(kind @ (StatisticsType::Map | StatisticsType::Sketch))) => {
                    Ok(Some(StoredValue { is_sketch: kind == StatisticsType::Sketch, entries: own }))
                }
                _ => exec_err!("the type of key statistics must be 'map' or 'sketch'"),
            }
        };
        Ok(Self {
            values: ends.iter().tuple_windows().enumerate().map(value).try_collect()?,
            keys: cast(&part(&entries, "key")?, &key_type)?,
            weights: weights.values().iter().map(|weight| *weight as u64).collect(),
        })
    }

    pub(crate) fn rows_in(&self, value: &StoredValue) -> Result<u64> {
        rows_of(&self.weights[value.entries.clone()]).map(|rows| rows as u64)
    }

    /// `parts` say of each value whether it is a sketch, and how many entries it has.
    pub(crate) fn write(keys: ArrayRef, weights: &[u64], parts: &[(bool, usize)]) -> Result<ArrayRef> {
        if i32::try_from(weights.len()).is_err() {
            return exec_err!("key statistics have too many entries; use the mode 'auto' or 'sketch'");
        }
        let offsets = OffsetBuffer::<i32>::from_lengths(parts.iter().map(|(_, length)| *length));
        let rows = offsets.iter().tuple_windows().map(|(start, end)| rows_of(&weights[*start as usize..*end as usize]));
        let rows = Int64Array::from(rows.collect::<Result<Vec<_>>>()?);
        let kind = |(is_sketch, _): &(bool, usize)| if *is_sketch { "sketch" } else { "map" };
        let (whole, entry) = (fields(keys.data_type()), entry_fields(keys.data_type()));
        let weights = Int64Array::from_iter_values(weights.iter().map(|weight| *weight as i64));
        let entries = StructArray::try_new(entry, vec![keys, Arc::new(weights)], None)?;
        let item = Field::new_list_field(entries.data_type().clone(), true);
        let columns: [ArrayRef; 3] = [
            Arc::new(StringArray::from_iter_values(parts.iter().map(kind))),
            Arc::new(rows),
            Arc::new(ListArray::try_new(item.into(), offsets, Arc::new(entries), None)?),
        ];
        Ok(Arc::new(StructArray::try_new(whole, columns.into(), None)?))
    }
}

fn rows_of(weights: &[u64]) -> Result<i64> {
    let rows = weights.iter().try_fold(0i64, |rows, weight| rows.checked_add_unsigned(*weight));
    rows.ok_or_else(|| exec_datafusion_err!("overflow: the weights of key statistics add up to more than a BIGINT"))
}

fn entry_fields(key: &DataType) -> Fields {
    vec![Field::new("key", key.clone(), true), Field::new("weight", DataType::Int64, true)].into()
}

fn fields(key: &DataType) -> Fields {
    let entries = DataType::new_list(DataType::Struct(entry_fields(key)), true);
    let fields = [("type", DataType::Utf8), ("row_count", DataType::Int64), ("entries", entries)];
    fields.into_iter().map(|(name, of)| Field::new(name, of, true)).collect()
}
