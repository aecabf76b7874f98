//! Times the Hilbert kernel, range routing and key statistics against their baselines, and checks
//! that each gives its baseline's result: `cargo bench --bench kernels`.

#[path = "../src/layout/curve/definition.rs"]
mod definition;

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use datafusion_serac::curve::Hilbert;
use datafusion_serac::datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use datafusion_serac::datafusion::arrow::datatypes::Int64Type;
use datafusion_serac::datafusion::common::{Result, ScalarValue, SplitPoint};
use datafusion_serac::datafusion::datasource::MemTable;
use datafusion_serac::datafusion::physical_expr::expressions::col;
use datafusion_serac::datafusion::physical_expr::{PhysicalSortExpr, RangePartitioning};
use datafusion_serac::datafusion::physical_plan::repartition::RepartitionExec;
use datafusion_serac::datafusion::physical_plan::{ExecutionPlan, Partitioning, collect_partitioned};
use datafusion_serac::datafusion::prelude::SessionContext;
use datafusion_serac::{RangeRepartitionExec, register};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const POINTS: usize = 1 << 18;
const BATCH_ROWS: usize = 8192;
const BATCHES_PER_PARTITION: usize = 366;
const PARTITIONS: usize = 2;
const RANGES: usize = 32;
const RUNS: usize = 7;

#[tokio::main]
async fn main() -> Result<()> {
    println!("{:52} {:>9} {:>9} {:>6}", "nanoseconds a row", "Serac", "baseline", "ratio");
    hilbert().await?;
    for (is_text, distinct) in [(false, 2500), (false, 200_000), (true, 2500), (true, 200_000)] {
        let keys = format!("{distinct} {} keys", if is_text { "text" } else { "integer" });
        let context = table_of_keys(is_text, distinct)?;
        routing(&context, &keys).await?;
        statistics(&context, &keys).await?;
    }
    Ok(())
}

async fn hilbert() -> Result<()> {
    let mut random = StdRng::seed_from_u64(0);
    // 10 bits is what `hilbert_cluster_key` takes by default.
    for (dimensions, bits) in itertools::iproduct!(2..=9, [10, 32]) {
        let mut column = |_| (0..POINTS).map(|_| random.random::<u32>() >> (32 - bits)).collect_vec();
        let columns = (0..dimensions).map(&mut column).collect_vec();
        let (columns, curve) = (columns.iter().map(Vec::as_slice).collect_vec(), Hilbert::new(bits, dimensions)?);
        let (ours, _) = fastest(async || match curve.index_bits() {
            ..=64 => curve.index(&columns).map(|indexes| drop(black_box(indexes))),
            _ => curve.index_bytes(&columns).map(|indexes| drop(black_box(indexes))),
        })
        .await?;
        let name = format!("hilbert, {dimensions} x {bits} bits");
        if dimensions == 2 {
            // Its curve has another orientation, so the indexes are not compared.
            let index = |(x, y): (&u32, &u32)| fast_hilbert::xy2h(*x, *y, bits as u8);
            let (theirs, _) = fastest(async || Ok(columns[0].iter().zip(columns[1]).map(index).collect_vec())).await?;
            report(&format!("{name} / fast_hilbert"), POINTS, ours, theirs);
            continue;
        }
        let points = (0..POINTS).flat_map(|row| columns.iter().map(move |column| column[row])).collect_vec();
        let (theirs, expected) = fastest(async || {
            let mut bytes = vec![0; POINTS * curve.index_width()];
            let rows = points.chunks(dimensions).zip(bytes.chunks_mut(curve.index_width()));
            rows.for_each(|(point, index)| definition::index_bit_by_bit(bits, point, index));
            Ok(bytes)
        })
        .await?;
        assert!(curve.index_bytes(&columns)? == expected, "{name} differs from the definition");
        report(&format!("{name} / bit by bit"), POINTS, ours, theirs);
    }
    Ok(())
}

/// Both operators report the processor time in which they find the rows' ranges and gather them.
async fn routing(context: &SessionContext, keys: &str) -> Result<()> {
    let input = context.table("t").await?.create_physical_plan().await?;
    let key = PhysicalSortExpr::new_default(col("k", &input.schema())?);
    let run = async |plan: &dyn Fn() -> Result<Arc<dyn ExecutionPlan>>, metric| {
        let mut routing = f64::MAX;
        let (whole, ranges) = fastest(async || {
            let plan = plan()?;
            let ranges = collect_partitioned(Arc::clone(&plan), context.task_ctx()).await?;
            let nanos = plan.metrics().and_then(|metrics| metrics.sum_by_name(metric)).expect("the metric").as_usize();
            routing = routing.min(nanos as f64 / 1e9);
            Ok(ranges)
        })
        .await?;
        Result::<_>::Ok((routing, whole, ranges))
    };
    let plan = || Ok(Arc::new(RangeRepartitionExec::try_new(Arc::clone(&input), vec![key.clone()], RANGES)?) as _);
    let (ours, our_whole, our_ranges) = run(&plan, "routing_time").await?;

    let mut bounds = Vec::new();
    for range in &our_ranges[1..] {
        let least =
            context.read_batches(range.clone())?.sort_by(vec![datafusion_serac::datafusion::prelude::col("k")])?;
        bounds.push(SplitPoint::new(vec![ScalarValue::try_from_array(
            least.limit(0, Some(1))?.collect().await?[0].column(0),
            0,
        )?]));
    }
    let partitioning = Partitioning::Range(RangePartitioning::try_new([key.clone()].into(), bounds)?);
    let plan = || Ok(Arc::new(RepartitionExec::try_new(Arc::clone(&input), partitioning.clone())?) as _);
    let (theirs, their_whole, their_ranges) = run(&plan, "repartition_time").await?;

    // Only ours splits a key between two ranges.
    let rows = |range: &Vec<RecordBatch>| range.iter().map(RecordBatch::num_rows).sum::<usize>();
    assert!(our_ranges.iter().zip(&their_ranges).all(|(a, b)| rows(a).abs_diff(rows(b)) < rows(a) / 20));
    report(&format!("routing, {keys} / RepartitionExec"), table_rows(), ours, theirs);
    report("  wall time, with our search for bounds", table_rows(), our_whole, their_whole);
    Ok(())
}

async fn statistics(context: &SessionContext, keys: &str) -> Result<()> {
    let run = async |sql| fastest(async || context.sql(sql).await?.collect().await).await;
    let (ours, entries) = run("SELECT key_statistics('map', k) FROM t").await?;
    let (theirs, groups) = run("SELECT k, count(*) FROM t GROUP BY k").await?;
    let entries = entries[0].column(0).as_struct().column(2).as_list::<i32>().value(0);
    let counts = |column: &ArrayRef| column.as_primitive::<Int64Type>().values().to_vec();
    let expected = groups.iter().flat_map(|batch| counts(batch.column(1))).sorted();
    assert!(counts(entries.as_struct().column(1)).into_iter().sorted().eq(expected));
    report(&format!("key_statistics, {keys} / GROUP BY"), table_rows(), ours, theirs);
    Ok(())
}

fn table_rows() -> usize {
    PARTITIONS * BATCHES_PER_PARTITION * BATCH_ROWS
}

/// A session with the table `t`, whose column `k` holds random keys.
fn table_of_keys(is_text: bool, distinct: i64) -> Result<SessionContext> {
    let mut random = StdRng::seed_from_u64(1);
    let mut batch = || {
        let keys = (0..BATCH_ROWS).map(|_| random.random_range(0..distinct));
        let keys: ArrayRef = match is_text {
            true => Arc::new(StringViewArray::from_iter_values(keys.map(|key| format!("key {key}")))),
            false => Arc::new(Int64Array::from_iter_values(keys)),
        };
        RecordBatch::try_from_iter([("k", keys)])
    };
    let partitions: Vec<Vec<_>> =
        (0..PARTITIONS).map(|_| (0..BATCHES_PER_PARTITION).map(|_| batch()).try_collect()).try_collect()?;
    let context = SessionContext::new();
    register(&context);
    context.register_table("t", Arc::new(MemTable::try_new(partitions[0][0].schema(), partitions)?))?;
    Ok(context)
}

/// The seconds of the fastest run, and the result of the last.
async fn fastest<T>(mut work: impl AsyncFnMut() -> Result<T>) -> Result<(f64, T)> {
    let (mut best, mut runs) = (f64::MAX, 0);
    loop {
        let started = Instant::now();
        let result = black_box(work().await?);
        (best, runs) = (best.min(started.elapsed().as_secs_f64()), runs + 1);
        if runs == RUNS {
            return Ok((best, result));
        }
    }
}

fn report(name: &str, rows: usize, ours: f64, theirs: f64) {
    let nanos = |seconds: f64| seconds * 1e9 / rows as f64;
    println!("{name:52} {:9.2} {:9.2} {:6.2}", nanos(ours), nanos(theirs), ours / theirs);
}
