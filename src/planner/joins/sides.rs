//! Which side of a row-level statement's join is held in memory.
//!
//! DataFusion cannot tell the size of rows with text, and then holds the side with fewer rows. A source of whole rows
//! can be many times as large as the target's keys, although it has fewer.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::rounds::BYTES_PER_ROW;
use crate::runtime::usual_row_size;
use crate::scan::IcebergScanExec;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) fn hold_the_smaller_side(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let swapped = plan.transform_up(|node| {
        let Some(join) = node.downcast_ref::<HashJoinExec>() else { return Ok(Transformed::no(node)) };
        let may_swap = config.optimizer.join_reordering
            && join.right().downcast_ref().is_some_and(IcebergScanExec::finds_rows_to_change)
            && *join.partition_mode() == PartitionMode::Partitioned
            && join.join_type().supports_swap()
            && !join.null_aware;
        match may_swap && size_of(join.left())?.zip(size_of(join.right())?).is_some_and(|(left, right)| left > right) {
            true => join.swap_inputs(PartitionMode::Partitioned).map(Transformed::yes),
            false => Ok(Transformed::no(node)),
        }
    });
    Ok(swapped?.data)
}

fn size_of(side: &Plan) -> Result<Option<usize>> {
    let rows = StatisticsContext::new().compute(side.as_ref(), &StatisticsArgs::new())?.num_rows;
    Ok(rows.get_value().map(|rows| rows.saturating_mul(usual_row_size(&side.schema()) + BYTES_PER_ROW)))
}
