//! The rules that turn statements on Iceberg tables into plans.

mod binding;
mod catalog_provider;
mod create_table;
mod foreign_dml;
mod from_datafusion;
mod in_lists;
mod leaf_pushdown;
mod literals;
mod range_ids;
mod row_level;
mod sink;
mod subqueries;
mod upkeep;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

pub(crate) use catalog_provider::{IcebergCatalog, IcebergNamespace, IcebergTableFactory};
pub(crate) use create_table::{NewTable, create_table};
pub(crate) use foreign_dml::GuardForeignDml;
pub(crate) use from_datafusion::plan_insert;
pub(crate) use leaf_pushdown::confine_leaf_pushdown;
pub(crate) use row_level::{Clause, RowLevelStatement, When, assignable};
pub(crate) use upkeep::{Upkeep, plan_upkeep};

use crate::options::SeracOptions;
use crate::scan::IcebergTable;

/// Runs before every other rule, while a statement still has the shape that SQL gave it.
///
/// It is an optimizer rule too, because `PREPARE` optimizes without analyzing.
#[derive(Debug)]
pub(crate) struct LowerStatements;

impl LowerStatements {
    pub(crate) const NAME: &str = "serac_lower_statements";
}

fn lower(plan: LogicalPlan, config: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let options = SeracOptions::of(config);
    let is_ours = uses_iceberg(&plan)?;
    let mut plan = plan.transform_up_with_subqueries(from_datafusion::lower_dml)?;
    // Queries too, so that a SELECT shows the rows that a DELETE would remove.
    if is_ours {
        let fit = |node| literals::fit_literals(node, config.execution.time_zone.as_deref());
        plan = plan.transform_data(|plan| plan.transform_up_with_subqueries(fit))?;
        plan = plan.transform_data(subqueries::make_subqueries_sound)?;
    }
    plan.transform_data(|plan| plan.transform_up_with_subqueries(|node| range_ids::gather_statistics(node, &options)))
}

fn uses_iceberg(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|node| {
        let is_ours = match node {
            LogicalPlan::TableScan(scan) => IcebergTable::of(scan.source.as_ref()).is_some(),
            LogicalPlan::Dml(dml) => IcebergTable::of(dml.target.as_ref()).is_some() || sink::Sink::is(&dml.target),
            _ => false,
        };
        Ok(if is_ours { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}

impl AnalyzerRule for LowerStatements {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        binding::bind_tables(lower(plan, config)?.data)
    }
}

impl OptimizerRule for LowerStatements {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        lower(plan, &config.options())
    }
}
