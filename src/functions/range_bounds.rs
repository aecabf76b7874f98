//! `range_bounds(statistics, n)`

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, AsArray, ListArray, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};
use itertools::Itertools;

use super::arguments::{ANY_ARGUMENTS, documentation, on_arrays, range_count, scalar};
use super::key_statistics::{ENTRIES_FIELD, key_type_of};

/// At most `ranges - 1` increasing, upper-inclusive bounds from [`key_statistics`](super::key_statistics).
pub fn range_bounds(statistics: Expr, ranges: usize) -> Expr {
    ScalarUDF::from(RangeBounds).call(vec![statistics, lit(ranges as u64)])
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct RangeBounds;

impl ScalarUDFImpl for RangeBounds {
    fn name(&self) -> &str {
        "range_bounds"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXT: LazyLock<Documentation> = LazyLock::new(|| {
            documentation(
                "range_bounds(statistics, n)",
                "At most n - 1 increasing, upper-inclusive bounds that cut the result of key_statistics into even ranges.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types.first().and_then(key_type_of).filter(|_| types.len() == 2) {
            Some(key_type) => Ok(DataType::new_list(key_type.clone(), true)),
            None => plan_err!("range_bounds takes 2 arguments: the result of key_statistics, and the number of ranges"),
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ranges = range_count(self.name(), scalar(&args.args[1]))?;
        on_arrays(&args.args[..1], |statistics| {
            let lists = statistics[0].as_struct().column(ENTRIES_FIELD).as_list::<i32>();
            let entries = lists.values().as_struct();
            let (keys, weights) = (entries.column(0), entries.column(1).as_primitive::<Int64Type>());
            let nulls = keys.logical_nulls();
            let bounds_of = |(start, end): (&i32, &i32)| {
                let counted = (*start as usize..*end as usize)
                    .filter(|entry| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*entry)))
                    .collect_vec();
                let weights = counted.iter().map(|entry| weights.value(*entry).max(0) as u64).collect_vec();
                crate::distribution::range_bounds(&weights, ranges)
                    .into_iter()
                    .map(|at| counted[at] as u64)
                    .collect_vec()
            };
            let bounds = lists.offsets().iter().tuple_windows().map(bounds_of).collect_vec();
            let (item, offsets) = (
                Field::new_list_field(keys.data_type().clone(), true),
                OffsetBuffer::from_lengths(bounds.iter().map(Vec::len)),
            );
            let values = take(keys, &UInt64Array::from(bounds.concat()), None)?;
            Ok(Arc::new(ListArray::try_new(item.into(), offsets, values, statistics[0].nulls().cloned())?))
        })
    }
}
