//! The rules that turn statements on Iceberg tables into plans.

mod binding;
mod catalog_provider;
mod create_table;
mod foreign_dml;
mod from_datafusion;
mod optimize;
mod range_ids;
mod row_level;
mod sink;
mod subqueries;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

pub(crate) use catalog_provider::{IcebergCatalog, IcebergNamespace, IcebergTableFactory};
pub(crate) use create_table::{NewTable, create_table};
pub(crate) use foreign_dml::GuardForeignDml;
pub(crate) use optimize::plan_optimize;
pub(crate) use row_level::{Clause, RowLevelStatement, When, assignable};

use crate::options::SeracOptions;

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
    plan.transform_up_with_subqueries(from_datafusion::lower_dml)?
        .transform_data(|plan| plan.transform_up_with_subqueries(|node| range_ids::gather_statistics(node, &options)))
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
