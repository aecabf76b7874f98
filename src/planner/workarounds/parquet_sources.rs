//! DataFusion trusts the statistics of any Parquet file, and skips rows by them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, TableScan};

use crate::load::ParquetFiles;
use crate::planner::tree::{map_nodes, provider_of};

/// Gives the host's Parquet tables the guards that `FROM 'file'` has.
pub(crate) fn guard_parquet_sources(plan: LogicalPlan) -> Result<LogicalPlan> {
    map_nodes(plan, |node| {
        Ok(match (provider_of(&node).as_ref().and_then(ParquetFiles::guarding), node) {
            (Some(files), LogicalPlan::TableScan(scan)) => {
                LogicalPlan::TableScan(TableScan { source: provider_as_source(Arc::new(files)), ..scan })
            }
            (_, other) => other,
        })
    })
}
