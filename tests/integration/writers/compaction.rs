//! OPTIMIZE beside other writers.

use datafusion::common::Result;

use super::bucket::{Bucket, DELETION_VECTORS, MODES};
use super::store::Request;
use super::writer::assert_conflict;

/// Part `a` has two files, which OPTIMIZE packs into one.
async fn table(mode: &str) -> Bucket {
    Bucket::with_table(mode).await.after(&["INSERT INTO t VALUES (5, 'a', 0)"]).await
}

#[tokio::test]
async fn it_undoes_no_delete_or_update() -> Result<()> {
    let rivals = [
        ("DELETE FROM t WHERE id = 1", "2:0 3:0 4:0 5:0"),
        ("UPDATE t SET n = 1 WHERE id = 1", "1:1 2:0 3:0 4:0 5:0"),
        ("OPTIMIZE t", "1:0 2:0 3:0 4:0 5:0"),
    ];
    for mode in MODES {
        let table = table(mode).await;
        for (rival, rows) in rivals {
            let bucket = table.fork();
            let writer = bucket.writer().with_reruns(0).await;
            assert_conflict(writer.overtaken("OPTIMIZE t", &bucket.writer(), &[rival]).await);
            assert_eq!(bucket.rows().await, rows, "{mode}: {rival}");
            bucket.assert_no_litter().await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn after_a_conflict_it_starts_over() -> Result<()> {
    for mode in MODES {
        let bucket = table(mode).await;
        bucket.writer().overtaken("OPTIMIZE t", &bucket.writer(), &["DELETE FROM t WHERE id = 1"]).await?;
        assert_eq!(bucket.rows().await, "2:0 3:0 4:0 5:0", "{mode}");
        assert_eq!(bucket.writer().run(r#"SELECT content, record_count FROM "t$files""#).await, "0 2, 0 2", "{mode}");
    }
    Ok(())
}

#[tokio::test]
async fn it_commits_beside_an_append_and_a_change_of_other_files() -> Result<()> {
    for mode in MODES {
        let bucket = table(mode).await;
        let writer = bucket.writer().with_reruns(0).await;
        let rivals = ["INSERT INTO t VALUES (6, 'c', 0)", "DELETE FROM t WHERE id = 3"];
        let counts = writer.overtaken("OPTIMIZE t WHERE part = 'a'", &bucket.writer(), &rivals).await?;
        assert!(counts.starts_with("2 1 3 "), "{mode}: {counts}");
        assert_eq!(writer.store.count(Request::writes_data), 1, "{mode}");
        assert_eq!(bucket.rows().await, "1:0 2:0 4:0 5:0 6:0", "{mode}");
        bucket.assert_no_litter().await;
    }
    Ok(())
}

#[tokio::test]
async fn an_append_into_the_same_partition_commits_before_or_after_it() -> Result<()> {
    let (table, append) = (table(DELETION_VECTORS).await, "INSERT INTO t VALUES (6, 'a', 0)");
    for (ours, theirs) in [("OPTIMIZE t", append), (append, "OPTIMIZE t")] {
        let bucket = table.fork();
        bucket.writer().with_reruns(0).await.overtaken(ours, &bucket.writer(), &[theirs]).await?;
        let rows = bucket.writer().run("SELECT id FROM t ORDER BY _row_id DESC LIMIT 2").await;
        assert_eq!((rows.as_str(), bucket.rows().await.as_str()), ("6, 5", "1:0 2:0 3:0 4:0 5:0 6:0"), "{ours}");
    }
    Ok(())
}

#[tokio::test]
async fn a_delete_follows_its_row_into_the_packed_file() -> Result<()> {
    for mode in MODES {
        let bucket = table(mode).await;
        let count = bucket.writer().overtaken("DELETE FROM t WHERE id = 1", &bucket.writer(), &["OPTIMIZE t"]).await?;
        assert_eq!((count.as_str(), bucket.rows().await.as_str()), ("1", "2:0 3:0 4:0 5:0"), "{mode}");
    }
    Ok(())
}

/// The packed file's bounds enclose 3, but it holds no new row.
#[tokio::test]
async fn packing_other_files_is_no_conflict_for_a_serializable_delete() -> Result<()> {
    let bucket = table(DELETION_VECTORS).await;
    let writer = bucket.writer().with_reruns(0).await;
    writer.overtaken("DELETE FROM t WHERE id = 3", &bucket.writer(), &["OPTIMIZE t"]).await?;
    assert_eq!(bucket.rows().await, "1:0 2:0 4:0 5:0");
    Ok(())
}

/// Spark's versions 4 to 8 of the fixture delete by equality and append. They appear during OPTIMIZE.
#[tokio::test]
async fn it_loses_no_equality_delete() -> Result<()> {
    const NAME: &str = "v2_equality_deletes";
    const DIGEST: &str = "SELECT count(*), sum(id) FROM t";
    let (spark, path) =
        (Bucket::with_fixture(NAME).await, |version| format!("{NAME}/metadata/v{version}.metadata.json"));
    let expected = spark.writer_of(NAME).await.run(DIGEST).await;
    let bucket = spark.fork();
    for version in 4..=8 {
        bucket.delete(&path(version)).await;
    }
    bucket.delete(&format!("{NAME}/metadata/version-hint.text")).await;
    assert_ne!(bucket.writer_of(NAME).await.run(DIGEST).await, expected);

    let held = bucket.writer_of(NAME).await.with_reruns(0).await.hold("OPTIMIZE t FULL", Request::is_commit).await;
    for version in 4..=8 {
        bucket.write(&path(version), spark.read(&path(version)).await).await;
    }
    held.finish().await?;
    let reader = bucket.writer_of(NAME).await;
    assert_eq!(reader.run(DIGEST).await, expected);
    reader.run("OPTIMIZE t").await;
    assert_eq!(reader.run(DIGEST).await, expected);
    assert_eq!(reader.run(r#"SELECT content FROM "t$files""#).await, "0, 0, 0");
    Ok(())
}

#[tokio::test]
async fn a_shared_puffin_file_outlives_the_rewrite_of_one_of_its_data_files() {
    let bucket = Bucket::with_table(DELETION_VECTORS).await;
    let writer = bucket.writer();
    writer.run("INSERT OVERWRITE t SELECT value, CASE WHEN value < 4 THEN 'a' ELSE 'b' END, 0 FROM range(1, 7)").await;
    writer.run("SET datafusion.execution.target_partitions = 1").await;
    writer.run("DELETE FROM t WHERE id IN (1, 5)").await;
    let vectors = r#"SELECT count(*), count(DISTINCT file_path) FROM "t$files" WHERE content = 1"#;
    assert_eq!(writer.run(vectors).await, "2 1");
    for sql in [
        "DELETE FROM t WHERE id = 2",
        "OPTIMIZE t FULL WHERE part = 'a'",
        "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 MINUTES",
    ] {
        writer.run(sql).await;
        assert_eq!(bucket.rows().await, "3:0 4:0 6:0", "{sql}");
    }
    assert_eq!(writer.run(vectors).await, "1 1");
}
