//! How `key_statistics` merges partial states, and what memory it takes.

use std::ops::Range;

use datafusion::common::{DataFusionError, Result};
use datafusion::prelude::col;
use datafusion_serac::StatisticsType;
use datafusion_serac::functions::{key_statistics, range_bounds};
use itertools::{Itertools, izip};

use super::inputs::{integers, read_once_table, rows};
use super::small_pool::{MIB, SmallPool};
use crate::support::Lake;

/// Registers `t`, with one partition for each range of ids.
fn register(lake: &Lake, partitions: &[Range<i64>], key_of: fn(i64) -> Option<i64>) -> Result<()> {
    let table = read_once_table(partitions.iter().map(|ids| rows(ids.clone(), key_of)).collect())?;
    lake.context.deregister_table("t").and_then(|_| lake.context.register_table("t", table)).map(drop)
}

async fn entries(lake: &Lake, mode: StatisticsType) -> Result<Vec<(i64, i64)>> {
    let entries = format!("SELECT unnest(s['entries']) AS e FROM (SELECT key_statistics('{mode}', k) AS s FROM t)");
    let sql = format!("SELECT e['key'] AS k, e['weight'] AS weight FROM ({entries}) ORDER BY k");
    let batches = lake.context.sql(&sql).await?.collect().await?;
    Ok(izip!(integers(&batches, "k"), integers(&batches, "weight")).collect())
}

#[tokio::test]
async fn maps_merge_exactly() -> Result<()> {
    let lake = Lake::new();
    register(&lake, &[0..9000, 9000..9990, 9990..10_001], |id| Some(id % 4))?;
    assert_eq!(entries(&lake, StatisticsType::Map).await?, [(0, 2501), (1, 2500), (2, 2500), (3, 2500)]);
    Ok(())
}

/// Pooling the samples without weights would give each partition a third of the weight.
#[tokio::test]
async fn samples_of_unequal_partitions_merge_without_bias() -> Result<()> {
    let lake = Lake::new();
    lake.run("SET serac.sketch_size = 500").await;
    // Under `auto` the first partition becomes a sketch and the others stay maps.
    for mode in [StatisticsType::Sketch, StatisticsType::Auto] {
        register(&lake, &[0..90_000, 90_000..99_000, 99_000..100_000], Some)?;
        let entries = entries(&lake, mode).await?;
        assert!((250..=500).contains(&entries.len()), "{mode}: {} keys", entries.len());
        let mut rows_so_far = 0;
        for (key, weight) in entries {
            rows_so_far += weight;
            assert!(key.abs_diff(rows_so_far) < 2000, "{mode}: key {key} is put at row {rows_so_far}");
        }
        assert_eq!(rows_so_far, 100_000);
    }
    Ok(())
}

#[tokio::test]
async fn auto_counts_the_distinct_keys_of_all_partitions() -> Result<()> {
    let lake = Lake::new();
    for (keys, expected) in [(10_000, "map"), (10_001, "sketch")] {
        register(&lake, &[0..6000, 4000..keys, 0..10], Some)?;
        assert_eq!(lake.run("SELECT key_statistics('auto', k)['type'] FROM t").await, expected);
    }
    Ok(())
}

#[tokio::test]
async fn the_builders_give_range_bounds() -> Result<()> {
    let lake = Lake::new();
    register(&lake, &[0..10, 10..100], Some)?;
    let statistics = key_statistics(StatisticsType::Map, vec![col("k")]).alias("s");
    let bounds = lake.context.table("t").await?.aggregate(vec![], vec![statistics])?;
    let bounds = bounds.select([range_bounds(col("s"), 4).alias("bound")])?.unnest_columns(&["bound"])?;
    assert_eq!(integers(&bounds.collect().await?, "bound").into_iter().sorted().collect_vec(), [24, 49, 74]);
    Ok(())
}

#[tokio::test]
async fn a_map_is_charged_to_the_pool_and_a_sketch_stays_small() -> Result<()> {
    let small = SmallPool::of(MIB)?;
    let (lake, partitions) = (small.lake(), [0..100_000, 100_000..200_000]);
    lake.run("SET serac.sketch_size = 1000").await;

    register(&lake, &partitions, Some)?;
    assert_eq!(lake.run("SELECT key_statistics('sketch', k)['row_count'] FROM t").await, "200000");
    assert!(small.pool.max_reserved() > 1000 * size_of::<(i64, i64)>());

    register(&lake, &partitions, Some)?;
    let error = entries(&lake, StatisticsType::Map).await.expect_err("the map does not fit");
    assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{error}");
    small.assert_all_is_freed().await;
    Ok(())
}

#[tokio::test]
async fn groups_take_little_memory_and_spill() -> Result<()> {
    let statistics = "SELECT key_statistics('map', value::TEXT) AS s FROM range(200000) GROUP BY value % 20000";
    let sql = format!("SELECT count(*), sum(s['row_count']), max(cardinality(s['entries'])) FROM ({statistics})");
    for (bytes, peak) in [(256 * MIB, 200_000 * 24..40 * MIB), (4 * MIB, MIB..4 * MIB + 1)] {
        let small = SmallPool::of(bytes)?;
        // In so small a pool, one partition can leave another too little to merge what it has spilled.
        let lake = Lake::with(SmallPool::config().with_target_partitions(1), small.runtime.clone());
        assert_eq!(lake.run(&sql).await, "20000 200000 10");
        assert!(peak.contains(&small.pool.max_reserved()), "{} bytes", small.pool.max_reserved());
        small.assert_all_is_freed().await;
    }
    Ok(())
}
