//! VACUUM beside other writers.

use datafusion::common::Result;

use super::bucket::{Bucket, COPY_ON_WRITE, DELETION_VECTORS, FIRST_ROWS};
use super::store::{Request, Verb};
use super::writer::assert_error;

const EXPIRE: &str = "VACUUM t RETAIN 0 HOURS";
const ERASE: &str = "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 MINUTES";

/// The table after an overwrite, and the id of the snapshot before.
async fn overwritten() -> (Bucket, String) {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await.after(&["INSERT OVERWRITE t VALUES (9, 'a', 0)"]).await;
    let first = bucket.metadata(1).await["current-snapshot-id"].to_string();
    (bucket, first)
}

#[tokio::test]
async fn retaining_nothing_spares_a_running_writer() -> Result<()> {
    let bucket = Bucket::with_table(DELETION_VECTORS).await.after(&["DELETE FROM t WHERE id = 4"]).await;
    let writer = bucket.writer().with_reruns(0).await;
    writer.overtaken("UPDATE t SET n = 1 WHERE id = 1", &bucket.writer(), &[EXPIRE]).await?;
    assert_eq!(bucket.rows().await, "1:1 2:0 3:0");
    Ok(())
}

#[tokio::test]
async fn files_that_are_committed_during_the_listing_are_no_orphans() -> Result<()> {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let append = bucket.writer().hold("INSERT INTO t VALUES (5, 'c', 0)", Request::is_commit).await;
    let vacuum =
        bucket.writer().hold_reply(ERASE, |request| request.verb == Verb::List && request.path == "public/t").await;
    append.finish().await?;
    vacuum.finish().await?;
    assert_eq!(bucket.rows().await, "1:0 2:0 3:0 4:0 5:0");
    Ok(())
}

#[tokio::test]
async fn a_snapshot_that_is_tagged_or_restored_first_stays() -> Result<()> {
    let (table, first) = overwritten().await;
    for (rival, version) in [
        (format!("ALTER TABLE t CREATE TAG kept AS OF VERSION {first}"), "t VERSION AS OF 'kept'"),
        (format!("RESTORE TABLE t TO VERSION AS OF {first}"), "t"),
    ] {
        let bucket = table.fork();
        bucket.writer().overtaken(ERASE, &bucket.writer(), &[&rival]).await?;
        assert_eq!(bucket.writer().rows(version).await, FIRST_ROWS);
    }
    Ok(())
}

#[tokio::test]
async fn a_snapshot_that_expires_first_is_not_tagged_or_restored() {
    let (table, first) = overwritten().await;
    for sql in [
        format!("ALTER TABLE t CREATE TAG kept AS OF VERSION {first}"),
        format!("RESTORE TABLE t TO VERSION AS OF {first}"),
    ] {
        let bucket = table.fork();
        assert_error(bucket.writer().overtaken(&sql, &bucket.writer(), &[EXPIRE]).await, "expired");
        assert_eq!(bucket.rows().await, "9:0");
    }
}

#[tokio::test]
async fn a_statement_whose_snapshot_expires_under_it_runs_again() -> Result<()> {
    let table = Bucket::with_table(COPY_ON_WRITE).await;
    let reads_manifests: fn(&Request) -> bool = |request| request.verb == Verb::Get && request.path.ends_with(".avro");
    for (moment, is_chosen) in [("rows", Request::reads_data as fn(&Request) -> bool), ("manifests", reads_manifests)] {
        let bucket = table.fork();
        let held = bucket.writer().hold("UPDATE t SET n = n + 1", is_chosen).await;
        let bucket = bucket.after(&["UPDATE t SET n = n + 10", EXPIRE]).await;
        assert_eq!(held.finish().await.map_err(|error| error.context(format!("while it read {moment}")))?, "4");
        assert_eq!(bucket.rows().await, "1:11 2:11 3:11 4:11");
    }
    Ok(())
}

#[tokio::test]
async fn a_query_whose_snapshot_expires_under_it_gives_no_part_of_its_rows() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let held = bucket.writer().hold("SELECT id FROM t", Request::reads_data).await;
    bucket.after(&["DELETE FROM t WHERE part = 'a'", EXPIRE]).await;
    assert_error(held.finish().await, "public/t/data/");
}

#[tokio::test]
async fn two_vacuums_at_once_both_succeed() -> Result<()> {
    let (table, _) = overwritten().await;
    let moments: [fn(&Request) -> bool; 3] = [
        Request::is_commit,
        |request| request.verb == Verb::Get && request.path.ends_with(".avro"),
        |request| request.verb == Verb::Delete && !request.path.ends_with(".probe"),
    ];
    for is_chosen in moments {
        let bucket = table.fork();
        let held = bucket.writer().hold(ERASE, is_chosen).await;
        let bucket = bucket.after(&["UPDATE t SET n = 1", ERASE]).await;
        held.finish().await?;
        assert_eq!(bucket.rows().await, "9:1");
        bucket.assert_no_litter().await;
    }
    Ok(())
}
