//! Serac is a guest in the host's session. `deregistration.rs`, `plain_sql.rs` and `registration.rs` have more of the
//! rules, and `tests/interop/test_guest.py` compares the plans of TPC-H.

use std::sync::Arc;

use datafusion_serac::datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::logical_expr::LogicalPlan;
use datafusion_serac::datafusion::prelude::*;
use datafusion_serac::{SeracContext, register};
use tempfile::TempDir;

use crate::support::{Lake, as_text, session};

fn batch() -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as _)])?)
}

/// Each has a form that Serac would plan in its own way.
const QUERIES: [&str; 8] = [
    "SELECT a + b, sum(a * 1.5), -a FROM p WHERE b <> 0 AND 10 / b > 1 GROUP BY a, b LIMIT 3",
    "SELECT * FROM p WHERE a NOT IN (SELECT b FROM m) OR f = -0.0",
    "SELECT a, (SELECT count(*) FROM m WHERE m.b = p.b) FROM p",
    "SELECT * FROM p FULL JOIN m USING (a) WHERE p.b IS DISTINCT FROM m.b",
    "SELECT a FROM p EXCEPT ALL SELECT b FROM m",
    "SELECT sum(a) OVER (ORDER BY b ROWS 1 PRECEDING), coalesce(f, a), CAST(f AS DECIMAL(9, 2)) FROM p",
    "SELECT count(*), min(f) FROM p",
    "DELETE FROM m WHERE a = 1",
];

#[tokio::test]
async fn a_query_without_a_serac_table_or_function_keeps_its_plan() -> Result<()> {
    let (folder, bare, hosted) = (TempDir::new()?, SessionContext::new(), SessionContext::new());
    let (file, rows) =
        (folder.path().join("p.parquet"), "SELECT value AS a, value % 3 AS b, value / 2.0 AS f FROM range(9)");
    bare.sql(&format!("COPY ({rows}) TO '{}'", file.display())).await?.collect().await?;
    register(&hosted);
    hosted.register_warehouse("lake", &folder.path().to_string_lossy())?;
    for context in [&bare, &hosted] {
        context.register_parquet("p", file.to_string_lossy(), Default::default()).await?;
        context.sql(&format!("CREATE TABLE m AS {rows}")).await?;
    }
    for query in QUERIES {
        let explain = format!("EXPLAIN FORMAT indent {query}");
        assert_eq!(as_text(hosted.sql(&explain).await?).await?, as_text(bare.sql(&explain).await?).await?);
    }
    Ok(())
}

#[tokio::test]
async fn a_batch_that_is_registered_in_a_serac_schema_is_stored() -> Result<()> {
    let lake = Lake::new();
    lake.context.register_batch("stored", batch()?)?;
    let other = session(lake.folder.path(), SessionConfig::new(), Default::default());
    assert_eq!(other.table("stored").await?.count().await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_batch_can_be_a_source_without_being_stored() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t (id BIGINT)").await;
    lake.context.serac_table("t").await?.append(lake.context.read_batch(batch()?)?).await?;
    lake.context.register_table("fresh", lake.context.read_batch(batch()?)?.into_view())?;
    assert_eq!(lake.run("INSERT INTO t SELECT * FROM fresh").await, "2");
    assert_eq!(std::fs::read_dir(lake.folder.path().join("public"))?.count(), 1);
    Ok(())
}

#[tokio::test]
async fn each_operation_has_a_node_of_its_own_name() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT 1 AS id").await;
    for (name, sql) in [
        ("Append", "INSERT INTO t VALUES (2)"),
        ("Overwrite", "INSERT OVERWRITE t VALUES (2)"),
        ("Truncate", "TRUNCATE t"),
        ("Delete", "DELETE FROM t WHERE id = 1"),
        ("Update", "UPDATE t SET id = 2"),
        ("Merge", "MERGE INTO t USING range(2) AS s ON id = value WHEN MATCHED THEN DELETE"),
        ("Optimize", "OPTIMIZE t"),
        ("Vacuum", "VACUUM t"),
    ] {
        let frame = lake.context.serac_sql(sql).await?;
        assert!(matches!(frame.logical_plan(), LogicalPlan::Extension(own) if own.node.name() == name), "{sql}");
        let plans = lake.rows(&format!("EXPLAIN FORMAT indent {sql}")).await?;
        assert!(plans[0][1].starts_with(&format!("{name}: table=t")), "{plans:?}");
        assert!(plans[1][1].contains(&format!("{name}Exec: table=t")), "{plans:?}");
    }
    Ok(())
}
