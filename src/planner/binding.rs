//! One version of each table for each execution of a statement.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{DmlStatement, LogicalPlan, TableScan, TableSource};

use super::shared_rows::SharedRows;
use super::sink::Sink;
use super::statement::can_be_read_again;
use super::tree::map_nodes;
use crate::scan::{Binding, IcebergProvider};

/// Gives all the uses of a table one fresh binding. A plan is analyzed each time it is executed,
/// so a view or a prepared statement sees new data.
pub(super) fn bind_tables(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut bindings = HashMap::<String, Binding>::new();
    let bound =
        map_tables(plan, &mut |table| table.bound(Arc::clone(bindings.entry(table.home.identity()).or_default())))?;
    map_nodes(bound, |node| {
        let LogicalPlan::Dml(dml) = &node else { return Ok(node) };
        let target = source_as_provider(&dml.target).ok();
        let Some(sink) = target.as_ref().and_then(|target| target.downcast_ref::<Sink>()) else { return Ok(node) };
        let repeatable = can_be_read_again(&dml.input).then(|| Arc::new(node.clone()));
        Ok(LogicalPlan::Dml(DmlStatement {
            target: provider_as_source(Arc::new(Sink { repeatable, ..sink.clone() })),
            ..dml.clone()
        }))
    })
}

/// Changes each Iceberg table that a plan reads or writes.
pub(super) fn map_tables(
    plan: LogicalPlan,
    change: &mut dyn FnMut(&IcebergProvider) -> IcebergProvider,
) -> Result<LogicalPlan> {
    Tables { change, shared: vec![] }.plan(plan)
}

struct Tables<'a> {
    change: &'a mut dyn FnMut(&IcebergProvider) -> IcebergProvider,
    /// The old and the new of shared rows, whose scans must still share them.
    shared: Vec<(Arc<dyn TableProvider>, Arc<dyn TableProvider>)>,
}

impl Tables<'_> {
    fn plan(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        map_nodes(plan, |node| {
            Ok(match node {
                LogicalPlan::TableScan(scan) => {
                    LogicalPlan::TableScan(TableScan { source: self.source(&scan.source)?, ..scan })
                }
                LogicalPlan::Dml(dml) => LogicalPlan::Dml(DmlStatement { target: self.source(&dml.target)?, ..dml }),
                other => other,
            })
        })
    }

    fn source(&mut self, source: &Arc<dyn TableSource>) -> Result<Arc<dyn TableSource>> {
        let Ok(provider) = source_as_provider(source) else { return Ok(Arc::clone(source)) };
        let changed: Arc<dyn TableProvider> = if let Some(table) = provider.downcast_ref() {
            Arc::new((self.change)(table))
        } else if let Some(sink) = provider.downcast_ref::<Sink>() {
            Arc::new(Sink { table: (self.change)(&sink.table), repeatable: None, ..sink.clone() })
        } else if let Some((_, new)) = self.shared.iter().find(|(old, _)| Arc::ptr_eq(old, &provider)) {
            Arc::clone(new)
        } else if let Some(rows) = provider.downcast_ref::<SharedRows>() {
            let new: Arc<dyn TableProvider> = Arc::new(SharedRows::new(self.plan(rows.input.clone())?));
            self.shared.push((provider, Arc::clone(&new)));
            new
        } else {
            return Ok(Arc::clone(source));
        };
        Ok(provider_as_source(changed))
    }
}
