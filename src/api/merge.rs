//! Merging and upserting.

use std::borrow::Borrow;

use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::DataFrame;
use itertools::Itertools;

use super::macros::{awaitable, setup};
use super::merge_clause::{Matched, MergeClause, NotMatched, NotMatchedBySource};
use super::row_level::over;
use super::table::Table;
use crate::iceberg::RowLevelKind;
use crate::ops::WriteReport;
use crate::planner::RowLevelStatement;
use crate::runtime::RowLevelOperationMode;
use crate::scan::IcebergProvider;

const TARGET: &str = "target";
const SOURCE: &str = "source";

/// Builds a merge. See [`Table::merge`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct MergeBuilder {
    table: Table,
    source: LogicalPlan,
    /// `None` for an upsert that was given no key.
    on: Option<Expr>,
    clauses: Vec<MergeClause>,
    mode: Option<RowLevelOperationMode>,
    evolves: bool,
}

impl Table {
    /// Joins `source` to the table, and updates, deletes or inserts a row for each pair and each row without one.
    ///
    /// In expressions the table is called `target`, and the other rows `source`. A row gets the first clause of its
    /// kind whose filter is true. It is an error if two source rows would change one row of the table.
    ///
    /// ```
    #[doc = setup!()]
    /// let feed = dataframe!("id" => [1, 2, 20], "price" => [5, 0, 7], "gone" => [false, true, false])?;
    /// let report = orders.merge(feed, col("target.id").eq(col("source.id")))
    ///     .when_matched(|row| row.filter(col("source.gone")).delete())
    ///     .when_matched(|row| row.update([("price", col("target.price") + col("source.price"))]))
    ///     .when_not_matched(|row| row.insert_all())
    ///     .await?;
    /// assert_eq!((report.rows_deleted, report.rows_updated, report.rows_inserted), (1, 1, 1));
    /// # Ok(()) }
    /// ```
    pub fn merge(&self, source: impl Borrow<DataFrame>, on: Expr) -> MergeBuilder {
        MergeBuilder {
            table: self.clone(),
            source: source.borrow().logical_plan().clone(),
            on: Some(on),
            clauses: vec![],
            mode: None,
            evolves: false,
        }
    }

    /// Replaces the rows that have the `keys` of one of `rows`, and inserts the others.
    ///
    /// It is a [merge](Self::merge) with `update_all` and `insert_all`. So `rows` need every column of the table, and
    /// should have each key once. A NULL key equals no other.
    ///
    /// ```
    #[doc = setup!()]
    /// let report = orders.upsert(dataframe!("id" => [9, 10], "price" => [1, 2])?, ["id"]).await?;
    /// assert_eq!((report.rows_updated, report.rows_inserted), (1, 1));
    /// # Ok(()) }
    /// ```
    pub fn upsert(
        &self,
        rows: impl Borrow<DataFrame>,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> MergeBuilder {
        let key = |table: &str, name: &str| Expr::Column(Column::new(Some(table), name));
        let on = conjunction(keys.into_iter().map(|name| key(TARGET, name.as_ref()).eq(key(SOURCE, name.as_ref()))));
        MergeBuilder { on, ..self.merge(rows, Expr::default()) }
            .when_matched(Matched::update_all)
            .when_not_matched(NotMatched::insert_all)
    }
}

impl MergeBuilder {
    /// Adds a clause for the rows of the table that have a source row.
    pub fn when_matched(self, clause: impl FnOnce(Matched) -> MergeClause) -> Self {
        self.with(clause(Matched(None)))
    }

    /// Adds a clause for the source rows that match no row of the table.
    pub fn when_not_matched(self, clause: impl FnOnce(NotMatched) -> MergeClause) -> Self {
        self.with(clause(NotMatched(None)))
    }

    /// Adds a clause for the rows of the table that have no source row.
    pub fn when_not_matched_by_source(self, clause: impl FnOnce(NotMatchedBySource) -> MergeClause) -> Self {
        self.with(clause(NotMatchedBySource(None)))
    }

    /// How rows are taken out of their files, whatever the session and the table say.
    pub fn mode(self, mode: RowLevelOperationMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Gives the table the source's new columns and struct fields, and its wider types, in the same commit. A column that
    /// the source lacks then keeps its value in an update, and gets its default in an insert.
    pub fn with_schema_evolution(self) -> Self {
        Self { evolves: true, ..self }
    }

    fn with(mut self, clause: MergeClause) -> Self {
        self.clauses.push(clause);
        self
    }

    fn plan(&self, table: &IcebergProvider) -> Result<LogicalPlan> {
        let Some(on) = &self.on else { return plan_err!("an upsert needs at least one key column") };
        let target = self.table.scan_of(table)?.alias(TARGET)?.build()?;
        let source = LogicalPlanBuilder::from(self.source.clone()).alias(SOURCE)?.build()?;
        let condition = Some(over(on, &[&target, &source])?);
        let clauses = self.clauses.iter().map(|clause| clause.resolve(&target, &source)).try_collect()?;
        let statement = RowLevelStatement::new(RowLevelKind::Merge, target, condition, clauses);
        let statement = RowLevelStatement { source: Some(source), mode: self.mode, ..statement };
        if self.evolves { statement.with_evolution()?.plan() } else { statement.plan() }
    }

    async fn run(self) -> Result<WriteReport> {
        self.table.run(Some(&self.source), &|table| self.plan(table)).await
    }
}

awaitable!(MergeBuilder => WriteReport);
