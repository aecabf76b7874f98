//! The methods that Serac adds to a `DataFrame`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::expr_rewriter::{normalize_cols, normalize_sorts};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, UNNAMED_TABLE};
use datafusion::prelude::DataFrame;

use crate::functions::{Arrangement, RangedRows};

/// Serac's methods on a [`DataFrame`].
pub trait SeracDataFrame {
    /// Divides the rows into `partitions` even ranges of `keys`, in key order. A key that is too
    /// heavy for one partition is split over neighbours.
    ///
    /// Call it last: DataFusion may deal the rows out anew for a filter or an expression after it.
    fn repartition_by_range(self, partitions: usize, keys: Vec<SortExpr>) -> Result<DataFrame>;

    /// Gives the rows the layout of a table that is clustered by `columns` into `files` files.
    ///
    /// The added column `_partition` numbers the files from 0. To write one Parquet file for
    /// each, partition the output by it.
    fn cluster_by(self, files: usize, columns: Vec<Expr>) -> Result<DataFrame>;
}

impl SeracDataFrame for DataFrame {
    fn repartition_by_range(self, partitions: usize, keys: Vec<SortExpr>) -> Result<DataFrame> {
        let keys = normalize_sorts(keys, self.logical_plan())?;
        arrange(self, Arrangement::Ranges { keys, is_numbered: false }, partitions)
    }

    fn cluster_by(self, files: usize, columns: Vec<Expr>) -> Result<DataFrame> {
        let columns = normalize_cols(columns, self.logical_plan())?;
        arrange(self, Arrangement::Cells(columns), files)
    }
}

fn arrange(rows: DataFrame, arrangement: Arrangement, partitions: usize) -> Result<DataFrame> {
    let (state, input): (_, LogicalPlan) = rows.into_parts();
    let arranged = provider_as_source(Arc::new(RangedRows::new(input, arrangement, partitions)?));
    Ok(DataFrame::new(state, LogicalPlanBuilder::scan(UNNAMED_TABLE, arranged, None)?.build()?))
}
