//! One version of each table for each execution of a statement.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{DmlStatement, LogicalPlan, TableScan, TableSource};

use super::repeatable::can_be_read_again;
use super::shared_rows::SharedRows;
use super::tree::map_nodes;
use crate::catalog::Moment;
use crate::ops::OperationNode;
use crate::scan::{IcebergProvider, MetadataTable, TableChanges};
use crate::transaction::{SessionTransaction, TransactionState, in_session};

/// Gives all the uses of a table one fresh binding. A plan is analyzed each time it is executed,
/// so a view or a prepared statement sees new data.
pub(super) fn bind_tables(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let (mut members, mut bindings) = (HashSet::new(), HashMap::new());
    let seen = map_tables(plan, &mut |table| {
        members.extend(table.home.membership());
        in_session(table, config)
    })?;
    let moment = (members.len() > 1).then(Arc::<Moment>::default);
    let bound = map_tables(seen, &mut |table| {
        table.bound(bindings.entry(table.binding_key()).or_insert_with(|| table.new_binding(moment.clone())))
    })?;
    map_operations(bound, |own| {
        let repeatable = can_be_read_again(&own.input).then(|| Arc::new(own.clone().into()));
        let transaction = own.transaction.clone().or_else(|| SessionTransaction::open(config));
        Ok(OperationNode { repeatable, transaction, ..own })
    })
}

/// The plan as a statement of `transaction`: it sees the tables as that does, and its changes wait there.
pub(crate) fn within(plan: LogicalPlan, transaction: &Arc<TransactionState>) -> Result<LogicalPlan> {
    let seen = map_tables(plan, &mut |table| table.seen_through(|| transaction.view(&table.home)))?;
    map_operations(seen, |own| Ok(OperationNode { transaction: Some(Arc::clone(transaction)), ..own }))
}

fn map_operations(plan: LogicalPlan, change: impl Fn(OperationNode) -> Result<OperationNode>) -> Result<LogicalPlan> {
    map_nodes(plan, |node| OperationNode::of(&node).cloned().map_or(Ok(node), |own| change(own).map(Into::into)))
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
                _ if let Some(own) = OperationNode::of(&node) => {
                    OperationNode { table: (self.change)(&own.table).into(), repeatable: None, ..own.clone() }.into()
                }
                other => other,
            })
        })
    }

    fn source(&mut self, source: &Arc<dyn TableSource>) -> Result<Arc<dyn TableSource>> {
        let Ok(provider) = source_as_provider(source) else { return Ok(Arc::clone(source)) };
        let changed: Arc<dyn TableProvider> = if let Some(table) = provider.downcast_ref() {
            Arc::new((self.change)(table))
        } else if let Some(metadata) = provider.downcast_ref::<MetadataTable>() {
            let mut changed = metadata.clone();
            changed.table = (self.change)(&metadata.table);
            Arc::new(changed)
        } else if let Some(changes) = provider.downcast_ref::<TableChanges>() {
            let mut changed = changes.clone();
            changed.table = (self.change)(&changes.table);
            Arc::new(changed)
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
