//! A function that is computed from whole columns.

use std::hash::{Hash, Hasher};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use crate::functions::arguments::{ANY_ARGUMENTS, on_arrays};

/// Only expansions call one, with arguments that they have cast.
#[derive(Debug)]
pub(super) struct Computed {
    pub(super) name: &'static str,
    pub(super) returns: DataType,
    pub(super) run: fn(&[ArrayRef], &DataType) -> Result<ArrayRef>,
}

impl Computed {
    pub(super) fn call(self, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(self).call(arguments)
    }
}

impl ScalarUDFImpl for Computed {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&args.args, |columns| (self.run)(columns, &self.returns))
    }
}

impl PartialEq for Computed {
    fn eq(&self, other: &Self) -> bool {
        (self.name, &self.returns) == (other.name, &other.returns)
    }
}

impl Eq for Computed {}

impl Hash for Computed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// Just so many arguments.
pub(super) fn exactly<const N: usize>(arguments: Vec<Expr>) -> Option<[Expr; N]> {
    arguments.try_into().ok()
}

/// The arguments, with `last` in the place of the last one if that is left out.
pub(super) fn or_last<const N: usize>(mut arguments: Vec<Expr>, last: Expr) -> Option<[Expr; N]> {
    arguments.extend((arguments.len() + 1 == N).then_some(last));
    exactly(arguments)
}

pub(super) fn constant_text(argument: &Expr) -> Option<&str> {
    argument.as_literal()?.try_as_str()?
}
