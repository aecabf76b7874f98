//! The value of a scalar subquery, from the list of its rows. Not for SQL.

use datafusion::arrow::array::{Array, AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, internal_err};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use super::arguments::{ANY_ARGUMENTS, on_arrays};

pub(crate) fn only_element(list: Expr) -> Expr {
    ScalarUDF::from(OnlyElement).call(vec![list])
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct OnlyElement;

impl ScalarUDFImpl for OnlyElement {
    fn name(&self) -> &str {
        "only_element"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types {
            [DataType::List(element)] => Ok(element.data_type().clone()),
            _ => internal_err!("only_element takes a list"),
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&args.args, |values| {
            let lists = values[0].as_list::<i32>();
            let index = |row| match if lists.is_valid(row) { lists.value_length(row) } else { 0 } {
                0 => Ok(None),
                1 => Ok(Some(lists.value_offsets()[row] as u32)),
                _ => exec_err!("a scalar subquery returned more than one row"),
            };
            Ok(take(lists.values(), &(0..lists.len()).map(index).collect::<Result<UInt32Array>>()?, None)?)
        })
    }
}
