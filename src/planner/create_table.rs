//! CREATE TABLE, with or without rows, as one commit.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::sink::{Operation, Sink};
use crate::catalog::{TableHome, commit_new_table};
use crate::functions::exact_cast;
use crate::scan::IcebergTable;
use crate::table::{Field, Table, TableDefinition, TableMetadata, Type};

/// A table that is defined, and does not exist yet.
pub(crate) enum NewTable {
    Empty {
        home: Arc<dyn TableHome>,
        replaced: Option<Arc<Table>>,
        metadata: Box<TableMetadata>,
    },
    /// A plan that writes the rows and commits them with the definition.
    Filled(Box<LogicalPlan>),
}

/// Writes nothing. Without columns in `definition`, the table gets those of `rows`.
pub(crate) async fn create_table(
    name: TableReference,
    home: Arc<dyn TableHome>,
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
    let metadata = match &replaced {
        Some(old) => home.check_owns(old).and_then(|()| definition.replace(&old.metadata))?,
        None => definition.create()?,
    };
    metadata.check_writable()?;
    let Some(rows) = rows else { return Ok(NewTable::Empty { home, replaced, metadata: metadata.into() }) };
    let staged = match replaced {
        Some(old) => old.replaced_by(metadata),
        None => home.stage(metadata).await?,
    };
    let table = IcebergTable::new(name.table(), home, Arc::new(staged))?;
    Ok(NewTable::Filled(
        Sink::plan(name, &table, Operation::Append, as_table_columns(rows, &table, is_inferred)?).into(),
    ))
}

impl NewTable {
    pub(crate) async fn commit(self, context: &SessionContext) -> Result<()> {
        match self {
            Self::Empty { home, replaced, metadata } => {
                commit_new_table(home.as_ref(), replaced.as_deref(), *metadata).await
            }
            Self::Filled(plan) => context.execute_logical_plan(*plan).await?.collect().await.map(drop),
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
