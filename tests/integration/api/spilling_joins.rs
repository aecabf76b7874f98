//! Joins that do not fit in the memory limit.

use std::sync::Arc;

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::SessionContext;
use itertools::Itertools;

use super::inputs::assert_mentions;
use super::small_pool::{MIB, SmallPool};
use crate::support::{Lake, as_text, scheduler, session};

/// The keys repeat, overlap in part, and are sometimes NULL.
const SIDES: [(&str, &str); 2] = [
    ("l", "SELECT value AS id, nullif(value / 2, 7) AS k, 'left ' || (value % 5) AS tag FROM range(40000)"),
    ("r", "SELECT value AS id, nullif(value / 3 + 9000, 9001) AS k, 'left ' || (value % 4) AS tag FROM range(45000)"),
];

/// A session with a small limit on the warehouse of `lake`.
fn limited(lake: &Lake, small: &SmallPool) -> Result<Lake> {
    let context = session(lake.folder.path(), SmallPool::config(), Arc::clone(&small.runtime));
    Ok(Lake { context, folder: tempfile::tempdir()? })
}

#[tokio::test]
async fn each_kind_of_join_gives_what_datafusion_gives_in_memory() -> Result<()> {
    let (small, reference) = (SmallPool::of(4 * MIB)?, SessionContext::new());
    let lake = Lake::new();
    for (name, rows) in SIDES {
        lake.run(&format!("CREATE TABLE {name} AS {rows}")).await;
        reference.sql(&format!("CREATE TABLE {name} AS {rows}")).await?;
    }
    let totals = "SELECT count(*), sum(l.id), sum(r.id * 3 + l.id % 11), count(l.k), count(r.k) FROM l";
    let joins = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
        .map(|kind| format!("{totals} {kind} r ON l.k = r.k AND l.tag = r.tag AND l.id % 3 <> r.id % 2"));
    let subqueries = ["EXISTS", "NOT EXISTS", "id = 1 OR EXISTS"].map(|test| {
        format!("SELECT count(*), sum(id) FROM l WHERE {test} (SELECT 1 FROM r WHERE r.k = l.k AND r.id <> l.id)")
    });
    let limited = limited(&lake, &small)?;
    // The first makes a broadcast join of each, and the second a partitioned one.
    for threshold in [1 << 30, 0] {
        for unit in ["", "_rows"] {
            limited
                .run(&format!("SET datafusion.optimizer.hash_join_single_partition_threshold{unit} = {threshold}"))
                .await;
        }
        for query in joins.iter().chain(&subqueries) {
            let expected = as_text(reference.sql(query).await?).await?.concat().iter().join(" ");
            assert_eq!(limited.run(query).await, expected, "{threshold}: {query}");
        }
        let report = limited.run(&format!("EXPLAIN ANALYZE {}", joins[3])).await;
        assert!(report.contains("rounds=") || scheduler().is_some(), "{report}");
    }
    small.assert_all_is_freed().await;
    Ok(())
}

#[tokio::test]
async fn a_merge_whose_sides_are_both_too_large_is_right_and_finds_a_repeated_match() -> Result<()> {
    for mode in ["copy-on-write", "merge-on-read"] {
        let (lake, small) = (Lake::new(), SmallPool::of(12 * MIB)?);
        lake.run("CREATE TABLE t AS SELECT value AS id, 0 AS n, 'row ' || value AS name FROM range(200000)").await;
        lake.run("CREATE TABLE s AS SELECT value AS id, 1 AS n, 'row ' || value AS name FROM range(50000, 260000)")
            .await;
        let limited = limited(&lake, &small)?;
        limited.run(&format!("SET serac.row_level_mode = '{mode}'")).await;
        let merge = |source: &str| {
            format!(
                "MERGE INTO t USING {source} AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
                WHEN NOT MATCHED BY SOURCE AND t.id < 1000 THEN DELETE"
            )
        };
        let twice = merge("(SELECT * FROM s UNION ALL SELECT 199999, 2, 'again')");
        assert_mentions(limited.rows(&twice).await, "more than one source row");
        assert_eq!(limited.run(&merge("s")).await, "211000");
        let totals = "SELECT count(*), sum(n), min(id), count(*) FILTER (WHERE name = 'row ' || id) FROM t";
        assert_eq!(lake.run(totals).await, "259000 210000 1000 259000");
        small.assert_all_is_freed().await;
    }
    Ok(())
}

#[tokio::test]
async fn the_range_of_a_large_source_still_skips_files() -> Result<()> {
    let (lake, small) = (Lake::new(), SmallPool::of(4 * MIB)?);
    lake.run("CREATE TABLE t PARTITIONED BY (truncate(50000, id)) AS SELECT value AS id FROM range(250000)").await;
    lake.run("CREATE TABLE s AS SELECT value AS id FROM range(99999, 150001)").await;
    let limited = limited(&lake, &small)?;
    let report = limited.run("EXPLAIN ANALYZE MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE").await;
    assert!(
        (report.contains("rounds=") && report.contains("files_pruned_dynamically=2")) || scheduler().is_some(),
        "{report}"
    );
    assert_eq!(
        lake.run("SELECT count(*), count(*) FILTER (WHERE id BETWEEN 99998 AND 150001) FROM t").await,
        "199998 2"
    );
    Ok(())
}
