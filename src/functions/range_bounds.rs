//! `range_bounds(statistics, n)`

use std::slice;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ListArray, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};
use itertools::Itertools;

use super::arguments::{ANY_ARGUMENTS, documentation, on_arrays, range_count, scalar};
use crate::layout::{KeyEncoder, StoredStatistics, StoredValue, bounds_among};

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
        match types.first().and_then(StoredStatistics::key_type).filter(|_| types.len() == 2) {
            Some(key_type) => Ok(DataType::new_list(key_type, true)),
            None => plan_err!("range_bounds takes 2 arguments: the result of key_statistics, and the number of ranges"),
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ranges = range_count(self.name(), scalar(&args.args[1]))?;
        on_arrays(&args.args[..1], |statistics| {
            let stored = StoredStatistics::read(&statistics[0])?;
            let keys = KeyEncoder::ascending([stored.keys.data_type()])?.encode(slice::from_ref(&stored.keys))?;
            let nulls = stored.keys.logical_nulls();
            let bounds_of = |value: &Option<StoredValue>| {
                let Some(value) = value else { return Ok(vec![]) };
                stored.rows_in(value)?;
                let counted = value.entries.clone().filter(|at| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*at)));
                let counted = counted.collect_vec();
                if let Some((_, at)) = counted.iter().tuple_windows().find(|(a, b)| keys.row(**a) >= keys.row(**b)) {
                    let entry = at - value.entries.start + 1;
                    return exec_err!(
                        "range_bounds takes entries in increasing key order, but entry {entry} is out of order"
                    );
                }
                let weights = counted.iter().map(|at| stored.weights[*at]).collect_vec();
                Ok(bounds_among(&weights, ranges).into_iter().map(|at| counted[at] as u64).collect())
            };
            let bounds: Vec<Vec<u64>> = stored.values.iter().map(bounds_of).try_collect()?;
            let item = Field::new_list_field(stored.keys.data_type().clone(), true);
            let offsets = OffsetBuffer::from_lengths(bounds.iter().map(Vec::len));
            let values = take(&stored.keys, &UInt64Array::from(bounds.concat()), None)?;
            Ok(Arc::new(ListArray::try_new(item.into(), offsets, values, statistics[0].nulls().cloned())?))
        })
    }
}
