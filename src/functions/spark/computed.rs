//! A function that is computed from whole columns.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use crate::functions::arguments::{ANY_ARGUMENTS, on_arrays};

/// Only expansions call one, with arguments that they have cast.
#[derive(Debug)]
pub(super) struct Computed {
    pub(super) name: &'static str,
    pub(super) returns: DataType,
    /// It gets `returns` with its instants in the session's zone.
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
        let zone = args.config_options.execution.time_zone.as_deref();
        let zoned = zone.map_or_else(|| self.returns.clone(), |zone| in_zone(&self.returns, zone));
        on_arrays(&args.args, |columns| {
            let result = (self.run)(columns, &zoned)?;
            Ok(if zoned == self.returns { result } else { cast(&result, &self.returns)? })
        })
    }
}

fn in_zone(of: &DataType, zone: &str) -> DataType {
    let inner = |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(in_zone(field.data_type(), zone)));
    match of {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.into())),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entry, is_sorted) => DataType::Map(inner(entry), *is_sorted),
        other => other.clone(),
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
