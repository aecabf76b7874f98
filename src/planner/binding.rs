//! One version of each table for each execution of a statement.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, TableScan, TableSource};

use super::sink::Sink;
use crate::functions::RangedRows;
use crate::load::TextTable;
use crate::scan::{Binding, IcebergTable, MetadataTable};

/// Gives all the uses of a table one fresh binding. A plan is analyzed each time it is executed,
/// so a view or a prepared statement sees new data.
pub(super) fn bind_tables(plan: LogicalPlan) -> Result<LogicalPlan> {
    Binder::default().bind_plan(plan)
}

#[derive(Default)]
struct Binder(HashMap<String, Binding>);

impl Binder {
    fn bind_plan(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let bound = plan.transform_up_with_subqueries(|node| {
            Ok(match node {
                LogicalPlan::TableScan(scan) => Transformed::yes(LogicalPlan::TableScan(TableScan {
                    source: self.bind_source(&scan.source)?,
                    ..scan
                })),
                LogicalPlan::Dml(dml) => {
                    Transformed::yes(LogicalPlan::Dml(DmlStatement { target: self.bind_target(&dml)?, ..dml }))
                }
                other => Transformed::no(other),
            })
        });
        Ok(bound?.data)
    }

    fn bind_source(&mut self, source: &Arc<dyn TableSource>) -> Result<Arc<dyn TableSource>> {
        let Ok(provider) = source_as_provider(source) else { return Ok(Arc::clone(source)) };
        let bound: Arc<dyn TableProvider> = if let Some(table) = provider.downcast_ref() {
            Arc::new(self.bind(table))
        } else if let Some(rows) = provider.downcast_ref::<RangedRows>() {
            Arc::new(rows.with_input(self.bind_plan(rows.input.clone())?))
        } else {
            return Ok(Arc::clone(source));
        };
        Ok(provider_as_source(bound))
    }

    fn bind_target(&mut self, dml: &DmlStatement) -> Result<Arc<dyn TableSource>> {
        let provider = source_as_provider(&dml.target).ok();
        let Some(sink) = provider.as_ref().and_then(|provider| provider.downcast_ref::<Sink>()) else {
            return self.bind_source(&dml.target);
        };
        let repeatable = can_be_read_again(&dml.input).then(|| Arc::new(LogicalPlan::Dml(dml.clone())));
        Ok(provider_as_source(Arc::new(Sink { table: self.bind(&sink.table), repeatable, ..sink.clone() })))
    }

    fn bind(&mut self, table: &IcebergTable) -> IcebergTable {
        table.bound(Arc::clone(self.0.entry(table.home.identity()).or_default()))
    }
}

/// A provider that we do not know may be a stream, which would come back empty.
fn can_be_read_again(plan: &LogicalPlan) -> bool {
    let is_stored = |table: Arc<dyn TableProvider>| {
        table.is::<IcebergTable>()
            || table.is::<MetadataTable>()
            || table.is::<TextTable>()
            || table.is::<MemTable>()
            || table.is::<ListingTable>()
            || table.is::<GenerateSeriesTable>()
            || table.is::<CteWorkTable>()
            || table.downcast_ref::<RangedRows>().is_some_and(|rows| can_be_read_again(&rows.input))
    };
    let search = plan.apply_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::TableScan(scan) if !source_as_provider(&scan.source).is_ok_and(is_stored) => {
                TreeNodeRecursion::Stop
            }
            LogicalPlan::Extension(_) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    });
    search.is_ok_and(|outcome| outcome != TreeNodeRecursion::Stop)
}
