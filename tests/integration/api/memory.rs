//! Statements on a clustered table under a memory limit.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};

use super::small_pool::{MIB, SmallPool, files_below};
use crate::support::{Lake, session};

const TOTALS: &str = "SELECT count(*), sum(id), sum(x), sum(length(note)) FROM t";

async fn unclustered(rows: usize) -> Lake {
    let lake = Lake::new();
    let columns = "value AS id, value * 7919 % 1000 AS x, repeat('-', 200) || value AS note";
    lake.run(&format!("CREATE TABLE t AS SELECT {columns} FROM range({rows})")).await;
    lake.run("ALTER TABLE t CLUSTER BY (id, x)").await;
    lake
}

/// Another session on the same warehouse.
fn limited(lake: &Lake, small: &SmallPool) -> Result<Lake> {
    let context = session(lake.folder.path(), SmallPool::config(), Arc::clone(&small.runtime));
    Ok(Lake { context, folder: tempfile::tempdir()? })
}

#[tokio::test]
async fn too_small_a_limit_is_a_clear_error_and_changes_nothing() -> Result<()> {
    let (lake, small) = (unclustered(5000).await, SmallPool::of(4096)?);
    let (files, totals) = (files_below(lake.folder.path()), lake.run(TOTALS).await);
    let limited = limited(&lake, &small)?;
    for sql in [
        "OPTIMIZE t FULL",
        "INSERT INTO t SELECT * FROM t",
        "INSERT OVERWRITE t SELECT * FROM t",
        "UPDATE t SET x = x + 1",
        "DELETE FROM t WHERE id % 10 > 0",
        "MERGE INTO t USING t AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET note = 'merged'",
        "CREATE TABLE u CLUSTER BY (id, x) AS SELECT * FROM t",
    ] {
        let error = limited.rows(sql).await.expect_err(sql);
        assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{sql}: {error}");
        assert!(error.to_string().contains("memory"), "{sql}: {error}");
        assert_eq!(lake.run(TOTALS).await, totals, "{sql}");
        small.assert_all_is_freed().await;
    }
    assert_eq!(files_below(lake.folder.path()), files);
    Ok(())
}

#[tokio::test]
async fn optimize_spills_a_table_that_is_larger_than_the_limit() -> Result<()> {
    let (lake, small) = (unclustered(80_000).await, SmallPool::of(8 * MIB)?);
    let totals = lake.run(TOTALS).await;
    let report = limited(&lake, &small)?.run("EXPLAIN ANALYZE OPTIMIZE t FULL").await;
    assert!(report.contains("bytes_spilled=") && !report.contains("bytes_spilled=0"), "{report}");
    assert_eq!(lake.run(TOTALS).await, totals);
    small.assert_all_is_freed().await;
    Ok(())
}
