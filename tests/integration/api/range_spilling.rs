//! The range operators on an input that is larger than the memory pool.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, collect, collect_partitioned};
use datafusion::prelude::col;
use datafusion_serac::functions::range_partition_id;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;

use super::inputs::{Batches, assert_each_id_once, integers, range_plan, read_once_table, rows, scattered};
use super::small_pool::{MIB, SmallPool};

/// Of 16 bytes each, so three times the pool.
const ROWS: i64 = 200_000;
const RANGES: usize = 4;

fn input() -> Vec<Batches> {
    let key_of = |id| Some(scattered(id)? % 1000);
    vec![rows(0..ROWS / 2, key_of), rows(ROWS / 2..ROWS, key_of)]
}

fn start_all(plan: &dyn ExecutionPlan, context: &Arc<TaskContext>) -> Result<Vec<SendableRecordBatchStream>> {
    (0..RANGES).map(|partition| plan.execute(partition, Arc::clone(context))).collect()
}

#[tokio::test]
async fn what_does_not_fit_spills() -> Result<()> {
    for statistics in ["map", "sketch"] {
        let small = SmallPool::of(MIB)?;
        let (lake, plan) = (small.lake(), range_plan(input(), RANGES)?);
        lake.run(&format!("SET serac.statistics_type = '{statistics}'")).await;
        assert_each_id_once(&collect_partitioned(Arc::clone(&plan), lake.context.task_ctx()).await?, ROWS);

        let metrics = plan.metrics().expect("metrics");
        assert!(metrics.spill_count() > Some(0) && metrics.spilled_bytes() > Some(0), "{metrics}");
        assert!(small.pool.max_reserved() > MIB / 10, "the rows in memory are reserved");
        small.assert_all_is_freed().await;
    }
    Ok(())
}

#[tokio::test]
async fn a_stalled_consumer_neither_fills_memory_nor_holds_up_the_others() -> Result<()> {
    let small = SmallPool::of(MIB)?;
    let plan = range_plan(input(), RANGES)?;
    let mut streams = start_all(plan.as_ref(), &small.lake().context.task_ctx())?;
    let mut stalled = streams.remove(0);
    let first = stalled.try_next().await?.expect("a batch");
    small.pool.reset_peak();
    let reserved = small.pool.reserved();

    let mut partitions = vec![vec![first]];
    for stream in streams {
        partitions.push(stream.try_collect().await?);
    }
    assert!(small.pool.peak_reserved() <= reserved + MIB / 10);
    assert!(small.spill_files() > 0, "the stalled rows wait on disk");
    let taken = partitions.iter().flatten().map(|batch| batch.num_rows()).sum();
    assert_eq!(plan.metrics().and_then(|metrics| metrics.output_rows()), Some(taken), "nothing is made ahead");

    partitions.push(stalled.try_collect().await?);
    assert_each_id_once(&partitions, ROWS);
    Ok(())
}

#[tokio::test]
async fn dropping_the_streams_frees_memory_and_files() -> Result<()> {
    let small = SmallPool::of(MIB)?;
    let plan = range_plan(input(), RANGES)?;
    let mut streams = start_all(plan.as_ref(), &small.lake().context.task_ctx())?;
    streams[1].try_next().await?;
    assert!(small.pool.reserved() > 0 && small.spill_files() > 0);
    drop(streams);
    small.assert_all_is_freed().await;
    Ok(())
}

#[tokio::test]
async fn dropping_a_plan_frees_the_partitions_that_never_started() -> Result<()> {
    let small = SmallPool::of(MIB)?;
    let plan = range_plan(input(), RANGES)?;
    plan.execute(0, small.lake().context.task_ctx())?.try_next().await?;
    drop(plan);
    small.assert_all_is_freed().await;
    Ok(())
}

#[tokio::test]
async fn dropping_the_streams_while_the_input_is_read_stops_the_reading() -> Result<()> {
    let small = SmallPool::of(MIB)?;
    let (announce, all_is_read) = oneshot::channel();
    let never_ends = stream::once(async { announce.send(()) }).flat_map(|_| stream::pending());
    let plan = range_plan(vec![input().remove(0).chain(never_ends).boxed()], RANGES)?;
    let mut streams = start_all(plan.as_ref(), &small.lake().context.task_ctx())?;
    tokio::select! {
        early = streams[0].next() => panic!("a result before the input ended: {early:?}"),
        _ = all_is_read => assert!(small.pool.reserved() > 0 && small.spill_files() > 0),
    }
    drop(streams);
    small.assert_all_is_freed().await;
    Ok(())
}

#[tokio::test]
async fn range_ids_read_their_input_once_and_spill() -> Result<()> {
    let small = SmallPool::of(MIB)?;
    let context = small.lake().context;
    let ids = context.read_table(read_once_table(input())?)?.with_column("r", range_partition_id(col("id"), 1000))?;
    let plan = ids.create_physical_plan().await?;
    let batches = collect(Arc::clone(&plan), context.task_ctx()).await?;
    assert!(integers(&batches, "id").into_iter().map(|id| id / (ROWS / 1000)).eq(integers(&batches, "r")));
    assert_each_id_once(&[batches], ROWS);
    assert!(plan.exists(|node| Ok(node.metrics().and_then(|own| own.spilled_rows()) > Some(ROWS as usize)))?);
    small.assert_all_is_freed().await;
    Ok(())
}
