//! The functions that only plans hold. They have no state, so a name is enough to send one to a cluster.

use std::hash::{Hash, Hasher};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use crate::functions::{ANY_ARGUMENTS, on_arrays};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) returns: fn(&[DataType]) -> Result<DataType>,
    pub(crate) run: Compute,
    /// Whether some values make it fail.
    pub(crate) may_fail: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Compute {
    OnArrays(fn(&[ArrayRef]) -> Result<ArrayRef>),
    /// For those that gain from seeing a constant as one.
    OnValues(fn(&[ColumnarValue]) -> Result<ColumnarValue>),
}

impl Kernel {
    pub(crate) fn call(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        ScalarUDF::from(self).call(arguments.into())
    }

    pub(crate) fn of(expr: &Expr) -> Option<&Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref()
    }

    /// The arguments, if `expr` calls this kernel.
    pub(crate) fn arguments<'a>(&self, expr: &'a Expr) -> Option<&'a [Expr]> {
        super::walk::arguments_of(expr, self.name).filter(|_| Self::of(expr).is_some())
    }
}

pub(crate) fn as_first(types: &[DataType]) -> Result<DataType> {
    Ok(types[0].clone())
}

/// For a cast, whose last argument is a NULL of the type.
pub(crate) fn as_last(types: &[DataType]) -> Result<DataType> {
    Ok(types[types.len() - 1].clone())
}

pub(crate) fn boolean(_: &[DataType]) -> Result<DataType> {
    Ok(DataType::Boolean)
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        (self.returns)(types)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match self.run {
            Compute::OnArrays(run) => on_arrays(&args.args, run),
            Compute::OnValues(run) => run(&args.args),
        }
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
