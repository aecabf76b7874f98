//! A RESTORE that lands while a statement runs. The result is that of the RESTORE, and then the statement.

use datafusion::common::Result;

use super::bucket::{Bucket, COPY_ON_WRITE, FIRST_ROWS, MODES, POSITION_DELETES, version_path};
use super::writer::assert_conflict;

const TAG: &str = "ALTER TABLE t CREATE TAG whole";
const RESTORE: &str = "RESTORE t TO VERSION AS OF 'whole'";
const DELETE: &str = "DELETE FROM t WHERE id % 2 = 1";
const DYNAMIC: &str = "SET serac.overwrite_mode = 'dynamic'";
const SNAPSHOT_ISOLATION: &str = "'write.delete.isolation-level' = 'snapshot'";

/// Row 1 is deleted, and is in the tag.
async fn table(properties: &str) -> Bucket {
    Bucket::with_table(properties).await.after(&[TAG, "DELETE FROM t WHERE id = 1"]).await
}

async fn assert_result(table: &Bucket, sql: &str, rivals: &[&str], rows: &str) {
    let bucket = table.fork();
    let result = bucket.writer().overtaken(sql, &bucket.writer(), rivals).await;
    result.unwrap_or_else(|error| panic!("{sql} after {rivals:?}: {error}"));
    assert_eq!(bucket.rows().await, rows, "{sql} after {rivals:?}");
    bucket.assert_no_litter().await;
}

#[tokio::test]
async fn a_statement_does_not_miss_the_rows_that_came_back() {
    let merge = "MERGE INTO t USING (VALUES (1), (3)) AS s (id) ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'c', 9)";
    for mode in MODES {
        let table = table(mode).await;
        for (sql, rows) in [
            (DELETE, "2:0 4:0"),
            ("UPDATE t SET n = 1 WHERE id % 2 = 1", "1:1 2:0 3:1 4:0"),
            (merge, "1:1 2:0 3:1 4:0"),
            ("INSERT OVERWRITE t SELECT id, part, n + 1 FROM t", "1:1 2:1 3:1 4:1"),
        ] {
            assert_result(&table, sql, &[RESTORE], rows).await;
        }
    }
}

#[tokio::test]
async fn it_is_a_conflict_at_either_isolation_level() {
    for properties in [POSITION_DELETES, &format!("{POSITION_DELETES}, {SNAPSHOT_ISOLATION}")] {
        let bucket = table(properties).await;
        assert_conflict(bucket.writer().with_reruns(0).await.overtaken(DELETE, &bucket.writer(), &[RESTORE]).await);
        assert_eq!(bucket.rows().await, FIRST_ROWS);
        bucket.assert_no_litter().await;
    }
}

#[tokio::test]
async fn later_commits_do_not_hide_it() {
    let (table, append) = (table(POSITION_DELETES).await, "INSERT INTO t VALUES (6, 'c', 0)");
    let delete = "DELETE FROM t WHERE id IN (1, 3)";
    assert_result(&table, delete, &[RESTORE, append], "2:0 4:0 6:0").await;
    // The snapshot that was read stays, but nothing shows any more where the current one comes from.
    let table = table.after(&["ALTER TABLE t CREATE TAG read"]).await;
    let rivals = [RESTORE, append, append, "VACUUM t RETAIN 0 HOURS"];
    assert_result(&table, delete, &rivals, "2:0 4:0 6:0 6:0").await;
}

#[tokio::test]
async fn a_history_that_only_expired_is_no_restore() -> Result<()> {
    let bucket = table(POSITION_DELETES).await.after(&["ALTER TABLE t CREATE TAG read"]).await;
    let append = "INSERT INTO t VALUES (6, 'c', 0)";
    let (writer, rivals) = (bucket.writer().with_reruns(0).await, [append, append, "VACUUM t RETAIN 0 HOURS"]);
    writer.overtaken("DELETE FROM t WHERE id = 3", &bucket.writer(), &rivals).await?;
    assert_eq!(bucket.rows().await, "2:0 4:0 6:0 6:0");
    Ok(())
}

#[tokio::test]
async fn statements_that_read_no_rows_or_change_none_follow_it() {
    for mode in MODES {
        let table = table(mode).await;
        for (sql, rows) in [
            ("OPTIMIZE t FULL", FIRST_ROWS),
            ("INSERT INTO t VALUES (5, 'a', 0)", "1:0 2:0 3:0 4:0 5:0"),
            ("INSERT OVERWRITE t VALUES (5, 'a', 0)", "5:0"),
            ("TRUNCATE t", ""),
        ] {
            assert_result(&table, sql, &[RESTORE], rows).await;
        }
    }
}

#[tokio::test]
async fn a_dynamic_overwrite_replaces_the_partitions_that_the_table_has_at_its_commit() -> Result<()> {
    let flatten = "CREATE OR REPLACE TABLE t (id BIGINT, part STRING, n BIGINT) AS VALUES (7, 'a', 0)";
    let table = Bucket::with_table(COPY_ON_WRITE).await.after(&[TAG, flatten]).await;
    let partition = ["ALTER TABLE t ADD PARTITION FIELD part", "OPTIMIZE t FULL"];
    for (rivals, rows) in [(&partition[..], "9:0"), (&[RESTORE], "3:0 4:0 9:0")] {
        let bucket = table.fork();
        let writer = bucket.writer();
        writer.run(DYNAMIC).await;
        writer.overtaken("INSERT OVERWRITE t VALUES (9, 'a', 0)", &bucket.writer(), rivals).await?;
        assert_eq!(bucket.rows().await, rows, "after {rivals:?}");
    }
    Ok(())
}

/// As with a snapshot of another engine.
#[tokio::test]
async fn partitioning_comes_back_without_any_mark_of_ours() {
    let replace = "CREATE OR REPLACE TABLE t AS SELECT 'oops' AS x";
    let bucket = Bucket::with_table(COPY_ON_WRITE).await.after(&[TAG, replace]).await;
    let mut metadata = bucket.metadata(3).await;
    for snapshot in metadata["snapshots"].as_array_mut().expect("snapshots") {
        snapshot["summary"].as_object_mut().expect("a summary").retain(|key, _| !key.starts_with("serac."));
    }
    bucket.write(&version_path(3), metadata.to_string()).await;
    let bucket = bucket.after(&[RESTORE, DYNAMIC, "INSERT OVERWRITE t VALUES (9, 'a', 0)"]).await;
    assert_eq!(bucket.rows().await, "3:0 4:0 9:0");
}
