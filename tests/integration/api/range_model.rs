//! Range ids and merged statistics of random keys, against a model that sorts and cuts.
//!
//! The model sees small integers. The engine sees them through a function that keeps their order.
//! `RANGE_SEEDS` is how many seeds are run.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::common::Result;
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionConfig;
use datafusion_serac::{SeracContext, StatisticsType};
use itertools::{Itertools, izip};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::inputs::integers;
use super::small_pool::{MIB, SmallPool};
use crate::support::{Lake, number_from};

/// The keys are below this.
const KEYS: i64 = 30_000;
const PADDED: &str = "lpad(CAST(k AS TEXT), 5, '0')";
/// -inf, both zeros and both NaNs. `id` picks one of two that are equal.
const FLOAT: &str = "CASE WHEN k = 0 THEN CAST('-inf' AS DOUBLE) WHEN k = 1 THEN 0.0 * (1 - id % 2 * 2)
    WHEN k < 29000 THEN k / 4.0 WHEN id % 2 = 0 THEN CAST('NaN' AS DOUBLE) ELSE -CAST('NaN' AS DOUBLE) END";

/// A key in SQL, and the greatest integer that it tells from those above.
fn key_types() -> Vec<(String, i64)> {
    let cast = |value: &str, to: &str| format!("arrow_cast({value}, '{to}')");
    let mut types = vec![("k > 0".into(), 1), (cast("least(k, 250) - 125", "Int8"), 250)];
    let floats = [FLOAT.into(), cast(FLOAT, "Float32"), format!("[1.0, {FLOAT}]"), format!("{{a: {FLOAT}}}")];
    types.extend(floats.map(|key| (key, 29_000)));
    types.push((cast("least(k, 2000)", "Float16"), 2000));
    let of_integers = ["Int16", "Int32", "UInt32", "Decimal128(20, 3)", "Decimal256(50, 2)", "Duration(ms)", "Date64"];
    let times = ["Time64(µs)", "Timestamp(µs)", "Timestamp(s, \"+01:00\")", "Dictionary(Int16, Int64)"];
    let texts = ["Utf8", "LargeUtf8", "Utf8View", "Binary", "BinaryView", "Dictionary(Int32, Utf8)"];
    let others = [
        "(k - 15000) * 600000000000000".into(),
        cast("CAST(k - 15000 AS INT)", "Date32"),
        format!("{} * {}", cast("k", "UInt64"), cast("600000000000000", "UInt64")),
        cast(&format!("CAST({PADDED} AS BYTEA)"), "FixedSizeBinary(5)"),
        "CAST(k || ' days' AS INTERVAL)".into(),
        format!("repeat('é', CAST(k / 1000 AS INT)) || {PADDED}"),
        "CASE WHEN k % 2 = 0 THEN [k / 2] ELSE [k / 2, 7] END".into(),
        "{a: k / 10, b: nullif(k % 10, 0)}".into(),
    ];
    let integers = of_integers.into_iter().chain(times).map(|to| cast("k", to));
    let texts = texts.map(|to| cast(&format!("'a prefix of over twelve bytes ' || {PADDED}"), to));
    types.extend(integers.chain(texts).chain(others).map(|key| (key, KEYS)));
    types
}

fn random_keys(rng: &mut StdRng, most_rows: usize) -> Vec<Option<i64>> {
    let rows = if rng.random_bool(0.2) { rng.random_range(0..12) } else { rng.random_range(0..most_rows) };
    let spread = *[3, 40, 1000, KEYS, KEYS].choose(rng).expect("a spread");
    let heavy = [0, 1, rng.random_range(0..spread), spread - 1].choose_multiple(rng, 2).copied().collect_vec();
    let [null_share, heavy_share] = [(); 2].map(|()| *[0.0, 0.0, 0.3, 0.9].choose(rng).expect("a share"));
    let mut key = |_| match (rng.random_bool(null_share), rng.random_bool(heavy_share)) {
        (true, _) => None,
        (_, true) => heavy.choose(rng).copied(),
        _ => Some(rng.random_range(0..spread)),
    };
    (0..rows).map(&mut key).collect()
}

/// The ids that the manual defines.
fn model(keys: &[Option<i64>], ranges: usize) -> Vec<i64> {
    let sorted = keys.iter().flatten().sorted().collect_vec();
    let edges = (0..=sorted.len()).filter(|at| *at == 0 || sorted.get(*at) != sorted.get(at - 1)).collect_vec();
    let nearest = |cut: usize| {
        let after = edges.partition_point(|edge| edge * ranges < cut * sorted.len());
        let near = &edges[after.saturating_sub(1)..=after];
        *near.iter().min_by_key(|edge| ((*edge * ranges).abs_diff(cut * sorted.len()), **edge)).expect("an edge")
    };
    let cuts = (1..ranges).map(nearest).filter(|edge| (1..sorted.len()).contains(edge)).dedup().collect_vec();
    keys.iter().map(|key| key.map_or(0, |key| cuts.partition_point(|edge| *sorted[*edge] <= key) as i64)).collect()
}

/// Makes `source (id, k, part)`, whose rows come in a random order, partitions and batches.
fn register(lake: &Lake, keys: &[Option<i64>], rng: &mut StdRng) -> Result<()> {
    let mut ids = (0..keys.len() as i64).collect_vec();
    if rng.random() {
        ids.shuffle(rng)
    } else {
        ids.sort_by_key(|id| keys[*id as usize])
    }
    let (parts, mut partitions) = (rng.random_range(1..30), vec![vec![]; rng.random_range(1..6)]);
    let batch = |ids: &[i64], part: i64| {
        let columns: [(_, ArrayRef, _); 3] = [
            ("id", Arc::new(Int64Array::from(ids.to_vec())), false),
            ("k", Arc::new(ids.iter().map(|id| keys[*id as usize]).collect::<Int64Array>()), true),
            ("part", Arc::new(Int64Array::from_value(part, ids.len())), false),
        ];
        RecordBatch::try_from_iter_with_nullable(columns)
    };
    for ids in ids.chunks(rng.random_range(1 + keys.len() / 100..2 + keys.len() / 3)) {
        let at = rng.random_range(0..partitions.len());
        partitions[at].push(batch(ids, rng.random_range(0..parts))?);
    }
    let table = MemTable::try_new(batch(&[], 0)?.schema(), partitions)?;
    lake.context.register_table("source", lake.context.read_table(Arc::new(table))?.into_view()).map(drop)
}

fn random_config(rng: &mut StdRng) -> SessionConfig {
    let batch_size = *[97, 1000, 8192].choose(rng).expect("a size");
    SessionConfig::new().with_target_partitions(rng.random_range(1..9)).with_batch_size(batch_size)
}

#[tokio::test(flavor = "multi_thread")]
async fn range_ids_are_those_of_sorting_and_cutting() -> Result<()> {
    let types = key_types();
    for seed in 0..number_from("RANGE_SEEDS", 3 * types.len() as u64) {
        let (rng, (key, greatest)) = (&mut StdRng::seed_from_u64(seed), &types[seed as usize % types.len()]);
        // So small a pool sorts few rows at once, and the search must narrow them down.
        let small = SmallPool::of(2 * MIB)?;
        let is_stored = seed % 3 == 0;
        let runtime = if is_stored || rng.random_bool(0.2) { Arc::default() } else { Arc::clone(&small.runtime) };
        let (lake, keys) = (Lake::with(random_config(rng), runtime), random_keys(rng, 6000));
        register(&lake, &keys, rng)?;
        lake.run(&format!("CREATE {} t AS SELECT * FROM source", if is_stored { "TABLE" } else { "VIEW" })).await;
        let mode = StatisticsType::ALL.choose(rng).expect("a mode");
        lake.run(&format!("SET serac.statistics_type = '{mode}'")).await;
        lake.run(&format!("SET serac.sketch_size = {}", rng.random_range(1..100))).await;

        let ranges = *[1, 2, 3, 7, 64, 1000, keys.len() + 1, 100_000].choose(rng).expect("a number");
        let rows = format!("SELECT id, CASE WHEN k IS NOT NULL THEN {key} END AS key FROM t");
        let bounds = format!("(SELECT range_bounds(key_statistics('map', key), {ranges}) FROM keyed)");
        let expected = model(&keys.iter().map(|key| key.map(|key| key.min(*greatest))).collect_vec(), ranges);
        // A map does not spill.
        let is_roomy = is_stored || keys.len() < 2000;
        for second in [ranges.to_string()].into_iter().chain(is_roomy.then_some(bounds)) {
            let sql = format!("WITH keyed AS ({rows}) SELECT id, range_partition_id(key, {second}) AS r FROM keyed");
            let batches = async { lake.context.serac_sql(&sql).await?.collect().await }.await;
            let batches = batches.unwrap_or_else(|error| panic!("seed {seed}: {sql}: {error}"));
            let ids = izip!(integers(&batches, "id"), integers(&batches, "r")).sorted().map(|(_, range)| range);
            assert!(ids.eq(expected.iter().copied()), "seed {seed}: {sql}");
        }
    }
    Ok(())
}

/// The type and the entries of statistics that were gathered by part, stored and merged.
async fn merged(lake: &Lake, mode: StatisticsType, is_grouped: bool) -> Result<(String, Vec<(Option<i64>, i64)>)> {
    let parts = format!("SELECT part, key_statistics('{mode}', k) AS s FROM t GROUP BY part");
    let groups = if is_grouped { "GROUP BY part < 0" } else { "" };
    lake.run(&format!("CREATE OR REPLACE TABLE parts AS {parts}")).await;
    lake.run(&format!("CREATE OR REPLACE TABLE whole AS SELECT merge_key_statistics(s) AS s FROM parts {groups}"))
        .await;
    let entries = lake.rows("SELECT e['key'], e['weight'] FROM (SELECT unnest(s['entries']) AS e FROM whole)").await?;
    let entries = entries.iter().map(|row| (row[0].parse().ok(), row[1].parse().expect("a weight")));
    Ok((lake.run("SELECT s['type'] FROM whole").await, entries.sorted().collect()))
}

#[tokio::test(flavor = "multi_thread")]
async fn merged_statistics_are_those_of_the_whole() -> Result<()> {
    let mut kinds = vec![];
    for seed in 0..number_from("RANGE_SEEDS", 15) {
        let (rng, mode) = (&mut StdRng::seed_from_u64(seed), StatisticsType::ALL[seed as usize % 3]);
        let (lake, keys) = (Lake::with(random_config(rng), Arc::default()), random_keys(rng, 120_000));
        if keys.is_empty() {
            continue;
        }
        register(&lake, &keys, rng)?;
        lake.run("CREATE TABLE t AS SELECT * FROM source").await;
        let (kind, entries) = merged(&lake, mode, seed % 2 == 0).await?;

        let counts = keys.iter().sorted().dedup_with_count().map(|(count, key)| (*key, count as i64)).collect_vec();
        let is_map = mode != StatisticsType::Sketch && counts.len() <= 10_000;
        assert_eq!(kind, if is_map { "map" } else { "sketch" }, "seed {seed}");
        kinds.push((kind, counts.len() > 10_000));
        if is_map {
            assert_eq!(entries, counts, "seed {seed}");
        }
        let (present, mut claimed) = (keys.iter().flatten().count() as i64, 0);
        let sorted = keys.iter().sorted().collect_vec();
        for (key, weight) in &entries {
            claimed += weight;
            let actual = sorted.partition_point(|own| *own <= key) as i64;
            assert!(
                100 * (claimed - actual).abs() <= present,
                "seed {seed}: {key:?} ends at row {actual}, not {claimed}"
            );
        }
        assert!(claimed == keys.len() as i64 && entries.len() <= 10_000, "seed {seed}");
    }
    assert_eq!(kinds.iter().unique().count(), 3, "maps, and sketches of few keys and of many");
    Ok(())
}
