//! Deleting, erasing and updating.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::expr_rewriter::normalize_col_with_schemas_and_ambiguity_check;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::macros::{awaitable, setup};
use super::names::ColumnPath;
use super::table::Table;
use crate::iceberg::RowLevelKind;
use crate::ops::{Action, EraseReport, WriteReport};
use crate::planner::{Assignment, Clause, RowLevelStatement, any_part, plan_erase};
use crate::runtime::RowLevelOperationMode;
use crate::scan::IcebergProvider;

/// Builds a delete. See [`Table::delete`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct DeleteBuilder {
    table: Table,
    condition: Option<Expr>,
    mode: Option<RowLevelOperationMode>,
}

/// Builds an update. See [`Table::update`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct UpdateBuilder {
    table: Table,
    values: Vec<(ColumnPath, Expr)>,
    condition: Option<Expr>,
    mode: Option<RowLevelOperationMode>,
}

impl Table {
    /// Removes rows: all of them, unless the builder is given a filter.
    ///
    /// ```
    #[doc = setup!()]
    /// let report = orders.delete().filter(col("id").lt(lit(4))).mode(RowLevelOperationMode::MergeOnRead).await?;
    /// assert_eq!((report.rows_deleted, report.files_given_deletes), (4, 1));
    /// # Ok(()) }
    /// ```
    pub fn delete(&self) -> DeleteBuilder {
        DeleteBuilder { table: self.clone(), condition: None, mode: None }
    }

    /// Removes the rows for which `condition` is true, and their earlier versions, from every file of the table.
    ///
    /// It expires the snapshots that hold them, and refuses if a tag or another branch does. It cannot be part of a
    /// transaction. If it is interrupted, calling it again finishes the work.
    ///
    /// ```
    #[doc = setup!()]
    /// let report = orders.erase(col("id").eq(lit(3))).await?;
    /// assert_eq!((report.rows_erased, report.snapshots_expired), (1, 1));
    /// # Ok(()) }
    /// ```
    pub async fn erase(&self, condition: Expr) -> Result<EraseReport> {
        let delete = self.delete().filter(condition);
        self.run(None, &|table| plan_erase(delete.statement(table)?)).await
    }

    /// Gives rows new values: all of them, unless the builder is given a filter.
    ///
    /// ```
    #[doc = setup!()]
    /// let report = orders.update().set("price", col("price") + lit(1)).filter(col("id").gt(lit(7))).await?;
    /// assert_eq!(report.rows_updated, 2);
    /// # Ok(()) }
    /// ```
    pub fn update(&self) -> UpdateBuilder {
        UpdateBuilder { table: self.clone(), values: vec![], condition: None, mode: None }
    }
}

impl DeleteBuilder {
    /// Removes only the rows for which `condition` is true. Several conditions must all be true.
    pub fn filter(mut self, condition: Expr) -> Self {
        and(&mut self.condition, condition);
        self
    }

    /// How rows are taken out of their files, whatever the session and the table say.
    pub fn mode(self, mode: RowLevelOperationMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    pub(super) fn statement(&self, table: &IcebergProvider) -> Result<RowLevelStatement> {
        let target = self.table.scan_of(table)?.build()?;
        let condition = self.condition.as_ref().map(|condition| over(condition, &[&target])).transpose()?;
        let clauses = vec![Clause::only(Action::Delete, vec![])];
        Ok(RowLevelStatement {
            mode: self.mode,
            ..RowLevelStatement::new(RowLevelKind::Delete, target, condition, clauses)
        })
    }

    async fn run(self) -> Result<WriteReport> {
        self.table.run(None, &|table| self.statement(table)?.plan()).await
    }
}

impl UpdateBuilder {
    /// Sets a column to `value`, which is computed from the row's old values.
    pub fn set(mut self, column: impl Into<ColumnPath>, value: Expr) -> Self {
        self.values.push((column.into(), value));
        self
    }

    /// Changes only the rows for which `condition` is true. Several conditions must all be true.
    pub fn filter(mut self, condition: Expr) -> Self {
        and(&mut self.condition, condition);
        self
    }

    /// How rows are taken out of their files, whatever the session and the table say.
    pub fn mode(self, mode: RowLevelOperationMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    fn plan(&self, table: &IcebergProvider) -> Result<LogicalPlan> {
        let target = self.table.scan_of(table)?.build()?;
        let condition = self.condition.as_ref().map(|condition| over(condition, &[&target])).transpose()?;
        let clauses = vec![Clause::only(Action::Update, assignments(&self.values, &[&target])?)];
        RowLevelStatement {
            mode: self.mode,
            ..RowLevelStatement::new(RowLevelKind::Update, target, condition, clauses)
        }
        .plan()
    }

    async fn run(self) -> Result<WriteReport> {
        self.table.run(None, &|table| self.plan(table)).await
    }
}

awaitable!(DeleteBuilder => WriteReport);
awaitable!(UpdateBuilder => WriteReport);

pub(super) fn and(conditions: &mut Option<Expr>, another: Expr) {
    *conditions = conjunction(conditions.take().into_iter().chain([another]));
}

/// `value`, with each column named by the one of `tables` that has it.
pub(super) fn over(value: &Expr, tables: &[&LogicalPlan]) -> Result<Expr> {
    if any_part(value, |part| matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_))) {
        return plan_err!(
            "DELETE, UPDATE and MERGE take aggregate, window and unnest functions only inside a subquery"
        );
    }
    let schemas = tables.iter().map(|table| table.schema().as_ref()).collect_vec();
    normalize_col_with_schemas_and_ambiguity_check(value.clone().unalias(), &[&schemas], &[])
}

pub(super) fn assignments(values: &[(ColumnPath, Expr)], tables: &[&LogicalPlan]) -> Result<Vec<Assignment>> {
    if values.is_empty() {
        return plan_err!("an update or insert needs a value for at least one column");
    }
    values
        .iter()
        .map(|(column, value)| Ok(Assignment { path: column.0.clone(), value: Some(over(value, tables)?) }))
        .collect()
}
