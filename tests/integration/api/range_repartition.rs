//! Where `RangeRepartitionExec` puts rows.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, exec_err};
use datafusion::physical_plan::{collect_partitioned, displayable};
use datafusion::prelude::col;
use datafusion_serac::{RangeRepartitionExec, SeracDataFrame, StatisticsType};
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::inputs::{
    Batches, assert_each_id_once, assert_mentions, integers, nullable_integers, range_plan, read_once_table, rows,
    scattered,
};
use crate::support::Lake;

const ROWS: i64 = 32_000;

/// Partitions of very different sizes, one of them empty.
fn input(key_of: fn(i64) -> Option<i64>) -> Vec<Batches> {
    [0..27_000, 0..0, 27_000..31_900, 31_900..ROWS].map(|ids| rows(ids, key_of)).into()
}

async fn lake_with(statistics: StatisticsType) -> Lake {
    let lake = Lake::new();
    lake.run(&format!("SET serac.statistics_type = '{statistics}'")).await;
    lake
}

fn assert_even_and_in_order(partitions: &[Vec<RecordBatch>], statistics: StatisticsType) {
    assert_each_id_once(partitions, ROWS);
    let keys = partitions.iter().map(|batches| nullable_integers(batches, "k")).collect_vec();
    assert!(keys.iter().tuple_windows().all(|(left, right)| left.iter().max() <= right.iter().min()));
    let sizes = keys.iter().map(Vec::len).collect_vec();
    let allowed = 1.002 * ROWS as f64 / sizes.len() as f64;
    assert!(sizes.iter().all(|size| *size as f64 <= allowed), "{statistics}: {sizes:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_row_of_a_read_once_input_lands_in_one_even_range() -> Result<()> {
    let zipf = |id| Some(1_000_003 / (scattered(id)? + 1));
    let distributions: [fn(i64) -> Option<i64>; 3] = [scattered, Some, zipf];
    for (statistics, key_of) in StatisticsType::ALL.into_iter().cartesian_product(distributions) {
        let context = lake_with(statistics).await.context.task_ctx();
        let partitions = collect_partitioned(range_plan(input(key_of), 32)?, context).await?;
        assert_eq!(partitions.len(), 32);
        assert_even_and_in_order(&partitions, statistics);
    }
    Ok(())
}

#[tokio::test]
async fn heavy_keys_are_split_over_neighbours_and_counted() -> Result<()> {
    let key_of = |id| match id % 4 {
        0 => None,
        1 => scattered(id),
        _ => Some(500_000),
    };
    for (statistics, metric) in [(StatisticsType::Map, "map_keys"), (StatisticsType::Sketch, "searched_keys")] {
        let plan = range_plan(input(key_of), 10)?;
        let partitions = collect_partitioned(plan.clone(), lake_with(statistics).await.context.task_ctx()).await?;
        assert_even_and_in_order(&partitions, statistics);

        let metrics = plan.metrics().expect("metrics");
        let count = |name| metrics.sum_by_name(name).map(|value| value.as_usize());
        assert_eq!(metrics.output_rows(), Some(ROWS as usize));
        assert_eq!(metrics.spilled_rows(), Some(0));
        assert_eq!(count("split_keys"), Some(2), "NULL and 500,000");
        assert!(count(metric) > Some(1000));
    }
    Ok(())
}

#[tokio::test]
async fn there_may_be_fewer_rows_than_ranges() -> Result<()> {
    for (statistics, count) in StatisticsType::ALL.into_iter().cartesian_product([0, 1, 3]) {
        let plan = range_plan(vec![rows(0..count, |id| (id > 0).then_some(7))], 16)?;
        let partitions = collect_partitioned(plan, lake_with(statistics).await.context.task_ctx()).await?;
        assert_each_id_once(&partitions, count);
    }
    Ok(())
}

#[tokio::test]
async fn an_error_in_the_input_reaches_every_partition() -> Result<()> {
    let failing = rows(0..5000, scattered).chain(stream::iter([exec_err!("the disk is gone")])).boxed();
    let (plan, context) = (range_plan(vec![failing, stream::pending().boxed()], 3)?, Lake::new().context.task_ctx());
    for partition in 0..3 {
        let first = plan.execute(partition, context.clone())?.next().await;
        assert_mentions(first.expect("an item"), "the disk is gone");
    }
    Ok(())
}

#[tokio::test]
async fn the_ranges_survive_the_optimizer() -> Result<()> {
    let lake = lake_with(StatisticsType::Map).await;
    let input = lake.context.read_table(read_once_table(vec![rows(0..4000, Some)])?)?;
    // Two ranges are fewer than the session's partitions, so the optimizer is tempted to add more.
    let ranged = input.repartition_by_range(2, vec![col("k").sort(false, true)])?.select_columns(&["id"])?;
    let plan = ranged.create_physical_plan().await?;
    let text = displayable(plan.as_ref()).indent(false).to_string();
    assert!(text.contains("RangeRepartitionExec: keys=[k@1 DESC], partitions=2"), "{text}");

    let partitions = collect_partitioned(plan, lake.context.task_ctx()).await?;
    let extents = partitions.iter().map(|batches| integers(batches, "id").into_iter().minmax().into_option());
    assert_eq!(extents.collect_vec(), [Some((2000, 3999)), Some((0, 1999))]);
    Ok(())
}

#[tokio::test]
async fn filters_limits_and_joins_above_do_not_move_the_bounds() -> Result<()> {
    let lake = lake_with(StatisticsType::Map).await;
    lake.run("CREATE TABLE t AS SELECT value AS id FROM range(400)").await;
    lake.run("CREATE VIEW r AS SELECT * FROM repartition_by_range('t', 4, 'id')").await;
    for (sql, expected) in [
        ("SELECT _partition, count(*) FROM r WHERE id >= 250 GROUP BY 1 ORDER BY 1", "2 50, 3 100"),
        ("SELECT id, _partition FROM r ORDER BY id DESC LIMIT 2", "399 3, 398 3"),
        ("SELECT _partition FROM (VALUES (150), (151)) AS v(id) JOIN r USING (id)", "1, 1"),
        ("SELECT count(*) FROM r AS a JOIN r AS b USING (id, _partition)", "400"),
    ] {
        assert_eq!(lake.run(sql).await, expected, "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn bad_arguments_are_named() -> Result<()> {
    assert_mentions(range_plan(vec![], 0), "from 1 to");
    assert_mentions(RangeRepartitionExec::try_new(range_plan(vec![], 1)?, vec![], 2), "at least one key");
    let input = Lake::new().context.sql("SELECT 1 AS id, MAP {'a': 1} AS m").await?;
    for (key, words) in [(col("m"), "order"), (col("absent"), "absent")] {
        let run = async { input.clone().repartition_by_range(2, vec![key.sort(true, true)])?.collect().await };
        assert_mentions(run.await, words);
    }
    Ok(())
}
