//! Metadata that is lost, in whole or in part, brings no deleted row back and hides no table.

use datafusion::common::Result;
use serde_json::Value;

use super::bucket::{Bucket, COPY_ON_WRITE, METADATA, POSITION_DELETES, version_path};
use super::held::nth;
use super::store::{Request, Verb};
use super::writer::{assert_error, settle};
use crate::avro::{Container, find, string};

const DELETE: &str = "DELETE FROM t WHERE id = 1";
const PURGE: &str = "DROP TABLE t PURGE";
const CREATE_AGAIN: &str = "CREATE TABLE t AS SELECT 8 AS id, 0 AS n";
const HINT: &str = "version-hint";

/// At version 3, less the `lost` ones.
async fn without(lost: &[usize]) -> Bucket {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await.after(&[DELETE, "DELETE FROM t WHERE id = 3"]).await;
    for version in lost {
        bucket.delete(&version_path(*version)).await;
    }
    bucket
}

/// VACUUM would take the lost versions' files for orphans.
#[tokio::test]
async fn nothing_is_read_from_or_built_on_an_older_version() {
    for lost in [&[3][..], &[2, 3], &[1, 2, 3]] {
        let bucket = without(lost).await;
        let (writer, before) = (bucket.writer(), bucket.contents().await);
        writer.run("SET serac.file_tables = true").await;
        for sql in [
            "SELECT count(*) FROM t",
            "SELECT * FROM 'pretend://lake/public/t'",
            "CREATE EXTERNAL TABLE e STORED AS ICEBERG LOCATION 'pretend://lake/public/t'",
            "INSERT INTO t VALUES (5, 'a', 0)",
            "ALTER TABLE t ADD COLUMN extra INT",
            "CREATE TABLE IF NOT EXISTS t (id INT)",
            "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 MINUTES",
        ] {
            assert_error(writer.attempt(sql).await, HINT);
        }
        settle().await;
        assert_eq!(bucket.contents().await, before, "without {lost:?}");
    }
}

#[tokio::test]
async fn a_session_that_saw_the_lost_version_is_told_too() {
    let bucket = without(&[]).await;
    let writer = bucket.writer();
    assert_eq!(writer.rows("t").await, "2:0 4:0");
    bucket.delete(&version_path(3)).await;
    assert_error(writer.attempt("SELECT * FROM t").await, HINT);
}

#[tokio::test]
async fn older_versions_are_not_needed() {
    assert_eq!(without(&[1, 2]).await.rows().await, "2:0 4:0");
}

#[tokio::test]
async fn the_owner_can_go_on_from_an_older_version() {
    let bucket = without(&[3]).await;
    let (writer, pinned) = (bucket.writer(), format!("{}/{}", bucket.url, version_path(2)));
    writer.run(&format!("CREATE EXTERNAL TABLE e STORED AS ICEBERG LOCATION '{pinned}'")).await;
    assert_eq!(writer.rows("e").await, "2:0 3:0 4:0");
    bucket.delete(&format!("{METADATA}/version-hint.text")).await;
    assert_eq!(bucket.rows().await, "2:0 3:0 4:0");
}

#[tokio::test]
async fn the_owner_can_purge_what_is_left() {
    for lost in [&[3][..], &[1, 2, 3]] {
        assert_eq!(without(lost).await.after(&[PURGE]).await.paths().await, [].into(), "without {lost:?}");
    }
}

#[tokio::test]
async fn a_commit_between_two_requests_of_a_reader_is_no_loss() -> Result<()> {
    let (table, query) = (Bucket::with_table(COPY_ON_WRITE).await, "SELECT id FROM t WHERE id = 4");
    let rehearsal = table.writer();
    rehearsal.run(query).await;
    for index in 0..rehearsal.store.requests().len() {
        let bucket = table.fork();
        let held = bucket.writer().hold(query, nth(index, |_| true)).await;
        bucket.writer().run(DELETE).await;
        assert_eq!(held.finish().await?, "4");
    }
    Ok(())
}

#[tokio::test]
async fn a_late_hint_does_not_block_a_new_table_of_the_same_name() -> Result<()> {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let puts_hint = |request: &Request| request.verb == Verb::Put && request.path.ends_with("version-hint.text");
    let held = bucket.writer().hold(DELETE, puts_hint).await;
    let bucket = bucket.after(&[PURGE, CREATE_AGAIN]).await;
    held.finish().await?;
    assert_eq!(bucket.rows().await, "8:0");
    Ok(())
}

#[tokio::test]
async fn the_current_snapshot_must_be_that_of_main() {
    let table = without(&[]).await;
    let first = table.metadata(1).await["current-snapshot-id"].clone();
    for current in [Value::Null, (-1).into(), first] {
        let (bucket, mut metadata) = (table.fork(), table.metadata(3).await);
        metadata["current-snapshot-id"] = current;
        bucket.write(&version_path(3), metadata.to_string()).await;
        assert_error(bucket.writer().attempt("SELECT * FROM t").await, &version_path(3));
    }
}

/// Java writes a long list in several blocks, and a cut between two of them still parses.
#[tokio::test]
async fn a_manifest_list_that_lost_one_kind_of_manifest_is_named() {
    let table = Bucket::with_table(POSITION_DELETES).await.after(&[DELETE]).await;
    let location = table.metadata(2).await["snapshots"][1]["manifest-list"].clone();
    let path = location.as_str().and_then(|own| own.strip_prefix("pretend://lake/")).expect("a manifest list");
    let list = Container::parse(&table.read(path).await);
    let manifests = table.writer().run(r#"SELECT path FROM "t$manifests""#).await;
    let starts = manifests.split(", ").filter_map(|manifest| find(&list.records, &string(manifest)));
    let (first, second) = list.records.split_at(starts.max().expect("two manifests"));
    for kept in [first, second] {
        let bucket = table.fork();
        bucket.write(path, Container { header: list.header.clone(), count: 1, records: kept.into() }.encode()).await;
        assert_error(bucket.writer().attempt("SELECT * FROM t").await, path);
    }
}
