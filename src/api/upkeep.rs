//! Optimizing, vacuuming, and the other upkeep of files.

use std::time::Duration;

use datafusion::common::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan, ident};
use datafusion::prelude::DataFrame;

use super::macros::{awaitable, setup};
use super::names::{ColumnPath, paths};
use super::row_level::{and, over};
use super::table::Table;
use crate::iceberg::{Field, Type, reserved};
use crate::ops::{
    LearningReport, OperationNode, Optimize, OptimizeReport, PickedFile, RewriteDeletesReport, RewriteManifestsReport,
    UnusedFile, Vacuum, VacuumReport, learn, rewrite_manifests, rewrite_position_deletes,
};
use crate::planner::has_subquery;
use crate::scan::IcebergProvider;

/// Builds an OPTIMIZE. See [`Table::optimize`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct OptimizeBuilder {
    table: Table,
    options: Optimize,
    condition: Option<Expr>,
}

/// Builds a VACUUM. See [`Table::vacuum`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct VacuumBuilder {
    table: Table,
    options: Vacuum,
}

impl Table {
    /// Rewrites the files that are small, have many deleted rows, or are out of the table's order. The rows stay the same.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.append(dataframe!("id" => [10], "price" => [7])?).await?;
    /// let report = orders.optimize().await?;
    /// assert_eq!((report.files_removed, report.files_added), (2, 1));
    /// # Ok(()) }
    /// ```
    pub fn optimize(&self) -> OptimizeBuilder {
        OptimizeBuilder { table: self.clone(), options: Optimize::default(), condition: None }
    }

    /// Clusters later writes, and OPTIMIZE, for the queries of a log, as `CLUSTER BY AUTO` does. The rows of `log` have a
    /// query's text, and perhaps its weight.
    ///
    /// ```
    #[doc = setup!()]
    /// let log = dataframe!("query_text" => ["SELECT * FROM orders WHERE price > 5", "SELECT 1"])?;
    /// let report = orders.cluster_for_queries(log).await?;
    /// assert_eq!((report.texts_used, report.texts_unused, report.columns), (1, 1, vec!["price".into()]));
    /// # Ok(()) }
    /// ```
    pub async fn cluster_for_queries(&self, log: DataFrame) -> Result<LearningReport> {
        let work = async {
            let (table, log) = (self.provider().await?, log.execute_stream().await?);
            learn(&self.state()?, &self.name, &table, log, self.transaction_state()).await
        };
        self.statement(Box::pin(work)).await
    }

    /// Expires old snapshots, and deletes the files that no remaining one needs. It cannot be part of a transaction.
    ///
    /// ```
    #[doc = setup!()]
    /// use std::time::Duration;
    ///
    /// orders.delete().await?;
    /// let unused = orders.vacuum().retain(Duration::ZERO).dry_run().await?;
    /// let report = orders.vacuum().retain(Duration::ZERO).await?;
    /// assert_eq!((report.snapshots_expired, report.files_deleted), (1, unused.len() as u64));
    /// # Ok(()) }
    /// ```
    pub fn vacuum(&self) -> VacuumBuilder {
        VacuumBuilder { table: self.clone(), options: Vacuum::default() }
    }

    /// Writes the manifests of the current partitioning anew, few and in the order of their partitions.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.append(dataframe!("id" => [10], "price" => [7])?).await?;
    /// let report = orders.rewrite_manifests().await?;
    /// assert_eq!((report.manifests_removed, report.manifests_added), (2, 1));
    /// # Ok(()) }
    /// ```
    pub async fn rewrite_manifests(&self) -> Result<RewriteManifestsReport> {
        let context = self.context.task_ctx();
        self.statement(async { rewrite_manifests(&self.target().await?, None, &context).await }).await
    }

    /// Gives each data file one position delete file or deletion vector, where other engines have left it several or
    /// shared ones, and removes those that apply to no file.
    pub async fn rewrite_position_deletes(&self) -> Result<RewriteDeletesReport> {
        let context = self.context.task_ctx();
        self.statement(async { rewrite_position_deletes(&self.target().await?, 2, &context).await }).await
    }
}

impl OptimizeBuilder {
    /// Rewrites every file, whether it needs it or not.
    pub fn full(mut self) -> Self {
        self.options.is_full = true;
        self
    }

    /// Considers only the files that may hold a row for which `condition` is true. Several conditions must all be true.
    pub fn filter(mut self, condition: Expr) -> Self {
        and(&mut self.condition, condition);
        self
    }

    /// Clusters by these columns this once, whatever the table says, as `ZORDER BY` does.
    pub fn cluster_by(mut self, columns: impl IntoIterator<Item = impl Into<ColumnPath>>) -> Self {
        self.options = self.options.clustered_by(paths(columns));
        self
    }

    /// Changes nothing, and lists the files that it would rewrite first.
    pub async fn dry_run(mut self) -> Result<Vec<PickedFile>> {
        self.options.is_dry_run = true;
        self.table.run(None, &|table| self.plan(table)).await
    }

    fn plan(&self, table: &IcebergProvider) -> Result<LogicalPlan> {
        let node = |files| OperationNode::new(self.options.clone(), self.table.name.clone(), table, files);
        let rows = self.table.scan_of(table)?.build()?;
        match self.condition.as_ref().map(|condition| over(condition, &[&rows])).transpose()? {
            // Bounds cannot answer a subquery, so the rows are searched for their files.
            Some(condition) if has_subquery(&condition) => {
                let file = Field::required(reserved::FILE, "$file", Type::String);
                let rows = self.table.scan_of(&table.with_columns([file]))?.filter(condition)?;
                Ok(node(Some(rows.project([ident("$file")])?.distinct()?.build()?))?.into())
            }
            condition => Ok(node(None)?.confined_to(condition.map(unnormalize_col)).into()),
        }
    }

    async fn run(self) -> Result<OptimizeReport> {
        self.table.run(None, &|table| self.plan(table)).await
    }
}

impl VacuumBuilder {
    /// Keeps the snapshots that are younger than `age`. Without this the table says how long, or else it is five days.
    pub fn retain(mut self, age: Duration) -> Self {
        self.options.expiry.get_or_insert_default().retain_ms = Some(milliseconds(age));
        self
    }

    /// Keeps at least this many snapshots of each branch, whatever their age. Without this the table says how many.
    pub fn retain_last(mut self, count: u32) -> Self {
        self.options.expiry.get_or_insert_default().retain_last = Some(count.into());
        self
    }

    /// Deletes the files that no snapshot names once they are this old. Without this it is three days.
    ///
    /// A write that is still running, or an open transaction, has such files. So give more than the longest takes.
    pub fn orphans_older_than(mut self, age: Duration) -> Self {
        (self.options.orphan_age_ms, self.options.insists_on_orphans) = (Some(milliseconds(age)), true);
        self
    }

    /// Changes nothing, and lists the files that it would delete.
    pub async fn dry_run(mut self) -> Result<Vec<UnusedFile>> {
        self.options.is_dry_run = true;
        self.report().await
    }

    async fn report<R: Send + 'static>(self) -> Result<R> {
        self.table
            .run(None, &|table| {
                OperationNode::new(self.options.clone(), self.table.name.clone(), table, None).map(Into::into)
            })
            .await
    }

    async fn run(self) -> Result<VacuumReport> {
        self.report().await
    }
}

awaitable!(OptimizeBuilder => OptimizeReport);
awaitable!(VacuumBuilder => VacuumReport);

fn milliseconds(age: Duration) -> i64 {
    age.as_millis().try_into().unwrap_or(i64::MAX)
}
