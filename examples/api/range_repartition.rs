//! Even ranges of skewed keys, from a `DataFrame` and from a physical plan.

use std::sync::Arc;

use datafusion_serac::datafusion::arrow::array::RecordBatch;
use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::physical_expr::{PhysicalSortExpr, expressions};
use datafusion_serac::datafusion::physical_plan::collect_partitioned;
use datafusion_serac::datafusion::prelude::{SessionContext, col};
use datafusion_serac::{RangeRepartitionExec, SeracDataFrame};

pub(crate) async fn run() -> Result<()> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    // Half of the rows have the key 0, so that key is split over neighbouring partitions.
    let rows = context.sql("SELECT value * (value % 2) AS key FROM range(12000)").await?;

    let ranges = rows.clone().repartition_by_range(4, vec![col("key").sort(true, true)])?;
    print_sizes(&ranges.collect_partitioned().await?);

    let input = rows.create_physical_plan().await?;
    let key = PhysicalSortExpr::new_default(expressions::col("key", &input.schema())?);
    let plan = RangeRepartitionExec::try_new(input, vec![key], 6)?;
    print_sizes(&collect_partitioned(Arc::new(plan), context.task_ctx()).await?);
    Ok(())
}

fn print_sizes(partitions: &[Vec<RecordBatch>]) {
    let sizes: Vec<usize> = partitions.iter().map(|batches| batches.iter().map(RecordBatch::num_rows).sum()).collect();
    println!("Rows in each partition: {sizes:?}");
}
