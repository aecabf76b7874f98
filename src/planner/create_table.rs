//! CREATE TABLE, with or without rows, as one commit.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;

use super::sink::{Operation, Sink};
use crate::catalog::{Swap, TableHome};
use crate::functions::exact_cast;
use crate::scan::IcebergTable;
use crate::table::{CommitConflict, Field, Table, TableDefinition, Type};

/// A table that is defined, and does not exist yet.
pub(crate) enum NewTable {
    Empty(IcebergTable),
    /// A plan that writes the rows and commits them with the definition.
    Filled(Box<LogicalPlan>),
}

/// Writes nothing. Without columns in `definition`, the table gets those of `rows`.
pub(crate) async fn create_table(
    name: TableReference,
    home: Arc<dyn TableHome>,
    runtime: &Arc<RuntimeEnv>,
    replaced: Option<Arc<Table>>,
    mut definition: TableDefinition,
    rows: Option<LogicalPlan>,
) -> Result<NewTable> {
    let is_inferred = definition.fields.is_empty();
    if let (true, Some(rows)) = (is_inferred, &rows) {
        let version = definition.format_version(replaced.as_ref().map(|table| &*table.metadata))?;
        let fields = rows.schema().fields().iter();
        definition.fields = fields
            .map(|field| {
                Type::from_arrow(field.name(), field.data_type(), version)
                    .map(|of| Field::optional(0, field.name(), of))
            })
            .try_collect()?;
    }
    let staged = match replaced {
        Some(old) => {
            home.check_owns(&old)?;
            old.replaced_by(definition.replace(&old.metadata)?)
        }
        None => Table::new(definition.create(home.new_location().await?)?, None, Arc::clone(runtime)),
    };
    staged.check_writable()?;
    let table = IcebergTable::new(name.table(), home, Arc::new(staged))?;
    let Some(rows) = rows else { return Ok(NewTable::Empty(table)) };
    Ok(NewTable::Filled(
        Sink::plan(name, &table, Operation::Append, as_table_columns(rows, &table, is_inferred)?).into(),
    ))
}

impl NewTable {
    pub(crate) async fn commit_empty(table: &IcebergTable) -> Result<()> {
        match table.home.swap(&table.planned, table.planned.metadata.as_ref().clone()).await? {
            Swap::Committed => Ok(()),
            Swap::Lost => CommitConflict::because(format!("another writer created or changed table {}", table.name)),
        }
    }
}

/// Casts the columns of `rows`, by position, to the table's.
pub(super) fn as_table_columns(rows: LogicalPlan, table: &IcebergTable, must_be_exact: bool) -> Result<LogicalPlan> {
    let (given, wanted) = (rows.schema().fields().len(), table.columns().len());
    if given != wanted {
        return plan_err!("table {} has {wanted} columns, but the rows have {given}", table.name);
    }
    let cast = |((qualifier, from), to): ((Option<&TableReference>, &FieldRef), &Field)| {
        let value = Expr::from((qualifier, from));
        let value = match must_be_exact {
            true => exact_cast(value, &to.name, from.data_type(), to.to_arrow().data_type()),
            false => super::row_level::assignable(value, to, rows.schema())?,
        };
        Ok(value.alias(&to.name))
    };
    let columns: Vec<_> = rows.schema().iter().zip(table.columns()).map(cast).collect::<Result<_>>()?;
    LogicalPlanBuilder::from(rows).project(columns)?.build()
}
