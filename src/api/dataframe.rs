//! The methods that Serac adds to a `DataFrame`.

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, SortExpr, lit};
use datafusion::prelude::DataFrame;
use futures::future::BoxFuture;

use super::registration::SeracSessionBuilder;
use crate::functions::{RangeWindow, arranged};
use crate::ops::OperationNode;
use crate::parquet::write_plain_files;
use crate::planner::PlanRangeOperators;
use crate::planner::{any_node, report_if_any};
use datafusion::logical_expr::LogicalPlan;

/// Serac's methods on a [`DataFrame`]. A key may be any expression that [`DataFrame::sort_by`] takes.
pub trait SeracDataFrame {
    /// Whether collecting it may write, as a DELETE, an OPTIMIZE or a COPY does.
    fn writes(&self) -> bool;

    /// Runs a statement of `serac_sql` for the report that its builder would give, such as a
    /// [`WriteReport`](crate::WriteReport). It is `None` if the statement has run, and has no report of that type.
    fn collect_report<R: Send + 'static>(self) -> BoxFuture<'static, Result<Option<R>>>;

    /// Divides the rows into `partitions` even ranges of `keys`, in key order. A key that is too
    /// heavy for one partition is split over neighbours.
    ///
    /// Call it last: DataFusion may deal the rows out anew for what comes after it, and
    /// `write_parquet` does. [`Self::write_clustered_parquet`] writes a file for each range.
    fn repartition_by_range(self, partitions: usize, keys: Vec<SortExpr>) -> Result<DataFrame>;

    /// Gives the rows the layout of a table that is clustered by `columns` into `files` files.
    /// The added column `_partition` numbers the files from 0.
    fn cluster_by(self, files: usize, columns: Vec<Expr>) -> Result<DataFrame>;

    /// Writes the rows as plain Parquet into the folder `path`: a file for each of the cells of
    /// [`Self::cluster_by`], which for one key are ranges. Gives the files' locations, in order.
    ///
    /// There are fewer files than `files` only if there are too few rows. The session's Parquet options apply.
    /// Files that are in the folder stay, and a write that fails or is dropped leaves none of its own.
    fn write_clustered_parquet(self, path: &str, files: usize, keys: Vec<Expr>) -> BoxFuture<'_, Result<Vec<String>>>;
}

impl SeracDataFrame for DataFrame {
    fn writes(&self) -> bool {
        let writes = |node: &LogicalPlan| {
            matches!(node, LogicalPlan::Dml(_) | LogicalPlan::Copy(_)) || OperationNode::of(node).is_some()
        };
        !matches!(self.logical_plan(), LogicalPlan::Explain(_)) && any_node(self.logical_plan(), writes)
    }

    fn collect_report<R: Send + 'static>(self) -> BoxFuture<'static, Result<Option<R>>> {
        let (state, plan) = self.into_parts();
        Box::pin(report_if_any(state, plan))
    }

    fn repartition_by_range(self, partitions: usize, keys: Vec<SortExpr>) -> Result<DataFrame> {
        arrange(self, RangeWindow::Partition, partitions, keys)
    }

    fn cluster_by(self, files: usize, columns: Vec<Expr>) -> Result<DataFrame> {
        arrange(self, RangeWindow::Cell, files, columns.into_iter().map(|column| column.sort(true, true)).collect())
    }

    fn write_clustered_parquet(self, path: &str, files: usize, keys: Vec<Expr>) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move {
            let (mut state, plan) = self.cluster_by(files, keys)?.into_parts();
            // Its casts would have DataFusion deal the rows out anew.
            state.config_mut().options_mut().optimizer.expand_views_at_output = false;
            let plan = state.create_physical_plan(&plan).await?;
            write_plain_files(plan, path, state.default_table_options().parquet, state.task_ctx()).await
        })
    }
}

fn arrange(rows: DataFrame, kind: RangeWindow, count: usize, keys: Vec<SortExpr>) -> Result<DataFrame> {
    let (mut state, input) = rows.into_parts();
    // The frame may come from a session without Serac.
    if state.physical_optimizers().iter().all(|rule| rule.name() != PlanRangeOperators::NAME) {
        state = SessionStateBuilder::new_from_existing(state).with_serac().build();
    }
    Ok(DataFrame::new(state, arranged(input, kind, lit(count as u64), keys)?))
}
