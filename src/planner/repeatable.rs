//! Whether a plan can be run a second time.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::listing::ListingTable;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::LogicalPlan;

use super::shared_rows::SharedRows;
use super::tree::{any_node, provider_of};
use crate::load::{ParquetFiles, TextTable};
use crate::scan::{IcebergProvider, MetadataTable, TableChanges};

/// A provider that we do not know may be a stream, which would come back empty.
pub(super) fn can_be_read_again(plan: &LogicalPlan) -> bool {
    let is_stored = |table: Arc<dyn TableProvider>| {
        table.is::<IcebergProvider>()
            || table.is::<MetadataTable>()
            || table.is::<TableChanges>()
            || table.is::<TextTable>()
            || table.is::<ParquetFiles>()
            || table.is::<MemTable>()
            || table.is::<ListingTable>()
            || table.is::<GenerateSeriesTable>()
            || table.is::<CteWorkTable>()
            || table.is::<SharedRows>()
    };
    !any_node(plan, |node| match node {
        LogicalPlan::TableScan(_) => !provider_of(node).is_some_and(is_stored),
        _ => matches!(node, LogicalPlan::Extension(_)),
    })
}
