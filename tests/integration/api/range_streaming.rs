//! `RangeRepartitionExec::with_statistics`.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::streaming::StreamingTableExec;
use datafusion::physical_plan::{ExecutionPlan, collect_partitioned};
use datafusion_serac::{RangeRepartitionExec, SeracContext};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::inputs::{
    Batches, assert_each_id_once, assert_mentions, integers, nullable_integers, read_once, rows, scattered, schema,
};
use crate::support::Lake;

/// As a table gives it back.
async fn stored(lake: &Lake, query: &str) -> Result<ScalarValue> {
    lake.run(&format!("CREATE OR REPLACE TABLE saved AS {query}")).await;
    let batches = lake.context.serac_sql("SELECT * FROM saved").await?.collect().await?;
    ScalarValue::try_from_array(batches[0].column(0), 0)
}

fn routed(
    input: Vec<Batches>,
    keys: &[(&str, SortOptions)],
    ranges: usize,
    statistics: &ScalarValue,
) -> Result<Arc<dyn ExecutionPlan>> {
    let input = Arc::new(StreamingTableExec::try_new(schema(), read_once(input), None, [], true, None)?);
    let keys = keys.iter().map(|(name, options)| col(name, &schema()).map(|key| PhysicalSortExpr::new(key, *options)));
    Ok(Arc::new(RangeRepartitionExec::with_statistics(input, keys.try_collect()?, ranges, statistics)?))
}

const BY_K: [(&str, SortOptions); 1] = [("k", SortOptions { descending: false, nulls_first: true })];

#[tokio::test]
async fn rows_are_passed_on_before_the_input_ends() -> Result<()> {
    let lake = Lake::new();
    let statistics = stored(&lake, "SELECT key_statistics('map', value * 10) FROM range(1, 7)").await?;
    // No key is one of the statistics', and two lie outside them.
    let keys = [None, Some(-5), Some(15), Some(25), Some(39), Some(41), Some(1000)];
    let input = rows(0..7, |id| keys[id as usize]).chain(stream::pending()).boxed();
    let plan = routed(vec![input], &BY_K, 3, &statistics)?;
    assert!(plan.properties().boundedness.is_unbounded());
    let mut streams: Vec<_> = (0..3).map(|range| plan.execute(range, lake.context.task_ctx())).try_collect()?;
    for (stream, expected) in streams.iter_mut().zip([&keys[..3], &keys[3..5], &keys[5..]]) {
        assert_eq!(nullable_integers(&[stream.try_next().await?.expect("a batch")], "k"), expected);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn ranges_are_even_with_heavy_keys_however_many_rows_come() -> Result<()> {
    let lake = Lake::new();
    let key_of = |id| [None, Some(500_000), scattered(id), scattered(id)][id as usize % 4];
    let earlier = "SELECT CASE value % 4 WHEN 0 THEN NULL WHEN 1 THEN 500000 ELSE value * 618033 % 1000003 END AS k";
    for (mode, count, is_descending) in [("map", 8000, false), ("sketch", 120_000, false), ("auto", 40_000, true)] {
        let query = format!("SELECT key_statistics('{mode}', CAST(k AS INT)) FROM ({earlier} FROM range(40000))");
        let input = vec![rows(0..count / 4, key_of), rows(count / 4..count, key_of)];
        let keys = [("k", SortOptions::new(is_descending, !is_descending))];
        let plan = routed(input, &keys, 10, &stored(&lake, &query).await?)?;
        let mut partitions = collect_partitioned(plan, lake.context.task_ctx()).await?;
        assert_each_id_once(&partitions, count);
        if is_descending {
            partitions.reverse();
        }
        let keys = partitions.iter().map(|batches| nullable_integers(batches, "k")).collect_vec();
        assert!(keys.iter().tuple_windows().all(|(left, right)| left.iter().max() <= right.iter().min()), "{mode}");
        let sizes = keys.iter().map(Vec::len).collect_vec();
        assert!(sizes.iter().all(|size| *size as f64 <= 1.02 * count as f64 / 10.0), "{mode}: {sizes:?}");
    }
    Ok(())
}

#[tokio::test]
async fn there_may_be_several_keys_or_no_statistics() -> Result<()> {
    let lake = Lake::new();
    let keys = [BY_K[0], ("id", SortOptions::new(true, true))];
    for (count, expected) in
        [(4, [vec![2], vec![0], vec![3], vec![1]]), (0, [vec![0, 1, 2, 3], vec![], vec![], vec![]])]
    {
        let statistics =
            stored(&lake, &format!("SELECT key_statistics('map', value % 2, value) FROM range({count})")).await?;
        let plan = routed(vec![rows(0..4, |id| Some(id % 2))], &keys, 4, &statistics)?;
        let partitions = collect_partitioned(plan, lake.context.task_ctx()).await?;
        assert_eq!(partitions.iter().map(|batches| integers(batches, "id")).collect_vec(), expected);
    }
    Ok(())
}

#[tokio::test]
async fn statistics_of_other_keys_are_refused() -> Result<()> {
    let lake = Lake::new();
    let both = [BY_K[0], ("id", SortOptions::default())];
    for (query, keys, words) in [
        ("SELECT 1 AS s", &BY_K[..], "expected a result of key_statistics"),
        ("SELECT key_statistics('map', 'a') AS s", &BY_K, "a key of type Utf8"),
        ("SELECT key_statistics('map', 1, 2) AS s", &BY_K, "a key of type Struct"),
        ("SELECT key_statistics('map', 1) AS s", &both, "not those of 2 keys"),
        ("SELECT (SELECT key_statistics('map', 1) HAVING false) AS s", &BY_K, "are NULL"),
    ] {
        assert_mentions(routed(vec![], keys, 2, &stored(&lake, query).await?), words);
    }
    Ok(())
}
