//! The cast from a query's type to a new table's, which refuses to lose anything. Not for SQL.

use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, cast};

use super::arguments::{ANY_ARGUMENTS, on_arrays};
use crate::layout::plain_type;

pub(crate) fn exact_cast(value: Expr, column: &str, from: &DataType, to: &DataType) -> Expr {
    match from == to || !may_lose(from) {
        true => cast(value, to.clone()),
        false => ScalarUDF::from(ExactCast { column: column.into(), to: to.clone() }).call(vec![value]),
    }
}

fn may_lose(from: &DataType) -> bool {
    match plain_type(from) {
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond) | DataType::Date64 => {
            true
        }
        DataType::Struct(fields) => fields.iter().any(|field| may_lose(field.data_type())),
        DataType::List(part)
        | DataType::LargeList(part)
        | DataType::FixedSizeList(part, _)
        | DataType::Map(part, _) => may_lose(part.data_type()),
        _ => false,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ExactCast {
    pub(super) column: String,
    pub(super) to: DataType,
}

impl ScalarUDFImpl for ExactCast {
    fn name(&self) -> &str {
        "exact_cast"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(self.to.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&args.args, |values| {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            let plain = cast_with_options(&values[0], &plain_type(values[0].data_type()), &strict)?;
            let converted = cast_with_options(&plain, &self.to, &strict)?;
            if *cast_with_options(&converted, plain.data_type(), &strict)? == *plain {
                return Ok(converted);
            }
            let Self { column, to } = self;
            let or_upgrade = if matches!(to, DataType::Timestamp(..)) {
                ", or keep them with TBLPROPERTIES ('format-version' = '3')"
            } else {
                ""
            };
            exec_err!(
                "column \"{column}\" has values finer than its Iceberg type holds; cut them off with arrow_cast(\"{column}\", '{to}'){or_upgrade}"
            )
        })
    }
}
