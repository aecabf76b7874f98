//! Protects other providers' tables from DataFusion 55's DELETE and UPDATE.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::tree::has_subquery;
use crate::runtime::SeracOptions;
use crate::scan::IcebergProvider;

/// DataFusion gives a provider only the filters that it finds above the scan, and no filter means
/// every row. This rule runs last, and refuses the plans in which more than filters pick the rows.
#[derive(Debug)]
pub(crate) struct GuardForeignDml;

impl OptimizerRule for GuardForeignDml {
    fn name(&self) -> &str {
        "serac_guard_foreign_dml"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        match &plan {
            LogicalPlan::Dml(DmlStatement {
                op: op @ (WriteOp::Delete | WriteOp::Update),
                input,
                table_name,
                target,
                ..
            }) if SeracOptions::of(&config.options()).guard_foreign_dml
                && IcebergProvider::of(target.as_ref()).is_none()
                && input.exists(loses_rows)? =>
            {
                not_impl_err!(
                    "table {table_name} is not an Iceberg table, and DataFusion would apply this {} to all its rows: it passes on no subquery, join, LIMIT or constant condition. SET serac.guard_foreign_dml = false turns this check off",
                    op.name().to_uppercase()
                )
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

fn loses_rows(node: &LogicalPlan) -> Result<bool> {
    match node {
        LogicalPlan::TableScan(scan) => Ok(scan.fetch.is_some()),
        LogicalPlan::Filter(filter) => Ok(has_subquery(&filter.predicate)),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => Ok(false),
        _ => Ok(true),
    }
}
