//! Appending and overwriting.

use std::borrow::Borrow;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::DataFrame;

use super::macros::{awaitable, setup};
use super::row_level::and;
use super::table::Table;
use crate::ops::{Insert, WriteReport};
use crate::planner::{columns_by_name, plan_insert, plan_replace};
use crate::scan::IcebergProvider;

/// Builds an append. See [`Table::append`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct AppendBuilder {
    table: Table,
    rows: LogicalPlan,
    evolves: bool,
}

/// Builds an overwrite. See [`Table::overwrite`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct OverwriteBuilder {
    table: Table,
    rows: LogicalPlan,
    condition: Option<Expr>,
    is_dynamic: bool,
    evolves: bool,
}

impl Table {
    /// Adds rows, from a `DataFrame` or a reference to one.
    ///
    /// Columns are matched by name, and cast to the table's types. One that the rows lack gets its default value or
    /// NULL, and one that the table lacks is an error, unless the builder is given schema evolution.
    ///
    /// ```
    #[doc = setup!()]
    /// let rows = dataframe!("price" => [7, 8], "id" => [10, 11])?;
    /// assert_eq!(orders.append(rows).await?.rows_inserted, 2);
    /// # Ok(()) }
    /// ```
    pub fn append(&self, rows: impl Borrow<DataFrame>) -> AppendBuilder {
        AppendBuilder { table: self.clone(), rows: rows.borrow().logical_plan().clone(), evolves: false }
    }

    /// Replaces all rows in one commit, or only some: see the builder. Columns are matched as for [`Self::append`].
    ///
    /// ```
    #[doc = setup!()]
    /// let rows = dataframe!("id" => [0, 1], "price" => [7, 8])?;
    /// let report = orders.overwrite(&rows).filter(col("id").lt(lit(5))).await?;
    /// assert_eq!((report.rows_deleted, report.rows_inserted), (5, 2));
    /// let report = orders.overwrite(&rows).await?;
    /// assert_eq!((report.rows_deleted, report.rows_inserted), (7, 2));
    /// # Ok(()) }
    /// ```
    pub fn overwrite(&self, rows: impl Borrow<DataFrame>) -> OverwriteBuilder {
        OverwriteBuilder {
            table: self.clone(),
            rows: rows.borrow().logical_plan().clone(),
            condition: None,
            is_dynamic: false,
            evolves: false,
        }
    }

    fn plan_insert(&self, table: &IcebergProvider, rows: &LogicalPlan, insert: Insert) -> Result<LogicalPlan> {
        plan_insert(self.name.clone(), table, rows.clone(), &columns_by_name(table, rows)?, insert)
    }
}

fn fitted(table: &IcebergProvider, rows: &LogicalPlan, evolves: bool) -> Result<IcebergProvider> {
    if evolves { table.evolved_for(rows.schema().fields().to_vec()) } else { Ok(table.clone()) }
}

impl AppendBuilder {
    /// Gives the table the rows' new columns and struct fields, and their wider types, in the same commit.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.append(dataframe!("id" => [10], "note" => ["rush"])?).with_schema_evolution().await?;
    /// assert_eq!(orders.schema().await?.field(2).name(), "note");
    /// # Ok(()) }
    /// ```
    pub fn with_schema_evolution(self) -> Self {
        Self { evolves: true, ..self }
    }

    async fn run(self) -> Result<WriteReport> {
        let plan = |table: &IcebergProvider| {
            self.table.plan_insert(&fitted(table, &self.rows, self.evolves)?, &self.rows, Insert::Append)
        };
        self.table.run(Some(&self.rows), &plan).await
    }
}

impl OverwriteBuilder {
    /// Replaces only the rows for which `condition` is true, as a delete would remove them. It must be true for each
    /// new row too. Several conditions must all be true.
    pub fn filter(mut self, condition: Expr) -> Self {
        and(&mut self.condition, condition);
        self
    }

    /// Replaces only the partitions that get new rows.
    pub fn dynamic(self) -> Self {
        Self { is_dynamic: true, ..self }
    }

    /// As for [an append](AppendBuilder::with_schema_evolution).
    pub fn with_schema_evolution(self) -> Self {
        Self { evolves: true, ..self }
    }

    fn plan(&self, table: &IcebergProvider) -> Result<LogicalPlan> {
        match (&self.condition, self.is_dynamic) {
            (None, is_dynamic) => {
                self.table.plan_insert(table, &self.rows, Insert::Overwrite { is_dynamic: Some(is_dynamic) })
            }
            (Some(_), true) => plan_err!("an overwrite is either dynamic or has a filter, not both"),
            (Some(condition), false) => {
                let delete = self.table.delete().filter(condition.clone()).statement(table)?;
                plan_replace(delete, self.rows.clone(), &columns_by_name(table, &self.rows)?)
            }
        }
    }

    async fn run(self) -> Result<WriteReport> {
        self.table.run(Some(&self.rows), &|table| self.plan(&fitted(table, &self.rows, self.evolves)?)).await
    }
}

awaitable!(AppendBuilder => WriteReport);
awaitable!(OverwriteBuilder => WriteReport);
