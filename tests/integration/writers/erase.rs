//! After ERASE no file has the value, also if it was killed on the way and run again.

use bytes::Bytes;
use datafusion_serac::datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion_serac::datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use itertools::Itertools;

use super::bucket::{Bucket, MODES};
use super::store::{Fate, Request};
use super::writer::{assert_conflict, settle};
use crate::avro::Container;

/// The row's name, which is its partition too, and an address that only its earlier version has. Both are bounds.
const SECRETS: [&str; 2] = ["zz-secret", "aa-earlier"];
const ERASE: &str = "ERASE FROM t WHERE name = 'zz-secret'";
const OTHER_ROWS: &str = "1:1 2:0 5:0";

/// The row has been updated and copied, and a failed write has left it in a file that no snapshot names.
async fn bucket_with_secret(mode: &str) -> Bucket {
    let create =
        format!("CREATE TABLE t (id BIGINT NOT NULL, name STRING, address STRING, n BIGINT) TBLPROPERTIES ({mode})");
    let statements = [
        &create,
        "INSERT INTO t VALUES (1, 'ada', 'north', 0), (2, 'bo', 'south', 0)",
        "INSERT INTO t VALUES (3, 'zz-secret', 'aa-earlier', 0), (4, 'di', 'east', 0), (5, 'ed', 'west', 0)",
        "ALTER TABLE t ADD PARTITION FIELD name",
        "UPDATE t SET address = 'moved', n = 1 WHERE id IN (1, 3)",
        "DELETE FROM t WHERE id = 4",
    ];
    let bucket = Bucket::new().after(&statements).await;
    let (crashing, mut has_crashed) = (bucket.writer(), false);
    crashing.store.follow(move |request| {
        has_crashed |= request.writes_manifest_list();
        if has_crashed { Fate::Refused } else { Fate::Served }
    });
    crashing.attempt("INSERT INTO t SELECT * FROM t").await.expect_err("a crash");
    settle().await;
    bucket
}

fn decoded(path: &str, bytes: &Bytes) -> Vec<u8> {
    if path.ends_with(".avro") {
        return Container::parse(bytes).records;
    }
    if !path.ends_with(".parquet") {
        return vec![];
    }
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes.clone()).and_then(|reader| reader.build());
    let batches: Vec<_> = reader.expect(path).try_collect().expect(path);
    pretty_format_batches(&batches).expect(path).to_string().into()
}

pub(super) async fn files_with(bucket: &Bucket, secret: &str) -> Vec<String> {
    let has = |bytes: &[u8]| bytes.windows(secret.len()).any(|part| part == secret.as_bytes());
    let files = bucket.contents().await.into_iter();
    files
        .filter(|(path, bytes)| path.contains(secret) || has(bytes) || has(&decoded(path, bytes)))
        .map(|(path, _)| path)
        .collect()
}

async fn assert_erased(bucket: &Bucket, case: &str) {
    for secret in SECRETS {
        assert_eq!(files_with(bucket, secret).await, [""; 0], "{secret}, {case}");
    }
    assert_eq!(bucket.rows().await, OTHER_ROWS, "{case}");
}

#[tokio::test]
async fn the_value_is_in_no_file_afterwards() {
    for mode in MODES {
        let bucket = bucket_with_secret(mode).await;
        for secret in SECRETS {
            let holders = files_with(&bucket, secret).await;
            assert!(
                [".parquet", ".avro"].iter().all(|kind| holders.iter().any(|path| path.ends_with(kind))),
                "{holders:?}"
            );
        }
        assert_eq!(bucket.writer().run(ERASE).await, "1");
        assert_erased(&bucket, mode).await;
        // The snapshot from before the row came is still there.
        let first = &bucket.metadata(2).await["current-snapshot-id"];
        assert_eq!(bucket.writer().rows(&format!("t VERSION AS OF {first}")).await, "1:0 2:0");
    }
}

#[tokio::test]
async fn killed_at_each_write_and_run_again_it_finishes() {
    for mode in MODES {
        let start = bucket_with_secret(mode).await;
        let rehearsal = start.fork().writer();
        rehearsal.run(ERASE).await;
        for last_write in 0..rehearsal.store.count(Request::is_write) {
            let (bucket, mut writes) = (start.fork(), 0);
            let killed = bucket.writer();
            killed.store.follow(move |request| {
                writes += usize::from(request.is_write());
                if writes > last_write { Fate::Refused } else { Fate::Served }
            });
            // Only the version hint may fail unnoticed.
            if killed.attempt(ERASE).await.is_err() {
                settle().await;
                bucket.writer().run(ERASE).await;
            }
            assert_erased(&bucket, &format!("{mode}, killed after {last_write} writes")).await;
        }
    }
}

/// Its files are orphans, which ERASE deletes.
#[tokio::test]
async fn a_write_that_was_running_does_not_commit_deleted_files() {
    let bucket = bucket_with_secret(MODES[0]).await;
    let running = bucket.writer();
    running.run("BEGIN").await;
    running.run("INSERT INTO t VALUES (6, 'fay', 'here', 0)").await;
    bucket.writer().run(ERASE).await;
    assert_conflict(running.attempt("COMMIT").await);
    assert_erased(&bucket, "beside a transaction").await;
}

#[tokio::test]
async fn a_tag_that_gets_the_row_meanwhile_stops_it() {
    let bucket = bucket_with_secret(MODES[1]).await;
    assert_conflict(bucket.writer().overtaken(ERASE, &bucket.writer(), &["ALTER TABLE t CREATE TAG late"]).await);
    assert_eq!(bucket.writer().rows("t VERSION AS OF 'late'").await, "1:1 2:0 3:1 5:0");
}

#[tokio::test]
async fn the_partition_of_a_file_that_is_long_gone_is_forgotten_too() {
    let statements = [
        "CREATE TABLE t (id BIGINT, name STRING, n BIGINT) PARTITIONED BY (name) AS VALUES (1, 'zz-secret', 0), (2, 'bo', 0)",
        "DELETE FROM t WHERE id = 1",
        "VACUUM t RETAIN 0 HOURS",
    ];
    let bucket = Bucket::new().after(&statements).await;
    assert!(!files_with(&bucket, SECRETS[0]).await.is_empty());
    bucket.writer().run("ERASE FROM t WHERE id = 1").await;
    assert_eq!((files_with(&bucket, SECRETS[0]).await, bucket.rows().await.as_str()), (vec![], "2:0"));
}
