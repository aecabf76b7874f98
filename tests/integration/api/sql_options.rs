//! `SQLOptions` hold for Serac's statements as for DataFusion's.

use datafusion::common::Result;
use datafusion::execution::context::SQLOptions;
use datafusion_serac::SeracContext;

use super::inputs::assert_mentions;
use super::small_pool::files_below;
use crate::support::Lake;

const STANDARD_DML: [&str; 7] = [
    "INSERT INTO t VALUES (3, 3)",
    "INSERT OVERWRITE t VALUES (3, 3)",
    "DELETE FROM t WHERE id = 1",
    "UPDATE t SET n = 0",
    "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE",
    "EXPLAIN ANALYZE DELETE FROM t",
    "TRUNCATE TABLE t",
];
const SERAC_DML: [&str; 7] = [
    "DELETE FROM t AS old USING s WHERE old.id = s.id",
    "UPDATE t SET n = s.n FROM s WHERE t.id = s.id",
    "MERGE INTO t USING s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *",
    "EXPLAIN ANALYZE UPDATE t SET n = s.n FROM s WHERE t.id = s.id",
    "OPTIMIZE t FULL",
    "EXPLAIN ANALYZE OPTIMIZE t FULL",
    "PREPARE wipe AS DELETE FROM t",
];
const DDL: [&str; 8] = [
    "CREATE TABLE u (id INT) CLUSTER BY (id)",
    "CREATE TABLE v AS SELECT * FROM t",
    "EXPLAIN ANALYZE CREATE TABLE w AS SELECT * FROM t",
    "CREATE OR REPLACE TABLE t (id INT)",
    "ALTER TABLE t ADD COLUMN extra INT",
    "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')",
    "CREATE SCHEMA other",
    "DROP TABLE t PURGE",
];

async fn lake() -> Lake {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT value AS id, value AS n FROM range(3)").await;
    lake.run("CREATE VIEW s AS SELECT 1 AS id, 10 AS n").await;
    lake
}

async fn run(lake: &Lake, sql: &str, options: SQLOptions) -> Result<()> {
    println!("{sql}");
    lake.context.serac_sql_with_options(sql, options).await?.collect().await.map(drop)
}

#[tokio::test]
async fn dml_can_be_forbidden() -> Result<()> {
    let (lake, options) = (lake().await, SQLOptions::new().with_allow_dml(false));
    let files = files_below(lake.folder.path());
    for sql in STANDARD_DML {
        assert_mentions(lake.context.sql_with_options(sql, options).await, "DML not supported");
    }
    for sql in [STANDARD_DML, SERAC_DML].concat() {
        assert_mentions(run(&lake, sql, options).await, "DML not supported");
    }
    assert_eq!(files_below(lake.folder.path()), files);
    run(&lake, "ALTER TABLE t CLUSTER BY (id)", options).await
}

#[tokio::test]
async fn ddl_can_be_forbidden() -> Result<()> {
    let (lake, options) = (lake().await, SQLOptions::new().with_allow_ddl(false));
    let files = files_below(lake.folder.path());
    let warehouse = lake.folder.path().display();
    let attach = format!("CREATE CATALOG c WITH ('type' = 'directory', 'warehouse' = '{warehouse}')");
    for sql in DDL.into_iter().chain([attach.as_str()]) {
        assert_mentions(run(&lake, sql, options).await, "DDL not supported");
    }
    assert_eq!(files_below(lake.folder.path()), files);
    for sql in SERAC_DML {
        run(&lake, sql, options).await?;
    }
    Ok(())
}

#[tokio::test]
async fn queries_need_no_permission() -> Result<()> {
    let options = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    let lake = lake().await;
    assert_mentions(run(&lake, "SET serac.row_level_mode = 'auto'", options).await, "Statement not supported");
    for sql in ["SELECT _pos, range_partition_id(n, 2) FROM t", "SELECT * FROM repartition_by_range('t', 2, 'id')"] {
        assert_eq!(lake.context.serac_sql_with_options(sql, options).await?.count().await?, 3);
    }
    Ok(())
}
