//! A `sum` that fails when it overflows, and a `min` and `max` of floats for groups.
//!
//! DataFusion's sum wraps around. For groups, its `max` misses NaN and its `min` misses infinity.
//! All three are computed here on 128-bit integers.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, PrimitiveArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Field, FieldRef, Float32Type, Float64Type, Int64Type, UInt64Type,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature};

use crate::functions::ANY_ARGUMENTS;

/// The type of partial results. Their digits are not checked.
const WIDE: DataType = DataType::Decimal128(38, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Least,
    Greatest,
}

impl Reduction {
    pub(crate) const ALL: [Self; 3] = [Self::Sum, Self::Least, Self::Greatest];
}

impl AggregateUDFImpl for Reduction {
    /// That of the aggregate that it replaces, so that a plan's SQL runs.
    fn name(&self) -> &str {
        match self {
            Self::Sum => "sum",
            Self::Least => "min",
            Self::Greatest => "max",
        }
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        if *self == Self::Sum { sum_udaf().return_type(types) } else { Ok(types[0].clone()) }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let of = if args.is_distinct { DataType::new_list(WIDE, true) } else { WIDE };
        Ok(vec![Field::new(format_state_name(args.name, "so far"), of, true).into()])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let seen = args.is_distinct.then(HashSet::new);
        Ok(Box::new(Total { reduction: *self, returns: args.return_type().clone(), value: 0, rows: 0, seen }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals {
            reduction: *self,
            returns: args.return_type().clone(),
            values: vec![],
            has_value: vec![],
        }))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

fn overflow(of: &DataType) -> DataFusionError {
    exec_datafusion_err!("overflow: a sum does not fit {of}")
}

/// An integer that is in the order of the double. It is its own inverse.
fn in_order(bits: i64) -> i64 {
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}

/// Calls `visit` with the row and the number of each value that is neither NULL nor filtered out.
fn each(values: &ArrayRef, filter: Option<&BooleanArray>, visit: impl FnMut(usize, i128)) {
    fn typed<T: ArrowPrimitiveType>(
        values: &ArrayRef,
        kept: Option<NullBuffer>,
        widen: impl Fn(T::Native) -> i128,
        mut visit: impl FnMut(usize, i128),
    ) {
        let numbers = values.as_primitive::<T>().values();
        match kept.filter(|kept| kept.null_count() > 0) {
            Some(kept) => kept.valid_indices().for_each(|row| visit(row, widen(numbers[row]))),
            None => numbers.iter().enumerate().for_each(|(row, number)| visit(row, widen(*number))),
        }
    }
    let passed = filter.and_then(|filter| NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls()));
    let (kept, of_double) =
        (NullBuffer::union(values.nulls(), passed.as_ref()), |number: f64| in_order(number.to_bits() as i64).into());
    match values.data_type() {
        DataType::Int64 => typed::<Int64Type>(values, kept, i128::from, visit),
        DataType::UInt64 => typed::<UInt64Type>(values, kept, i128::from, visit),
        DataType::Float32 => typed::<Float32Type>(values, kept, |number| of_double(number.into()), visit),
        DataType::Float64 => typed::<Float64Type>(values, kept, of_double, visit),
        _ => typed::<Decimal128Type>(values, kept, |number| number, visit),
    }
}

fn narrowed(wide: &Decimal128Array, to: &DataType) -> Result<ArrayRef> {
    fn exactly<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(wide: &Decimal128Array) -> Result<ArrayRef> {
        let narrow: PrimitiveArray<T> =
            wide.try_unary(|number| number.try_into().map_err(|_| overflow(&T::DATA_TYPE)))?;
        Ok(Arc::new(narrow))
    }
    let double = |number: i128| f64::from_bits(in_order(number as i64) as u64);
    match to {
        DataType::Int64 => exactly::<Int64Type>(wide),
        DataType::UInt64 => exactly::<UInt64Type>(wide),
        DataType::Float32 => Ok(Arc::new(wide.unary::<_, Float32Type>(|number| double(number) as f32))),
        DataType::Float64 => Ok(Arc::new(wide.unary::<_, Float64Type>(double))),
        DataType::Decimal128(digits, _) if wide.validate_decimal_precision(*digits).is_ok() => {
            Ok(Arc::new(wide.clone().with_data_type(to.clone())))
        }
        _ => Err(overflow(to)),
    }
}

struct Totals {
    reduction: Reduction,
    returns: DataType,
    values: Vec<i128>,
    has_value: Vec<bool>,
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.values.resize(count, 0);
        self.has_value.resize(count, false);
        let (totals, has_value, mut has_overflowed) = (&mut self.values[..], &mut self.has_value[..], false);
        match self.reduction {
            Reduction::Sum => each(&values[0], filter, |row, number| {
                let (sum, overflows) = totals[groups[row]].overflowing_add(number);
                (totals[groups[row]], has_value[groups[row]]) = (sum, true);
                has_overflowed |= overflows;
            }),
            extreme => each(&values[0], filter, |row, number| {
                let (total, is_first) =
                    (&mut totals[groups[row]], !std::mem::replace(&mut has_value[groups[row]], true));
                if is_first || (number > *total) == (extreme == Reduction::Greatest) {
                    *total = number;
                }
            }),
        }
        if has_overflowed { Err(overflow(&self.returns)) } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        narrowed(self.state(emit)?[0].as_primitive(), &self.returns)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (values, has_value) = (emit.take_needed(&mut self.values), emit.take_needed(&mut self.has_value));
        Ok(vec![Arc::new(Decimal128Array::new(values.into(), Some(has_value.into())).with_data_type(WIDE))])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut numbers, mut has_value) = (vec![0; values[0].len()], vec![false; values[0].len()]);
        each(&values[0], filter, |row, number| (numbers[row], has_value[row]) = (number, true));
        Ok(vec![Arc::new(Decimal128Array::new(numbers.into(), Some(has_value.into())).with_data_type(WIDE))])
    }

    fn size(&self) -> usize {
        self.values.capacity() * size_of::<i128>() + self.has_value.capacity()
    }
}

#[derive(Debug)]
struct Total {
    reduction: Reduction,
    returns: DataType,
    value: i128,
    rows: usize,
    /// For DISTINCT, the numbers that have been counted.
    seen: Option<HashSet<i128>>,
}

impl Total {
    fn add(&mut self, values: &ArrayRef, sign: i128) -> Result<()> {
        let (mut total, mut rows, mut has_overflowed) = (self.value, self.rows, false);
        let mut add = |number: i128| {
            let (sum, overflows) = total.overflowing_add(number);
            (total, has_overflowed) = (sum, has_overflowed | overflows);
        };
        match (self.reduction, &mut self.seen) {
            (Reduction::Sum, None) if sign > 0 => each(values, None, |_, number| add(number)),
            (Reduction::Sum, None) => each(values, None, |_, number| add(-number)),
            (Reduction::Sum, Some(seen)) => {
                each(values, None, |_, number| add(if seen.insert(number) { number } else { 0 }))
            }
            (extreme, seen) => each(values, None, |_, number| {
                seen.iter_mut().for_each(|seen| _ = seen.insert(number));
                if rows == 0 || (number > total) == (extreme == Reduction::Greatest) {
                    (total, rows) = (number, 1);
                }
            }),
        }
        let counted = (values.len() - values.null_count()) as isize;
        (self.value, self.rows) = (total, self.rows.saturating_add_signed(sign as isize * counted));
        if has_overflowed { Err(overflow(&self.returns)) } else { Ok(()) }
    }

    fn so_far(&self) -> Decimal128Array {
        Decimal128Array::from(vec![(self.rows > 0).then_some(self.value)]).with_data_type(WIDE)
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        self.reduction == Reduction::Sum && self.seen.is_none()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => lists.iter().flatten().try_for_each(|numbers| self.add(&numbers, 1)),
            None => self.add(&states[0], 1),
        }
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&narrowed(&self.so_far(), &self.returns)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(seen) = &self.seen else { return Ok(vec![ScalarValue::try_from_array(&self.so_far(), 0)?]) };
        let numbers = Decimal128Array::from_iter_values(seen.iter().copied()).with_data_type(WIDE);
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(numbers)).build_list_scalar()])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.seen.as_ref().map_or(0, |seen| seen.capacity() * size_of::<i128>())
    }
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT sum(id + 4611686018427387904) FROM t", "an error");
    super::still_wrong::still_wrong("SELECT min(CAST('inf' AS DOUBLE) * id) FROM t WHERE a = 1 GROUP BY a", "inf");
}
