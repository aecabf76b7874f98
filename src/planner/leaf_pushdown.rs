//! Keeps DataFusion's two rules for struct fields away from Iceberg scans.
//!
//! They lose columns under some joins and filters, and the scan gains nothing from them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::uses_iceberg;

const NAMES: [&str; 2] = ["extract_leaf_expressions", "push_down_leaf_projections"];

pub(crate) fn confine_leaf_pushdown(rules: &mut [Arc<dyn OptimizerRule + Send + Sync>]) {
    for rule in rules.iter_mut().filter(|rule| NAMES.contains(&rule.name())) {
        *rule = Arc::new(OnOtherTables(Arc::clone(rule)));
    }
}

#[derive(Debug)]
struct OnOtherTables(Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for OnOtherTables {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if uses_iceberg(&plan)? { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}
