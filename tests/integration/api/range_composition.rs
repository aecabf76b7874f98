//! The range functions and methods beside DataFusion's own: parameters, names, keys and plans as SQL.

use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::physical_plan::displayable;
use datafusion::prelude::{DataFrame, SessionContext, col, lit, random};
use datafusion::sql::unparser::plan_to_sql;
use datafusion_serac::functions::{hilbert_cluster_key, range_partition_id, range_partition_id_in};
use datafusion_serac::{SeracContext, SeracDataFrame};
use itertools::Itertools;

use super::inputs::{assert_each_id_once, assert_mentions, integers, read_once_table, rows, scattered};
use crate::support::{Lake, as_text};

const ROWS: &str = "SELECT value AS id, value * 37 % 100 AS k FROM range(100)";

async fn sizes(frame: DataFrame) -> Result<Vec<usize>> {
    let partitions = frame.collect_partitioned().await?;
    Ok(partitions.iter().map(|batches| batches.iter().map(|batch| batch.num_rows()).sum()).collect())
}

#[tokio::test]
async fn parameters_reach_through() -> Result<()> {
    let lake = Lake::new();
    lake.run(&format!("CREATE TABLE t AS {ROWS}")).await;
    let (few, forty) = (lake.context.sql("SELECT * FROM t WHERE id < $1").await?, || vec![ScalarValue::from(40_i64)]);
    let ranged = few.clone().repartition_by_range(4, vec![col("k").sort(true, true)])?;
    assert_eq!(sizes(ranged.with_param_values(forty())?).await?, [10; 4]);
    assert_eq!(sizes(few.cluster_by(2, vec![col("k")])?.with_param_values(forty())?).await?, [20; 2]);

    let bounds =
        ScalarValue::List(ScalarValue::new_list_nullable(&[9_i64.into(), 89_i64.into()], &forty()[0].data_type()));
    for (ranges, expected) in [(ScalarValue::from(2), "50, 50"), (bounds, "10, 80, 10")] {
        let sql = "SELECT count(*) FROM (SELECT range_partition_id(k, $1) AS r FROM t) GROUP BY r ORDER BY r";
        let counts = lake.context.serac_sql(sql).await?.with_param_values(vec![ranges])?;
        assert_eq!(as_text(counts).await?.concat().join(", "), expected);
    }
    let upper = lake.context.table("t").await?.filter(range_partition_id_in(col("k"), lit(1) + lit(3)).eq(lit(3)))?;
    assert_eq!(upper.count().await?, 25);
    Ok(())
}

#[tokio::test]
async fn columns_keep_their_tables() -> Result<()> {
    let lake = Lake::new();
    lake.run(&format!("CREATE TABLE t AS {ROWS}")).await;
    let pairs = lake.context.sql("SELECT a.id, b.id FROM t a JOIN t b ON a.id + b.id = 99").await?;
    let ranged = pairs.clone().repartition_by_range(2, vec![col("b.id").sort(true, true)])?.select([col("a.id")])?;
    let least =
        ranged.collect_partitioned().await?.iter().map(|own| integers(own, "id").into_iter().min()).collect_vec();
    assert_eq!(least, [Some(50), Some(0)]);
    let cells = pairs.cluster_by(4, vec![col("a.id"), col("b.id")])?.filter(col("b.id").lt(lit(10)))?;
    assert_eq!(cells.select([col("_partition")])?.distinct()?.count().await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_key_is_anything_that_a_sort_takes() -> Result<()> {
    let context = Lake::new().context;
    let keys = [
        hilbert_cluster_key(8, vec![col("id"), col("k")]),
        range_partition_id(col("k"), 4),
        random(),
        col("k") + lit(0.5),
    ];
    for key in keys {
        let input = || context.read_table(read_once_table(vec![rows(0..400, scattered)])?);
        let ranged = input()?.repartition_by_range(4, vec![key.clone().sort(true, true)])?;
        assert_eq!(sizes(ranged).await?, [100; 4], "{key}");
        assert_each_id_once(&input()?.cluster_by(4, vec![key, col("id")])?.collect_partitioned().await?, 400);
    }
    // A column that is not selected, and an aggregate.
    let rows = context.sql(ROWS).await?;
    let hidden = rows.clone().select_columns(&["id"])?.repartition_by_range(100, vec![col("k").sort(true, true)])?;
    assert_eq!(integers(&hidden.collect_partitioned().await?[37], "id"), [1]);
    let sums = rows.aggregate(vec![col("id") % lit(10)], vec![sum(col("id"))])?;
    let sums = sums.select([sum(col("id")).schema_name().to_string()].map(datafusion::prelude::ident))?;
    assert_eq!(sizes(sums.repartition_by_range(5, vec![sum(col("id")).sort(true, true)])?).await?, [2; 5]);
    Ok(())
}

#[tokio::test]
async fn a_frame_of_a_session_without_serac_is_arranged() -> Result<()> {
    let rows = SessionContext::new().sql(ROWS).await?;
    assert_eq!(sizes(rows.repartition_by_range(4, vec![col("k").sort(true, true)])?).await?, [25; 4]);
    Ok(())
}

#[tokio::test]
async fn many_ranges_share_partitions_unless_the_caller_gets_them() -> Result<()> {
    let lake = Lake::new();
    lake.run(&format!("CREATE TABLE t AS {ROWS}")).await;
    let table = lake.context.table("t").await?;
    let ranged = table.clone().repartition_by_range(5000, vec![col("k").sort(true, true)])?;
    let plans = [
        (lake.context.sql("SELECT * FROM repartition_by_range('t', 5000, 'k')").await?, 64),
        (table.cluster_by(5000, vec![col("k"), col("id")])?, 64),
        (ranged.clone().distinct()?, 64),
        (ranged, 5000),
    ];
    for (frame, partitions) in plans {
        let text = displayable(frame.clone().create_physical_plan().await?.as_ref()).indent(false).to_string();
        assert!(text.contains(&format!("partitions={partitions}\n")), "{text}");
        assert_each_id_once(&[frame.collect().await?], 100);
    }
    Ok(())
}

#[tokio::test]
async fn ids_need_an_end_of_the_input_and_bounds_do_not() -> Result<()> {
    let context = Lake::new().context;
    let table = datafusion::catalog::streaming::StreamingTable::try_new(
        super::inputs::schema(),
        super::inputs::read_once(vec![rows(0..10, Some)]),
    )?;
    context.register_table(
        "endless",
        context.read_table(std::sync::Arc::new(table.with_infinite_table(true)))?.into_view(),
    )?;
    let run = async |ranges| {
        context.sql(&format!("SELECT range_partition_id(k, {ranges}) AS r FROM endless LIMIT 3")).await?.collect().await
    };
    assert_mentions(run("4").await, "range_partition_id(expr, n) reads all of its input first");
    assert_eq!(integers(&run("[0, 1]").await?, "r"), [0, 1, 2]);
    Ok(())
}

#[tokio::test]
async fn an_optimized_plan_unparses_to_sql_with_the_same_rows() -> Result<()> {
    let (lake, memory) = (Lake::new(), SessionContext::new());
    datafusion_serac::register(&memory);
    let queries = [
        "SELECT id, range_partition_id(k, 4) FROM t",
        "SELECT id, range_partition_id(k, 4) AS r, range_partition_id(id, 3) AS s FROM t WHERE id > 20",
        "SELECT id FROM t WHERE range_partition_id(k, 4) = 1",
        "SELECT id FROM t WHERE id > 20 AND range_partition_id(k % 50, 4) = 1",
        "SELECT * FROM (SELECT id, range_partition_id(k, 4) AS r FROM t) AS x WHERE id < 30",
        "SELECT range_partition_id(k, 4) AS r, count(*), min(id) FROM t GROUP BY 1",
        "SELECT sum(range_partition_id(k, 7)) FROM t",
        "SELECT id FROM t ORDER BY range_partition_id(k, 4) DESC, id LIMIT 5",
        "SELECT id, hilbert_cluster_key(8, id, k) FROM t",
        "SELECT * FROM t ORDER BY hilbert_cluster_key(8, id, k), id LIMIT 7",
        "SELECT id * k - 1 AS a, range_partition_id(-k + id, 4) AS r FROM t WHERE id / 2.0 > 3",
        "SELECT k % 3 AS g, range_bounds(key_statistics('map', id), 4) AS b, min(id / 2.0) FROM t GROUP BY g",
        "SELECT id, range_partition_id(range_partition_id(k, 8), 3) AS r FROM t",
        "SELECT id, CASE WHEN k > 30 THEN range_partition_id(k, 2) END AS r FROM t",
        "SELECT id, range_partition_id(id, 4) AS r FROM (SELECT id FROM t ORDER BY k LIMIT 20) AS x",
        "SELECT a.id, range_partition_id(b.id, 4) AS r FROM t AS a JOIN t AS b ON a.id = b.k",
        "SELECT id, count(*) OVER (PARTITION BY range_partition_id(k, 3)) AS n FROM t",
        "SELECT id, range_partition_id(k, [10, 50]) FROM t",
        "SELECT id, range_partition_id(k, (SELECT range_bounds(key_statistics('map', k), 4) FROM t)) AS r FROM t",
        "SELECT id, _partition FROM repartition_by_range('t', 4, 'k')",
    ];
    let mut faults = vec![];
    for context in [&memory, &lake.context] {
        context.sql(&format!("CREATE TABLE t AS {ROWS}")).await?;
        for query in queries {
            let frame = context.sql(query).await?;
            let sql = plan_to_sql(&frame.clone().into_optimized_plan()?)?.to_string();
            let expected = as_text(frame).await?.into_iter().sorted().collect_vec();
            match async { as_text(context.sql(&sql).await?).await }.await {
                Ok(rows) if rows.iter().sorted().eq(&expected) => {}
                other => faults.push(format!(
                    "{query}\n  {sql}\n  {:?}",
                    other.map(|_| "other rows").map_err(|error| error.message().to_string())
                )),
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
