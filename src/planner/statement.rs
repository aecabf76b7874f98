//! Whether a plan is a Serac statement: one that reads or writes a Serac table.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{LogicalPlan, SubqueryAlias};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::streaming::StreamingTableExec;

use super::carrier::Carrier;
use super::part::PartOfStatement;
use super::shared_rows::{SharedRows, SharedRowsExec};
use super::tree::{any_node, columns_of, map_inputs, project_as, provider_of};
use crate::load::{ParquetFiles, ParquetFilesExec, TextTable};
use crate::ops::{OneShot, WriteStatement};
use crate::scan::{IcebergProvider, IcebergScanExec, MetadataTable, TableChanges};

/// The alias that keeps a plan a Serac statement when no Serac table is in it.
const MARK: &str = "$serac";

pub(super) fn is_serac_statement(plan: &LogicalPlan, config: &ConfigOptions) -> bool {
    let is_ours = |table: Arc<dyn TableProvider>| {
        table.is::<IcebergProvider>()
            || table.is::<Carrier>()
            || table.is::<MetadataTable>()
            || table.is::<TableChanges>()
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
            || node.downcast_ref::<StreamingTableExec>().is_some_and(TableChanges::is_read_by)
            || WriteStatement::of(node).is_some())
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
