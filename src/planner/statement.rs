//! Whether a plan is a Serac statement: one that reads or writes a Serac table.

use std::any::Any;
use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{LogicalPlan, SubqueryAlias};
use datafusion::physical_plan::ExecutionPlan;

use super::sink::Sink;
use super::subqueries::SharedRows;
use super::tree::{any_node, columns_of, map_inputs, project_as};
use crate::exec::{Commit, SharedRowsExec, Step};
use crate::load::{ParquetFiles, ParquetFilesExec, TextTable};
use crate::scan::{IcebergScanExec, IcebergTable, MetadataTable};

/// The alias that keeps a plan a Serac statement when no Serac table is in it.
const MARK: &str = "$serac";

/// The table that a node reads or writes.
pub(super) fn provider_of(node: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    match node {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).ok(),
        LogicalPlan::Dml(dml) => source_as_provider(&dml.target).ok(),
        _ => None,
    }
}

pub(super) fn is_serac_statement(plan: &LogicalPlan, config: &ConfigOptions) -> bool {
    let is_ours = |table: Arc<dyn TableProvider>| {
        table.is::<IcebergTable>()
            || table.is::<Sink>()
            || table.is::<MetadataTable>()
            || table.is::<TextTable>()
            || table.is::<ParquetFiles>()
            || table.is::<SharedRows>()
    };
    config.extensions.get::<PartOfStatement>().is_some()
        || any_node(plan, |node| match node {
            LogicalPlan::SubqueryAlias(alias) => alias.alias.table() == MARK,
            _ => provider_of(node).is_some_and(is_ours),
        })
}

/// Whether the plan is a query whose only rows are those of `VALUES` and `range`.
pub(super) fn reads_no_table(plan: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    !any_node(plan, |node| match node {
        TableScan(_) => {
            !provider_of(node).is_some_and(|table| table.is::<GenerateSeriesTable>() || table.is::<CteWorkTable>())
        }
        _ => matches!(node, Dml(_) | Ddl(_) | Statement(_) | Extension(_) | DescribeTable(_) | Explain(_) | Analyze(_)),
    })
}

pub(super) fn runs_serac_statement(plan: &Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> bool {
    let is_ours = |node: &Arc<dyn ExecutionPlan>| {
        Ok(node.is::<IcebergScanExec>()
            || node.is::<ParquetFilesExec>()
            || node.is::<SharedRowsExec>()
            || Commit::of(node).is_some())
    };
    config.extensions.get::<PartOfStatement>().is_some() || plan.exists(is_ours).unwrap_or(true)
}

/// The same rows as a Serac statement, also if a rule has found that its table need not be read.
pub(super) fn marked(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::EmptyRelation(_) => Ok(plan),
        _ if is_serac_statement(&plan, config) => Ok(plan),
        LogicalPlan::Dml(_) | LogicalPlan::Copy(_) | LogicalPlan::Analyze(_) | LogicalPlan::Ddl(_) => {
            map_inputs(plan, |input| marked(input, config))
        }
        _ => {
            let schema = Arc::clone(plan.schema());
            let rows = LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(plan.into(), MARK)?);
            let columns = columns_of(rows.schema());
            project_as(rows, columns, &schema)
        }
    }
}

/// A provider that we do not know may be a stream, which would come back empty.
pub(super) fn can_be_read_again(plan: &LogicalPlan) -> bool {
    let is_stored = |table: Arc<dyn TableProvider>| {
        table.is::<IcebergTable>()
            || table.is::<MetadataTable>()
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

/// Plans an analyzed part of a statement. Analyzing it again would give it other snapshots than the rest has.
pub(super) async fn plan_part(session: &dyn Session, part: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
    let state = session.as_any().downcast_ref::<SessionState>();
    let mut state = state.ok_or_else(|| internal_datafusion_err!("a subquery needs a SessionState"))?.clone();
    let config = state.config_mut().options_mut();
    config.extensions.insert(PartOfStatement);
    // That one rule runs on the part again, with the whole plan.
    config.set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
    let optimized = state.optimizer().optimize(part, &state, |_, _| {})?;
    state.query_planner().create_physical_plan(&optimized, &state).await
}

/// In the settings with which a part is planned, which may have no Serac table itself.
#[derive(Clone, Debug)]
struct PartOfStatement;

impl ConfigExtension for PartOfStatement {
    const PREFIX: &'static str = "$serac_part";
}

impl ExtensionOptions for PartOfStatement {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(Self)
    }

    fn set(&mut self, key: &str, _value: &str) -> Result<()> {
        plan_err!("unknown setting {key}")
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        vec![]
    }
}
