//! A rewrite commits only if it wrote the rows that the manifests and the deletes leave.

use datafusion_serac::CommitConflict;

use super::bucket::{Bucket, COPY_ON_WRITE, DELETION_VECTORS, MODES};
use super::writer::{assert_error, settle};
use crate::avro::{Container, find, long};

/// In a page's header: the start of the part for data pages, and of its first field, the number of values.
const VALUE_COUNT: [u8; 2] = [0x1c, 0x15];

/// One file of the ids 0 to 39.
async fn table(properties: &str) -> Bucket {
    let create = format!("CREATE TABLE t TBLPROPERTIES ({properties}) AS SELECT value AS id FROM range(40)");
    Bucket::new().after(&[&create]).await
}

async fn path_of(bucket: &Bucket, query: &str) -> String {
    bucket.writer().run(query).await.strip_prefix("pretend://lake/").expect(query).into()
}

/// No checksum covers a page's header, and the reader ends where the pages do.
async fn lose_last_rows(bucket: &Bucket) {
    let path = path_of(bucket, "SELECT _file FROM t WHERE id = 0").await;
    let mut bytes = bucket.read(&path).await.to_vec();
    let at = find(&bytes, &[&VALUE_COUNT[..], &long(40)].concat()).expect("a page of 40 values");
    bytes[at + VALUE_COUNT.len()] = long(32)[0];
    bucket.write(&path, bytes).await;
}

async fn assert_commits_nothing(bucket: &Bucket, sql: &str, words: &str) {
    let (before, result) = (bucket.contents().await, bucket.writer().attempt(sql).await);
    assert!(result.as_ref().err().and_then(CommitConflict::find).is_none(), "{sql}: {result:?}");
    assert_error(result, words);
    settle().await;
    assert_eq!(bucket.contents().await, before, "{sql}");
}

#[tokio::test]
async fn optimize_does_not_make_a_short_read_final() {
    for mode in MODES {
        let bucket = table(mode).await.after(&["INSERT INTO t VALUES (100)"]).await;
        lose_last_rows(&bucket).await;
        for sql in ["OPTIMIZE t FULL", "OPTIMIZE t FULL ZORDER BY (id)"] {
            // With row ids, the reader notices first.
            assert_commits_nothing(&bucket, sql, if mode == DELETION_VECTORS { "" } else { "rows" }).await;
        }
    }
}

/// The reader may notice first, so any error will do.
#[tokio::test]
async fn nor_does_copy_on_write() {
    let bucket = table(COPY_ON_WRITE).await;
    lose_last_rows(&bucket).await;
    for sql in [
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET id = 100 WHERE id = 1",
        "MERGE INTO t USING (VALUES (1), (100)) AS s (id) ON t.id = s.id
            WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id)",
    ] {
        assert_commits_nothing(&bucket, sql, "").await;
    }
}

/// Rows that were deleted before, or are deleted twice, count once.
#[tokio::test]
async fn whole_rewrites_pass() {
    for mode in MODES {
        let statements = [
            "DELETE FROM t WHERE id < 5",
            "SET serac.row_level_mode = 'copy-on-write'",
            "DELETE FROM t USING (VALUES (4), (5), (5)) AS s (id) WHERE t.id = s.id",
            "SET serac.row_level_mode = 'merge-on-read'",
            "UPDATE t SET id = id + 100 WHERE id = 6",
            "SET serac.row_level_mode = 'copy-on-write'",
            "MERGE INTO t USING (VALUES (7), (8), (106), (200)) AS s (id) ON t.id = s.id
                WHEN MATCHED AND s.id = 8 THEN UPDATE SET id = 108
                WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id)",
            "OPTIMIZE t FULL",
        ];
        let writer = table(mode).await.after(&statements).await.writer();
        assert_eq!(writer.run("SELECT count(*), sum(id) FROM t").await, "33 1052", "{mode}");
    }
}

#[tokio::test]
async fn a_manifest_with_a_false_count_loses_no_rows() {
    let table = table(COPY_ON_WRITE).await;
    let path = path_of(&table, r#"SELECT path FROM "t$manifests""#).await;
    for count in [0, 1, 39, 41] {
        let (bucket, mut manifest) = (table.fork(), Container::parse(&table.read(&path).await));
        manifest.replace_record_count(40, count);
        bucket.write(&path, manifest.encode()).await;
        for sql in ["SELECT * FROM t", "DELETE FROM t WHERE id = 0", "OPTIMIZE t FULL"] {
            assert_commits_nothing(&bucket, sql, "public/t/").await;
        }
    }
}
