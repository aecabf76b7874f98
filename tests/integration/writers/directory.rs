//! The commit protocol of the directory catalog.

use datafusion::common::Result;

use super::bucket::{Bucket, COPY_ON_WRITE, FIRST_ROWS, METADATA, version_path};
use super::damage::gzip;
use super::store::{Fate, Request, Verb};
use super::writer::{assert_error, settle};

const APPEND: &str = "INSERT INTO t VALUES (5, 'c', 0)";
const INCREMENT: &str = "UPDATE t SET n = n + 1 WHERE id = 1";
/// Only the two newest versions stay.
const CLEANING: &str =
    "'write.metadata.delete-after-commit.enabled' = 'true', 'write.metadata.previous-versions-max' = '1'";

#[tokio::test]
async fn a_store_without_put_if_absent_is_only_read() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await.after(&[APPEND]).await;
    let before = bucket.contents().await;
    for fate in [|| Fate::Unsupported, || Fate::ConditionIgnored] {
        let writer = bucket.writer();
        writer.store.follow(move |request| if request.verb == Verb::PutIfAbsent { fate() } else { Fate::Served });
        for sql in [
            "CREATE TABLE u (id INT)",
            "CREATE TABLE u AS SELECT 1 AS id",
            APPEND,
            INCREMENT,
            "TRUNCATE t",
            "ALTER TABLE t ADD COLUMN extra INT",
            "OPTIMIZE t FULL",
            "VACUUM t RETAIN 0 HOURS",
        ] {
            assert_error(writer.attempt(sql).await, "has no put-if-absent");
            settle().await;
            assert_eq!(bucket.contents().await, before, "{sql}");
        }
        assert_eq!(writer.rows("t").await, "1:0 2:0 3:0 4:0 5:0");
    }
}

/// Commits `sql` as version 2, as an engine does that compresses its metadata.
async fn commit_gzipped(table: &Bucket, bucket: &Bucket, sql: &str) {
    let known = table.paths().await;
    for (path, bytes) in table.fork().after(&[sql]).await.contents().await {
        if path == version_path(2) {
            bucket.write(&format!("{METADATA}/v2.gz.metadata.json"), gzip(&bytes)).await;
        } else if !known.contains(&path) {
            bucket.write(&path, bytes).await;
        }
    }
}

#[tokio::test]
async fn a_version_gives_way_to_its_twin_of_the_other_name() -> Result<()> {
    let table = Bucket::with_table(COPY_ON_WRITE).await;
    for is_ours_first in [false, true] {
        let bucket = table.fork();
        let held = match is_ours_first {
            true => bucket.writer().hold_reply(INCREMENT, Request::is_commit).await,
            false => bucket.writer().hold(INCREMENT, Request::is_commit).await,
        };
        commit_gzipped(&table, &bucket, APPEND).await;
        held.finish().await?;
        assert_eq!(bucket.rows().await, "1:1 2:0 3:0 4:0 5:0");
        assert!(!bucket.paths().await.contains(&version_path(2)));
    }
    Ok(())
}

#[tokio::test]
async fn two_newest_versions_are_an_error_that_names_both() {
    let table = Bucket::with_table(COPY_ON_WRITE).await;
    let bucket = table.fork().after(&[INCREMENT]).await;
    commit_gzipped(&table, &bucket, APPEND).await;
    for sql in ["SELECT * FROM t", APPEND, "VACUUM t RETAIN 0 HOURS"] {
        assert_error(bucket.writer().attempt(sql).await, "v2.gz.metadata.json and v2.metadata.json");
    }
}

#[tokio::test]
async fn writers_that_disagree_on_compression_race_for_one_name() -> Result<()> {
    let compress = "ALTER TABLE t SET TBLPROPERTIES ('write.metadata.compression-codec' = 'gzip')";
    for (ours, theirs) in [(compress, INCREMENT), (INCREMENT, compress)] {
        let bucket = Bucket::with_table(COPY_ON_WRITE).await;
        bucket.writer().overtaken(ours, &bucket.writer(), &[theirs]).await?;
        let bucket = bucket.after(&[APPEND]).await;
        assert_eq!(bucket.rows().await, "1:1 2:0 3:0 4:0 5:0");
        let paths = bucket.paths().await;
        assert_eq!(paths.iter().filter(|path| path.ends_with(".metadata.json")).count(), 4, "{paths:?}");
        assert!(paths.contains(&format!("{METADATA}/v4.gz.metadata.json")), "{paths:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_slow_writer_that_recreates_a_removed_version_commits_again() -> Result<()> {
    let bucket = Bucket::with_table(CLEANING).await;
    let held = bucket.writer().hold(APPEND, Request::is_commit).await;
    let bucket = bucket.after(&[INCREMENT; 3]).await;
    assert!(!bucket.paths().await.contains(&version_path(2)));
    assert_eq!(held.finish().await?, "1");
    assert_eq!(bucket.rows().await, "1:3 2:0 3:0 4:0 5:0");
    bucket.assert_no_litter().await;
    Ok(())
}

/// Here no snapshot is left to show who took the version.
#[tokio::test]
async fn such_a_writer_never_reports_a_change_that_is_not_there() {
    let table = Bucket::with_table(CLEANING).await;
    for (sql, probe) in
        [(APPEND, "SELECT id FROM t WHERE id = 5"), ("ALTER TABLE t ADD COLUMN c INT", "SELECT c FROM t")]
    {
        let (bucket, rivals) = (table.fork(), [INCREMENT, INCREMENT, INCREMENT, "VACUUM t RETAIN 0 HOURS"]);
        let result = bucket.writer().overtaken(sql, &bucket.writer(), &rivals).await;
        let is_there = bucket.writer().attempt(probe).await.is_ok_and(|rows| !rows.is_empty());
        assert_eq!(result.is_ok(), is_there, "{sql}: {result:?}");
        assert!(bucket.rows().await.starts_with("1:3 2:0 3:0 4:0"));
    }
}

#[tokio::test]
async fn a_commit_that_others_build_on_before_its_reply_counts_once() -> Result<()> {
    for properties in [COPY_ON_WRITE, CLEANING] {
        let bucket = Bucket::with_table(properties).await;
        let held = bucket.writer().hold_reply(INCREMENT, Request::is_commit).await;
        let bucket = bucket.after(&[INCREMENT; 3]).await;
        assert_eq!(held.finish().await?, "1");
        assert_eq!(bucket.rows().await, "1:4 2:0 3:0 4:0", "{properties}");
    }
    Ok(())
}

#[tokio::test]
async fn a_reader_whose_version_is_cleaned_up_takes_the_newest() -> Result<()> {
    let bucket = Bucket::with_table(CLEANING).await;
    let held = bucket.writer().hold("SELECT n FROM t WHERE id = 1", |request| request.path == version_path(1)).await;
    bucket.after(&[INCREMENT; 2]).await;
    assert_eq!(held.finish().await?, "2");
    Ok(())
}

#[tokio::test]
async fn a_hint_may_lag_or_be_unreadable() {
    let (table, hint) =
        (Bucket::with_table(COPY_ON_WRITE).await.after(&[INCREMENT]).await, format!("{METADATA}/version-hint.text"));
    for text in [Some("1"), Some(""), Some("two"), None] {
        let bucket = table.fork();
        match text {
            Some(text) => bucket.write(&hint, text).await,
            None => bucket.delete(&hint).await,
        }
        let bucket = bucket.after(&[INCREMENT]).await;
        assert_eq!(bucket.rows().await, "1:2 2:0 3:0 4:0", "{text:?}");
        assert_eq!(bucket.read(&hint).await, "3", "{text:?}");
    }
}

#[tokio::test]
async fn of_two_writers_that_create_a_table_one_wins() {
    let theirs = "CREATE TABLE t AS SELECT value AS id, 0 AS n FROM range(1, 5)";
    for ours in ["CREATE TABLE t (id INT, n INT)", "CREATE TABLE t AS SELECT 9 AS id, 9 AS n"] {
        let bucket = Bucket::new();
        let writer = bucket.writer();
        assert_error(writer.overtaken(ours, &bucket.writer(), &[theirs]).await, "another writer created");
        assert_eq!(bucket.rows().await, FIRST_ROWS);
        assert!(writer.store.count(Request::writes_data) <= 1, "{ours} ran again, and could only lose again");
        bucket.assert_no_litter().await;
    }
}

#[tokio::test]
async fn the_loser_succeeds_if_it_said_if_not_exists() -> Result<()> {
    let (bucket, theirs) = (Bucket::new(), "CREATE TABLE t AS SELECT 1 AS id, 0 AS n");
    bucket.writer().overtaken("CREATE TABLE IF NOT EXISTS t (other INT)", &bucket.writer(), &[theirs]).await?;
    assert_eq!(bucket.rows().await, "1:0");
    Ok(())
}
