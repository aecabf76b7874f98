//! `range_partition_id(expr, bounds)`, and `range_partition_id(expr, n)`, which a planning rule makes a window.

use std::hash::{Hash, Hasher};
use std::slice;
use std::sync::{Arc, LazyLock, Weak};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array, ListArray};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::row::Rows;
use datafusion::common::{Result, ScalarValue, exec_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};
use itertools::Itertools;
use parking_lot::Mutex;

use super::arguments::{ANY_ARGUMENTS, documentation, on_arrays};
use crate::layout::{KeyEncoder, RangeIds, check_orderable, plain_type};

/// Which of `ranges` ranges of even row count holds the value. The ranges are those of the rows that get the ids.
pub fn range_partition_id(value: Expr, ranges: usize) -> Expr {
    range_partition_id_in(value, lit(ranges as u64))
}

/// Like [`range_partition_id`], where `ranges` is their number, or a list of increasing, upper-inclusive bounds
/// such as [`range_bounds`](super::range_bounds) gives.
pub fn range_partition_id_in(value: Expr, ranges: Expr) -> Expr {
    ScalarUDF::from(RangePartitionId::default()).call(vec![value, ranges])
}

#[derive(Debug, Default)]
pub(crate) struct RangePartitionId {
    /// A constant list is the same object in every batch, so it is prepared for searching once.
    prepared: Mutex<Vec<Prepared>>,
}

#[derive(Debug)]
struct Prepared {
    bounds: Weak<ListArray>,
    of: DataType,
    ranges: Arc<RangeIds>,
}

impl RangePartitionId {
    /// `None` unless a second argument of this type is a list.
    pub(crate) fn bound_type(second: &DataType) -> Option<DataType> {
        use DataType::*;
        match plain_type(second) {
            List(bound) | LargeList(bound) | FixedSizeList(bound, _) | ListView(bound) | LargeListView(bound) => {
                Some(plain_type(bound.data_type()))
            }
            _ => None,
        }
    }

    fn prepare(&self, bounds: &Arc<ListArray>, of: &DataType) -> Result<Arc<RangeIds>> {
        let mut prepared = self.prepared.lock();
        prepared.retain(|own| own.bounds.strong_count() > 0);
        if let Some(own) = prepared.iter().find(|own| own.bounds.as_ptr() == Arc::as_ptr(bounds) && own.of == *of) {
            return Ok(Arc::clone(&own.ranges));
        }
        let encoder = KeyEncoder::ascending([of])?;
        let keys = checked_bounds(&encoder, &bounds.value(0), of)?;
        let ranges = Arc::new(RangeIds::from_bounds(encoder, keys.iter().map(|key| key.data())));
        prepared.push(Prepared { bounds: Arc::downgrade(bounds), of: of.clone(), ranges: Arc::clone(&ranges) });
        Ok(ranges)
    }
}

impl ScalarUDFImpl for RangePartitionId {
    fn name(&self) -> &str {
        "range_partition_id"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXT: LazyLock<Documentation> = LazyLock::new(|| {
            documentation(
                "range_partition_id(expr, n | bounds)",
                "Which range holds the value: of n ranges of even row count, or of those that a list of increasing, upper-inclusive bounds ends. NULL gets 0.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int32)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let [value, ranges] = args.arg_fields else {
            return plan_err!(
                "range_partition_id takes 2 arguments: a value, and the number of ranges or their bounds"
            );
        };
        check_orderable(value.data_type())?;
        Self::bound_type(ranges.data_type()).map(|bound| common_type(value.data_type(), &bound)).transpose()?;
        let may_be_null = ranges.is_nullable() && !ranges.data_type().is_integer();
        Ok(Arc::new(Field::new(self.name(), DataType::Int32, may_be_null)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let Some(bound) = Self::bound_type(&args.args[1].data_type()) else { return not_planned(self.name()) };
        let of = common_type(&args.args[0].data_type(), &bound)?;
        if let ColumnarValue::Scalar(ScalarValue::List(bounds)) = &args.args[1]
            && bounds.is_valid(0)
        {
            let ranges = self.prepare(bounds, &of)?;
            return on_arrays(&args.args[..1], |values| Ok(Arc::new(ranges.column_of(&exactly(&values[0], &of)?)?)));
        }
        on_arrays(&args.args, |columns| in_own_bounds(&columns[0], &columns[1], &of))
    }
}

/// Each row has a list of its own, which is often that of the row before.
fn in_own_bounds(values: &ArrayRef, lists: &ArrayRef, of: &DataType) -> Result<ArrayRef> {
    let encoder = KeyEncoder::ascending([of])?;
    let keys = encoder.encode(&[exactly(values, of)?])?;
    let lists = match lists.data_type() {
        DataType::List(_) => Arc::clone(lists),
        _ => cast_with_options(lists, &DataType::new_list(of.clone(), true), &STRICT)?,
    };
    let (mut ids, mut last) = (vec![], None::<(ArrayRef, Rows)>);
    for (key, list) in keys.iter().zip(lists.as_list::<i32>().iter()) {
        let Some(list) = list else {
            ids.push(None);
            continue;
        };
        let bounds = match last.take().filter(|(known, _)| **known == *list) {
            Some((_, bounds)) => bounds,
            None => checked_bounds(&encoder, &list, of)?,
        };
        ids.push(Some(bounds.iter().take_while(|bound| *bound < key).count() as i32));
        last = Some((list, bounds));
    }
    Ok(Arc::new(Int32Array::from(ids)))
}

fn checked_bounds(encoder: &KeyEncoder, bounds: &ArrayRef, of: &DataType) -> Result<Rows> {
    if bounds.logical_null_count() > 0 {
        return exec_err!("range_partition_id takes no NULL among its bounds");
    }
    let keys = encoder.encode(slice::from_ref(&exactly(bounds, of)?))?;
    match keys.iter().tuple_windows().position(|(before, after)| before >= after) {
        Some(at) => {
            exec_err!("range_partition_id takes increasing bounds, but bound {} is not above the one before", at + 2)
        }
        None => Ok(keys),
    }
}

const STRICT: CastOptions =
    CastOptions { safe: false, format_options: datafusion::arrow::util::display::FormatOptions::new() };

fn exactly(values: &ArrayRef, of: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(&cast(values, &plain_type(values.data_type()))?, of, &STRICT)?)
}

/// The type in which a value and a bound are compared.
fn common_type(value: &DataType, bound: &DataType) -> Result<DataType> {
    let value = plain_type(value);
    let common = match (&value, bound) {
        // DataFusion would round the float.
        _ if value != *bound
            && value.is_numeric()
            && bound.is_numeric()
            && (value.is_floating() || bound.is_floating()) =>
        {
            Some(DataType::Float64)
        }
        // Its nanoseconds end in 2262.
        (DataType::Timestamp(..), DataType::Date32 | DataType::Utf8 | DataType::Utf8View) => Some(value.clone()),
        (DataType::Date32, DataType::Timestamp(..)) => Some(bound.clone()),
        // Text is in another order than the numbers that it spells.
        _ if value.is_string() && bound.is_numeric() => None,
        _ => comparison_coercion(&value, bound),
    };
    common.ok_or_else(|| {
        plan_datafusion_err!("range_partition_id cannot compare a value of type {value} with bounds of type {bound}")
    })
}

pub(super) fn not_planned<T>(function: &str) -> Result<T> {
    plan_err!(
        "{function} needs the rows of its whole input, so it works only in a query of a session with Serac's planning rules"
    )
}

impl PartialEq for RangePartitionId {
    fn eq(&self, _other: &Self) -> bool {
        true
    }
}

impl Eq for RangePartitionId {}

impl Hash for RangePartitionId {
    fn hash<H: Hasher>(&self, _state: &mut H) {}
}
