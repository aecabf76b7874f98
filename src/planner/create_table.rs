//! CREATE TABLE, with or without rows, as one commit.

use std::sync::Arc;

use datafusion::common::{Result, TableReference};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::carrier::carried;
use super::dml::{as_table_columns, plan_insert};
use crate::catalog::TableHome;
use crate::iceberg::{Field, TableDefinition, TableMetadata, TableVersion, Type};
use crate::ops::{Insert, OperationNode};
use crate::scan::{IcebergProvider, Vetted};
use crate::transaction::commit_new_table;

/// A table that is defined, and does not exist yet.
pub(crate) enum NewTable {
    Empty {
        home: Arc<dyn TableHome>,
        replaced: Option<Arc<TableVersion>>,
        metadata: Box<TableMetadata>,
    },
    /// A plan that writes the rows and commits them with the definition.
    Filled(Box<LogicalPlan>),
}

/// Writes nothing, and with `is_rehearsal` asks nothing of the catalog.
/// Without columns in `definition`, the table gets those of `rows`.
pub(crate) async fn create_table(
    name: TableReference,
    home: Arc<dyn TableHome>,
    replaced: Option<Arc<TableVersion>>,
    mut definition: TableDefinition,
    rows: Option<LogicalPlan>,
    is_rehearsal: bool,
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
        None if is_rehearsal => home.sketch(metadata).await?,
        None => home.stage(metadata).await?,
    };
    let table = IcebergProvider::new(name.table(), home, Arc::new(staged))?;
    let table = table.with_vetted(Vetted::InStatement);
    Ok(NewTable::Filled(Box::new(match is_inferred {
        true => OperationNode::new(Insert::Append, name, &table, Some(as_table_columns(rows, &table)?))?.into(),
        false => plan_insert(name, &table, rows, &(0..table.columns().len()).collect_vec(), Insert::Append)?,
    })))
}

impl NewTable {
    pub(crate) async fn commit(self, context: &SessionContext) -> Result<()> {
        match self {
            Self::Empty { home, replaced, metadata } => {
                commit_new_table(home.as_ref(), replaced.as_deref(), *metadata).await
            }
            // Carried here, since the session may lack our rules.
            Self::Filled(plan) => context.execute_logical_plan(carried(*plan)?).await?.collect().await.map(drop),
        }
    }
}
