//! `table_changes('table', from [, to])`

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::Expr;

use super::source::{find_table, state_of, text_argument};
use crate::iceberg::AsOf;
use crate::runtime::{ErrorKind, block_on};
use crate::scan::{IcebergProvider, TableChanges};

#[derive(Debug)]
pub(super) struct TableChangesFunction;

impl TableFunctionImpl for TableChangesFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let (from, to) = match args.exprs() {
            [_, from] => (version(from)?, None),
            [_, from, to] => (version(from)?, version(to)?),
            _ => {
                return plan_err!(
                    "table_changes takes a table name, the version after which to start, and perhaps the one at which to end"
                );
            }
        };
        let name = text_argument("table_changes", "a table name", args.exprs().first())?;
        let found = block_on(find_table(state_of(args.session())?, name))?;
        match found.as_ref().and_then(|table| table.downcast_ref::<IcebergProvider>()) {
            Some(table) => Ok(Arc::new(TableChanges::new(table.clone(), from, to)?)),
            None => ErrorKind::NotFound.fail(format!("there is no Iceberg table {name}")),
        }
    }
}

fn version(argument: &Expr) -> Result<Option<AsOf>> {
    match argument.as_literal() {
        Some(value) if value.is_null() => Ok(None),
        Some(value) if let Some(Some(name)) = value.try_as_str() => Ok(Some(AsOf::Reference(name.into()))),
        Some(value)
            if value.data_type().is_integer()
                && let Ok(ScalarValue::Int64(Some(id))) = value.cast_to(&DataType::Int64) =>
        {
            Ok(Some(AsOf::Snapshot(id)))
        }
        _ => plan_err!(
            "table_changes takes a constant snapshot id, a branch or tag in single quotes, or NULL, not {argument}"
        ),
    }
}
