//! The overwrite of the rows that meet a condition, as one change that deletes them and inserts the new ones.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int8Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use itertools::Itertools;

use super::assignments::as_whole_rows;
use super::statement::RowLevelStatement;
use crate::iceberg::RowLevelKind;
use crate::ops::{Action, ChangedRows, OperationNode, RowLevelOperation};
use crate::planner::tree::{Compute, Kernel, columns_of, project};
use crate::planner::workarounds::null_of;

/// [`Action::Insert`] for each new row, given whether it meets the condition.
pub(crate) const INSERT_IF: Kernel = Kernel {
    name: "insert_if",
    returns: |_| Ok(DataType::Int8),
    run: Compute::OnArrays(|values| match values[0].as_boolean().true_count() == values[0].len() {
        true => Ok(Arc::new(Int8Array::from_value(Action::Insert as i8, values[0].len()))),
        false => exec_err!("a new row does not meet the filter of the overwrite"),
    }),
    may_fail: true,
};

/// `delete` takes the old rows. `rows` has a column for each of `columns`, which are indexes in the table.
pub(crate) fn plan_replace(delete: RowLevelStatement, rows: LogicalPlan, columns: &[usize]) -> Result<LogicalPlan> {
    let (condition, mode) = (delete.condition.clone().unwrap_or(lit(true)), delete.mode);
    let OperationNode { table_name, table, input: old, .. } = delete.node()?;
    let new = LogicalPlanBuilder::from(as_whole_rows(&table, rows, columns)?).alias(table_name.clone())?.build()?;
    let nulls: Vec<_> = new.schema().fields().iter().map(|field| null_of(field.data_type())).try_collect()?;
    let new_values = [null_of(&DataType::Int64)?, null_of(&DataType::Int64)?, INSERT_IF.call([condition.is_true()])];
    let side = |rows: LogicalPlan, values: Vec<Expr>| {
        project(rows, values.into_iter().enumerate().map(|(at, value)| value.alias(format!("__value_{at}"))))
    };
    let old = side(LogicalPlan::clone(&old), [columns_of(old.schema()), nulls].concat())?;
    let new = side(new.clone(), [new_values.into(), columns_of(new.schema())].concat())?;
    let rows = ChangedRows {
        given: (0..table.columns().len()).collect(),
        assigned: vec![],
        carried: vec![],
        allows_repeats: false,
    };
    let operation = RowLevelOperation { kind: RowLevelKind::Delete, rows, mode, unused_columns: vec![] };
    OperationNode::new(operation, table_name, &table, Some(LogicalPlanBuilder::from(old).union(new)?.build()?))
        .map(Into::into)
}
