//! What MERGE does with its source.

use datafusion::common::Result;

use super::inputs::{read_once_table, rows};
use super::small_pool::{MIB, SmallPool};
use crate::support::Lake;

const MODES: [&str; 3] = ["copy-on-write", "merge-on-read", "auto"];
const UPSERT: &str = "MERGE INTO t USING s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET k = s.k
    WHEN NOT MATCHED THEN INSERT (id, k) VALUES (s.id, s.k)";

/// A table `t` with the ids from 0 to 499, in five files of a hundred.
async fn five_files(mode: &str) -> Lake {
    let lake = Lake::new();
    lake.run(&format!("SET serac.row_level_mode = '{mode}'")).await;
    lake.run("CREATE TABLE t (id BIGINT, k BIGINT)").await;
    for start in (0..500).step_by(100) {
        lake.run(&format!("INSERT INTO t SELECT value, 0 FROM range({start}, {})", start + 100)).await;
    }
    lake
}

#[tokio::test]
async fn the_source_is_read_once() -> Result<()> {
    let statements = [
        (UPSERT.to_owned(), "3", "501 3"),
        (format!("{UPSERT} WHEN NOT MATCHED BY SOURCE AND t.id < 10 THEN DELETE"), "12", "492 3"),
        ("UPDATE t SET k = s.k FROM s WHERE t.id = s.id".into(), "2", "500 2"),
        ("DELETE FROM t USING s WHERE t.id = s.id".into(), "2", "498 0"),
    ];
    for mode in MODES {
        for (sql, count, totals) in &statements {
            let lake = five_files(mode).await;
            let source = read_once_table(vec![rows([1, 900], |_| Some(1)), rows([250], |_| Some(1))])?;
            lake.context.register_table("s", source)?;
            assert_eq!(lake.run(sql).await, *count, "{mode}: {sql}");
            assert_eq!(lake.run("SELECT count(*), sum(k) FROM t").await, *totals, "{mode}: {sql}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn files_that_hold_no_key_of_the_source_are_not_opened() -> Result<()> {
    for mode in MODES {
        for source in ["VIEW", "TABLE"] {
            let lake = five_files(mode).await;
            // The keys lie on both sides of files that hold none of them.
            lake.run(&format!("CREATE {source} s AS SELECT * FROM (VALUES (150, 1), (450, 1), (900, 1)) AS v(id, k)"))
                .await;
            let unwanted = lake.rows("SELECT _file FROM t WHERE id IN (0, 200, 300)").await?.concat();
            let paths = unwanted.iter().map(|file| file.trim_start_matches("file:"));

            paths.clone().try_for_each(|path| std::fs::rename(path, format!("{path}.hidden")))?;
            assert_eq!(lake.run(UPSERT).await, "3");
            paths.clone().try_for_each(|path| std::fs::rename(format!("{path}.hidden"), path))?;
            assert_eq!(lake.run("SELECT count(*), sum(id * k) FROM t").await, "501 1500", "{mode}, {source}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_source_of_unknown_size_prunes_too() -> Result<()> {
    let lake = five_files("auto").await;
    lake.context.register_table("s", read_once_table(vec![rows([150, 160], |_| Some(1))])?)?;
    // DataFusion builds its hash table on a target that it knows to be small.
    lake.run("SET datafusion.optimizer.hash_join_single_partition_threshold = 0").await;
    lake.run("SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0").await;
    let report = lake.run(&format!("EXPLAIN ANALYZE {UPSERT}")).await;
    assert!(report.contains("files_pruned_dynamically=4"), "{report}");
    Ok(())
}

#[tokio::test]
async fn a_small_source_needs_less_memory_than_the_targets_keys() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT value AS id, 0 AS k FROM range(400000)").await;
    let small = SmallPool::of(2 * MIB)?.lake();
    let location = lake.folder.path().join("public/t");
    small.run(&format!("CREATE EXTERNAL TABLE t STORED AS ICEBERG LOCATION '{}'", location.display())).await;
    small.run("CREATE VIEW s (id, k) AS VALUES (0, 1), (399999, 1), (400000, 1)").await;
    assert_eq!(small.run(UPSERT).await, "3");
    assert_eq!(lake.run("SELECT count(*), sum(k) FROM t").await, "400001 3");
    Ok(())
}
