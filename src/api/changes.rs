//! Reading what commits have changed.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::DataFrame;

use super::macros::{awaitable, setup};
use super::table::Table;
use crate::iceberg::AsOf;
use crate::scan::TableChanges;

/// Builds a read of a table's changes. See [`Table::changes`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct ChangesBuilder {
    table: Table,
    from: Option<AsOf>,
    to: Option<AsOf>,
}

impl Table {
    /// The rows that commits have inserted, deleted or updated, as `table_changes` gives them: the table's columns, then
    /// `_change_type`, `_commit_snapshot_id`, `_change_ordinal` and `_commit_timestamp`.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.alter().create_tag("seen", None).await?;
    /// orders.delete().filter(col("id").lt(lit(4))).await?;
    /// let changes = orders.changes().after(AsOf::Reference("seen".into())).await?;
    /// assert_eq!(changes.filter(col("_change_type").eq(lit("delete")))?.count().await?, 4);
    /// # Ok(()) }
    /// ```
    pub fn changes(&self) -> ChangesBuilder {
        ChangesBuilder { table: self.clone(), from: None, to: None }
    }
}

impl ChangesBuilder {
    /// Starts after this version. Without it, the changes start with the table's first commit.
    pub fn after(self, version: AsOf) -> Self {
        Self { from: Some(version), ..self }
    }

    /// Ends with this version. Without it, they end with the one that is current when they are read.
    pub fn up_to(self, version: AsOf) -> Self {
        Self { to: Some(version), ..self }
    }

    async fn run(self) -> Result<DataFrame> {
        let changes =
            provider_as_source(Arc::new(TableChanges::new(self.table.provider().await?, self.from, self.to)?));
        Ok(DataFrame::new(
            self.table.context.state(),
            LogicalPlanBuilder::scan(self.table.name, changes, None)?.build()?,
        ))
    }
}

awaitable!(ChangesBuilder => DataFrame);
