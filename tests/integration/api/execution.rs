//! A plan binds its snapshot and its commit each time that it runs, and not before.

use datafusion::common::{Result, ScalarValue};
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, col};
use datafusion_serac::{CommitConflict, SeracContext, SeracDataFrame};
use tokio::runtime::Builder;
use tokio::task::LocalSet;

use super::inputs::integers;
use super::small_pool::files_below;
use crate::support::{Lake, session};

const ROWS: &str = "SELECT * FROM t ORDER BY id, n";

async fn lake() -> Lake {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT value AS id, 0 AS n FROM range(1, 4)").await;
    lake
}

#[tokio::test]
async fn planning_and_explaining_write_nothing() -> Result<()> {
    let lake = lake().await;
    let files = files_below(lake.folder.path());
    for sql in [
        "INSERT INTO t VALUES (4, 0)",
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET n = 1",
        "MERGE INTO t USING (SELECT 1 AS id) AS s ON t.id = s.id WHEN MATCHED THEN DELETE",
        "TRUNCATE TABLE t",
        "OPTIMIZE t FULL",
    ] {
        lake.context.serac_sql(sql).await?.create_physical_plan().await?;
        lake.run(&format!("EXPLAIN {sql}")).await;
        assert_eq!(files_below(lake.folder.path()), files, "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn a_dataframe_collected_twice_writes_twice() -> Result<()> {
    let merge = "MERGE INTO t USING (SELECT 9 AS id) AS s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 0)";
    for (sql, rows) in [
        ("INSERT INTO t SELECT max(id) + 1, 0 FROM t", "1 0, 2 0, 3 0, 4 0, 5 0"),
        ("UPDATE t SET n = n + 1 WHERE id = 2", "1 0, 2 2, 3 0"),
        ("DELETE FROM t WHERE id = (SELECT min(id) FROM t)", "3 0"),
        (merge, "1 0, 2 0, 3 0, 9 1"),
    ] {
        for is_plain in [true, false] {
            let lake = lake().await;
            let statement = if is_plain { lake.context.sql(sql).await? } else { lake.context.serac_sql(sql).await? };
            assert_eq!(integers(&statement.clone().collect().await?, "count"), [1], "{sql}");
            assert_eq!(integers(&statement.collect().await?, "count"), [1], "{sql}");
            assert_eq!(lake.run(ROWS).await, rows, "{sql}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn prepared_statements_run_afresh() -> Result<()> {
    let lake = lake().await;
    for sql in [
        "PREPARE total AS SELECT count(*), sum(n) FROM t",
        "PREPARE put(BIGINT) AS INSERT INTO t VALUES ($1, 0)",
        "PREPARE bump(BIGINT, BIGINT) AS UPDATE t SET n = n + $2 WHERE id >= $1",
        "PREPARE remove(BIGINT) AS DELETE FROM t WHERE id IN (SELECT max(id) FROM t WHERE id < $1)",
        "PREPARE keep AS DELETE FROM t WHERE 1 = 0",
        "PREPARE upsert(BIGINT) AS MERGE INTO t USING (SELECT $1 AS id) AS s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET n = -1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 100)",
    ] {
        lake.run(sql).await;
    }
    for (call, result) in [
        ("total", "3 0"),
        ("put(4)", "1"),
        ("put(5)", "1"),
        ("bump(4, 10)", "2"),
        ("bump(5, 1)", "1"),
        ("total", "5 21"),
        ("remove(4)", "1"),
        ("remove(4)", "1"),
        ("keep", "0"),
        ("upsert(6)", "1"),
        ("upsert(6)", "1"),
    ] {
        assert_eq!(lake.run(&format!("EXECUTE {call}")).await, result, "{call}");
    }
    assert_eq!(lake.run(ROWS).await, "1 0, 4 10, 5 11, 6 -1");
    Ok(())
}

#[tokio::test]
async fn a_prepared_outer_filter_does_not_move_the_ranges() -> Result<()> {
    let lake = lake().await;
    let ranges = "SELECT id, range_partition_id(id, 3) AS r FROM t";
    lake.run(&format!("PREPARE ranges(BIGINT) AS SELECT r FROM ({ranges}) WHERE id > $1 ORDER BY id")).await;
    assert_eq!(lake.run("EXECUTE ranges(1)").await, "1, 2");
    Ok(())
}

#[tokio::test]
async fn parameters_can_be_bound_from_rust() -> Result<()> {
    let lake = lake().await;
    let update = lake.context.serac_sql("UPDATE t SET n = $1 WHERE id = $2").await?;
    update.with_param_values(vec![ScalarValue::from(7_i64), 2_i64.into()])?.collect().await?;
    let delete = lake.context.sql("DELETE FROM t WHERE id = $id").await?;
    delete.with_param_values(vec![("id", ScalarValue::from(3_i64))])?.collect().await?;
    assert_eq!(lake.run(ROWS).await, "1 0, 2 7");
    Ok(())
}

#[tokio::test]
async fn views_and_dataframes_see_what_another_session_wrote() -> Result<()> {
    let lake = lake().await;
    lake.run("CREATE VIEW v AS SELECT id FROM t WHERE id IN (SELECT id FROM t WHERE n = 0)").await;
    let table = lake.context.table("t").await?;
    let ranged = table.clone().repartition_by_range(2, vec![col("id").sort(true, true)])?;
    assert_eq!(lake.run("SELECT * FROM v ORDER BY id").await, "1, 2, 3");
    assert_eq!((table.clone().count().await?, ranged.clone().count().await?), (3, 3));

    let other = session(lake.folder.path(), SessionConfig::new(), Default::default());
    for sql in ["INSERT INTO t VALUES (4, 0), (5, 1)", "DELETE FROM t WHERE id = 1"] {
        other.sql(sql).await?.collect().await?;
    }
    assert_eq!(lake.run("SELECT * FROM v ORDER BY id").await, "2, 3, 4");
    assert_eq!((table.count().await?, ranged.count().await?), (4, 4));
    Ok(())
}

#[tokio::test]
async fn a_lost_race_is_recognisable() -> Result<()> {
    let lake = lake().await;
    lake.run("SET serac.conflict_reruns = 0").await;
    let slow = lake.context.sql("UPDATE t SET n = n + 1").await?.create_physical_plan().await?;
    lake.run("UPDATE t SET n = n + 10").await;
    let error = collect(slow, lake.context.task_ctx()).await.expect_err("a conflict");
    assert!(CommitConflict::find(&error).is_some(), "{error}");
    assert_eq!(lake.run(ROWS).await, "1 10, 2 10, 3 10");
    assert!(CommitConflict::find(&lake.rows("UPDATE t SET n = 1 / 0").await.expect_err("an error")).is_none());
    Ok(())
}

/// DataFusion's catalog hooks are synchronous, so their I/O could block the only thread.
#[test]
fn any_runtime_will_do() -> Result<()> {
    async fn work() -> Result<()> {
        let lake = Lake::new();
        lake.context.sql("CREATE SCHEMA s").await?;
        lake.context.sql("CREATE TABLE s.t AS SELECT value AS id, value % 7 AS n FROM range(100)").await?;
        lake.run("ALTER TABLE s.t CLUSTER BY (id, n)").await;
        lake.run("DELETE FROM s.t WHERE id >= 90").await;
        lake.run("OPTIMIZE s.t FULL").await;
        assert!(lake.run("SHOW TABLES").await.contains("datafusion s t BASE TABLE"));
        assert_eq!(lake.run("SELECT count(*) FROM repartition_by_range('s.t', 4, 'id')").await, "90");
        assert_eq!(lake.run("SELECT sum(num_values) FROM column_statistics('s.t')").await, "180");
        Ok(())
    }
    Builder::new_current_thread().enable_all().max_blocking_threads(1).build()?.block_on(work())?;
    LocalSet::new().block_on(&Builder::new_multi_thread().worker_threads(1).enable_all().build()?, work())
}
