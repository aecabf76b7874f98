//! `range_partition_id(expr, n)`, which a planning rule turns into a look-up in bounds.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};
use parking_lot::Mutex;

use super::arguments::{ANY_ARGUMENTS, documentation, on_arrays, range_count};
use crate::distribution::{RangeIds, check_orderable};

/// Which of `ranges` ranges of about equal row count holds the value.
pub fn range_partition_id(value: Expr, ranges: usize) -> Expr {
    ScalarUDF::from(RangePartitionId).call(vec![value, lit(ranges as u64)])
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct RangePartitionId;

impl RangePartitionId {
    pub(crate) fn ranges(&self, arguments: &[Expr]) -> Result<usize> {
        range_count(self.name(), arguments.get(1).and_then(Expr::as_literal))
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
                "range_partition_id(expr, n)",
                "Which of n ranges of about equal row count holds the value. NULL gets 0.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int32)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let [value, _] = args.arg_fields else {
            return plan_err!("range_partition_id takes 2 arguments: a value and the number of ranges");
        };
        check_orderable(value.data_type())?;
        Ok(Arc::new(Field::new(self.name(), DataType::Int32, false)))
    }

    fn invoke_with_args(&self, _args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        not_planned(self.name())
    }
}

pub(super) fn not_planned<T>(function: &str) -> Result<T> {
    plan_err!(
        "{function} needs the rows of its whole input, so it works only in a query of a session with Serac's planning rules"
    )
}

/// How many of `bounds`, a list that is the same for every row, are below `value`.
pub(crate) fn range_of(value: Expr, bounds: Expr) -> Expr {
    ScalarUDF::from(RangeOf::default()).call(vec![value, bounds])
}

#[derive(Debug, Default)]
pub(super) struct RangeOf {
    /// The bounds that were last prepared for searching.
    prepared: Mutex<Option<(ArrayRef, Arc<RangeIds>)>>,
}

impl ScalarUDFImpl for RangeOf {
    fn name(&self) -> &str {
        "range_of"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int32)
    }

    fn return_field_from_args(&self, _args: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(self.name(), DataType::Int32, false)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let lists = args.args[1].to_array(1)?;
        if lists.is_empty() {
            return Ok(ColumnarValue::Array(Arc::new(Int32Array::new_null(0))));
        }
        let bounds = lists.as_list::<i32>().value(0);
        let known = self.prepared.lock().clone().filter(|(known, _)| *known == Arc::clone(&bounds));
        let ranges = known.map_or_else(|| RangeIds::from_bounds(&bounds).map(Arc::new), |(_, ranges)| Ok(ranges))?;
        *self.prepared.lock() = Some((bounds, Arc::clone(&ranges)));
        on_arrays(&args.args[..1], |values| {
            Ok(Arc::new(Int32Array::from_iter_values(ranges.of(&values[0])?.into_iter().map(|id| id as i32))))
        })
    }
}

impl PartialEq for RangeOf {
    fn eq(&self, _other: &Self) -> bool {
        true
    }
}

impl Eq for RangeOf {}

impl std::hash::Hash for RangeOf {
    fn hash<H: std::hash::Hasher>(&self, _state: &mut H) {}
}
