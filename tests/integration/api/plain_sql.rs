//! What DataFusion's own `sql` and `DataFrame` methods can do with an Iceberg table.

use datafusion::common::Result;
use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::logical_expr::dml::InsertOp;

use super::inputs::{assert_mentions, integers};
use crate::support::Lake;

const ROWS: &str = "SELECT * FROM t ORDER BY id";

async fn count(lake: &Lake, sql: &str) -> Result<i64> {
    Ok(integers(&lake.context.sql(sql).await?.collect().await?, "count")[0])
}

#[tokio::test]
async fn every_statement_that_datafusion_plans_runs_in_both_modes() -> Result<()> {
    let merge = "MERGE INTO t USING s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET v = s.v
        WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.id, s.v)
        WHEN NOT MATCHED BY SOURCE AND t.id = 1 THEN DELETE";
    let steps = [
        ("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL), (4, 'd')", 4, "1 a, 2 b, 3 NULL, 4 d"),
        ("DELETE FROM t WHERE 1 = 0", 0, "1 a, 2 b, 3 NULL, 4 d"),
        ("DELETE FROM t WHERE v > 'c'", 1, "1 a, 2 b, 3 NULL"),
        ("UPDATE t SET v = upper(v) WHERE id IN (SELECT id FROM s)", 1, "1 a, 2 B, 3 NULL"),
        (merge, 3, "2 two, 3 NULL, 5 five"),
        ("DELETE FROM t WHERE EXISTS (SELECT 1 FROM s WHERE s.id = t.id)", 2, "3 NULL"),
        ("INSERT OVERWRITE t SELECT * FROM s", 2, "2 two, 5 five"),
        ("TRUNCATE TABLE t", 2, ""),
    ];
    for mode in ["copy-on-write", "merge-on-read"] {
        let lake = Lake::new();
        lake.context.sql(&format!("SET serac.row_level_mode = '{mode}'")).await?;
        lake.context.sql("CREATE TABLE t (id BIGINT NOT NULL, v TEXT)").await?;
        lake.context.sql("CREATE VIEW s (id, v) AS VALUES (2, 'two'), (5, 'five')").await?;
        for (sql, changed, rows) in steps {
            assert_eq!(count(&lake, sql).await?, changed, "{mode}: {sql}");
            assert_eq!(lake.run(ROWS).await, rows, "{mode}: {sql}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn create_table_makes_an_iceberg_table_or_nothing() -> Result<()> {
    let lake = Lake::new();
    lake.context.sql("CREATE TABLE t AS SELECT value AS id FROM range(3)").await?;
    let location = lake.folder.path().join("public/t");
    let other = Lake::new();
    other.context.sql(&format!("CREATE EXTERNAL TABLE t STORED AS ICEBERG LOCATION '{}'", location.display())).await?;
    assert_eq!(other.run(ROWS).await, "0, 1, 2");

    assert_mentions(lake.context.sql("CREATE TABLE u (id INT PRIMARY KEY)").await, "constraint");
    assert_mentions(lake.context.sql("CREATE TABLE u AS SELECT INTERVAL '1' DAY AS span").await, "span");
    assert!(!lake.context.table_exist("u")?);
    Ok(())
}

#[tokio::test]
async fn a_table_with_rows_is_not_dropped_or_replaced() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT 1 AS id").await;
    for (sql, words) in [
        // DataFusion puts these words in the place of any error.
        ("DROP TABLE t", "doesn't exist"),
        ("CREATE OR REPLACE TABLE t AS SELECT 2 AS id", "serac_sql"),
        ("CREATE OR REPLACE VIEW t AS SELECT 2", "serac_sql"),
    ] {
        assert_mentions(lake.context.sql(sql).await, words);
        assert_eq!(lake.run(ROWS).await, "1");
    }
    Ok(())
}

#[tokio::test]
async fn forms_that_datafusion_cannot_plan_fail_there_and_run_with_serac_sql() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT * FROM (VALUES (1, 'a'), (2, 'b')) AS v(id, v)").await;
    lake.run("CREATE VIEW s (id, v) AS VALUES (2, 'two')").await;
    for (sql, rows) in [
        ("MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *", "1 a, 2 two"),
        ("UPDATE t SET v = t.v || s.v FROM s WHERE t.id = s.id", "1 a, 2 twotwo"),
        ("DELETE FROM t AS old WHERE old.id = 1", "2 twotwo"),
        ("DELETE FROM t USING s WHERE t.id = s.id", ""),
    ] {
        assert!(count(&lake, sql).await.is_err(), "{sql}");
        assert_eq!(lake.run(sql).await, "1");
        assert_eq!(lake.run(ROWS).await, rows);
    }
    Ok(())
}

#[tokio::test]
async fn a_dataframe_writes_by_column_name() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t (id BIGINT, n BIGINT) CLUSTER BY (id, n)").await;
    let rows = lake.context.sql("SELECT value * 10 AS n, value AS id FROM range(1, 3)").await?;
    for (operation, expected) in [
        (InsertOp::Append, "1 10, 2 20"),
        (InsertOp::Append, "1 10, 1 10, 2 20, 2 20"),
        (InsertOp::Overwrite, "1 10, 2 20"),
    ] {
        let written = rows.clone().write_table("t", DataFrameWriteOptions::new().with_insert_operation(operation));
        assert_eq!(integers(&written.await?, "count"), [2]);
        assert_eq!(lake.run(ROWS).await, expected);
    }
    Ok(())
}

#[tokio::test]
async fn memory_tables_keep_their_own_dml_but_not_its_unsafe_forms() -> Result<()> {
    let lake = Lake::new();
    for sql in ["CREATE DATABASE m", "CREATE SCHEMA m.s", "CREATE TABLE m.s.t AS SELECT value AS id FROM range(4)"] {
        lake.context.sql(sql).await?;
    }
    assert_eq!(count(&lake, "DELETE FROM m.s.t WHERE id = 3").await?, 1);
    for sql in [
        "DELETE FROM m.s.t WHERE 1 = 0",
        "DELETE FROM m.s.t LIMIT 1",
        "UPDATE m.s.t SET id = 9 WHERE id IN (SELECT value FROM range(1))",
    ] {
        assert_mentions(count(&lake, sql).await, "all its rows");
    }
    assert_eq!(lake.run("SELECT * FROM m.s.t ORDER BY id").await, "0, 1, 2");
    Ok(())
}

#[tokio::test]
async fn an_instant_that_lost_its_zone_is_not_stored_as_a_local_time() -> Result<()> {
    let lake = Lake::new();
    let create = |value: &str| format!("CREATE TABLE t AS SELECT {value} AS loaded_at");
    let instant = "CAST('2024-01-01T00:00:00+09:00' AS TIMESTAMPTZ)";
    for value in [instant, "current_timestamp", "date_trunc('day', now())"] {
        assert_mentions(lake.context.sql(&create(value)).await, "serac_sql");
    }
    lake.run("SET datafusion.execution.time_zone = '+00:00'").await;
    lake.context.sql(&create(instant)).await?;
    assert_eq!(lake.run("SELECT loaded_at FROM t").await, "2023-12-31T15:00:00Z");
    Ok(())
}
