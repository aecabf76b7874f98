//! Telling a table's scan the keys of a join's small side, so that it reads only where they may be.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use itertools::Itertools;

use crate::scan::IcebergScanExec;

/// The keys are sorted, which more of them would not repay.
const MOST_KEYS: usize = 1 << 17;
const FEWEST_ROWS_PER_KEY: u64 = 4;

type Plan = Arc<dyn ExecutionPlan>;

/// The right side of `join`, given all the rows of its left side.
pub(super) fn narrowed_right(join: &HashJoinExec, left: &[&RecordBatch]) -> Result<Plan> {
    use JoinType::*;
    let rows: usize = left.iter().map(|batch| batch.num_rows()).sum();
    let needs_only_matches = matches!(join.join_type(), Inner | Left | LeftSemi | LeftAnti | RightSemi);
    let scan = scan_under(join.right()).filter(|scan| scan.row_count() >= FEWEST_ROWS_PER_KEY * rows as u64);
    let Some(scan) = scan.filter(|_| needs_only_matches && (1..=MOST_KEYS).contains(&rows)) else {
        return Ok(Arc::clone(join.right()));
    };
    let mut keys = vec![];
    for (own, other) in join.on() {
        let Some(column) = other.downcast_ref::<Column>() else { continue };
        let values = values_of(own, left)?;
        if join.null_equality() == NullEquality::NullEqualsNothing || values.null_count() == 0 {
            keys.push((column.index(), values));
        }
    }
    with_scan(join.right(), Arc::new(scan.with_join_keys(&keys)?))
}

fn values_of(key: &Arc<dyn PhysicalExpr>, batches: &[&RecordBatch]) -> Result<ArrayRef> {
    let parts: Vec<_> = batches.iter().map(|batch| key.evaluate(batch)?.into_array(batch.num_rows())).try_collect()?;
    Ok(concat(&parts.iter().map(AsRef::as_ref).collect_vec())?)
}

/// Only operators that keep the columns in their places, and treat each row by itself, may lie between.
fn scan_under(plan: &Plan) -> Option<&IcebergScanExec> {
    let only_filters = plan.downcast_ref::<FilterExec>().is_some_and(|own| own.projection().is_none());
    match (only_filters || plan.is::<RepartitionExec>()) && plan.fetch().is_none() {
        true => scan_under(plan.children()[0]),
        false => plan.downcast_ref(),
    }
}

fn with_scan(plan: &Plan, scan: Plan) -> Result<Plan> {
    let new = Arc::clone(plan).transform_up(|node| match node.is::<IcebergScanExec>() {
        true => Ok(Transformed::yes(Arc::clone(&scan))),
        false => Ok(Transformed::no(node)),
    });
    Ok(new?.data)
}
