//! A condition that the optimizer does not merge with its neighbours. Not for SQL.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use super::arguments::ANY_ARGUMENTS;

pub(crate) fn unsimplified(condition: Expr) -> Expr {
    ScalarUDF::from(Unsimplified).call(vec![condition])
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Unsimplified;

impl ScalarUDFImpl for Unsimplified {
    fn name(&self) -> &str {
        "unsimplified"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        args.args[0].cast_to(&DataType::Boolean, None)
    }
}
