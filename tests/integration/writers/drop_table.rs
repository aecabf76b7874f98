//! DROP TABLE in a directory catalog, where the folder is the table.

use datafusion::common::Result;

use super::bucket::{Bucket, COPY_ON_WRITE, METADATA, version_path};
use super::held::nth;
use super::store::{Fate, Request, Verb};
use super::writer::{assert_error, settle};

const PURGE: &str = "DROP TABLE t PURGE";
const APPEND: &str = "INSERT INTO t VALUES (5, 'c', 0)";
const CREATE_AGAIN: &str = "CREATE TABLE t AS SELECT 8 AS id, 'z' AS part, 0 AS n";
/// ALTER is worked out again on whichever table has the name, so this one fits only the old table.
const WRITES: [&str; 4] = [APPEND, "UPDATE t SET n = 1", "OPTIMIZE t FULL", "ALTER TABLE t DROP PARTITION FIELD part"];

#[tokio::test]
async fn a_store_refuses_a_plain_drop_and_suggests_one_that_names_that_very_table() {
    let writer = Bucket::new().writer();
    writer.run("CREATE SCHEMA an").await;
    writer.run("CREATE CATALOG other WITH ('type' = 'directory', 'warehouse' = 'pretend://lake/.other')").await;
    writer.run("CREATE TABLE o AS SELECT 1 AS id").await;
    for name in ["an.o", "other.public.o", "\"O\"", "an.\"my table\"", "\"an.o\""] {
        writer.run(&format!("CREATE TABLE {name} AS SELECT 2 AS id")).await;
        let message = assert_error(writer.attempt(&format!("DROP TABLE {name}")).await, "PURGE to do that");
        assert_eq!(writer.run(&format!("SELECT id FROM {name}")).await, "2");
        let (_, suggested) = message.trim_end_matches(" to do that").split_once("; write ").expect("a statement");
        writer.run(suggested).await;
        assert_error(writer.attempt(&format!("SELECT id FROM {name}")).await, "not found");
    }
    assert_eq!(writer.run("SELECT id FROM o").await, "1");
}

#[tokio::test]
async fn a_late_commit_does_not_bring_the_table_back() {
    let table = Bucket::with_table(COPY_ON_WRITE).await;
    for sql in WRITES {
        let bucket = table.fork();
        bucket.writer().with_reruns(1).await.overtaken(sql, &bucket.writer(), &[PURGE]).await.expect_err(sql);
        settle().await;
        assert_eq!(bucket.paths().await, [].into(), "{sql}");
    }
}

/// The late commit is version 3, and the new table has got to version 1, 2 or 3.
#[tokio::test]
async fn a_late_commit_does_not_touch_a_new_table_of_the_same_name() {
    let table = Bucket::with_table(COPY_ON_WRITE).await.after(&[APPEND]).await;
    let rivals = [PURGE, CREATE_AGAIN, "INSERT INTO t VALUES (9, 'z', 0)", "DELETE FROM t WHERE id = 8"];
    for (count, rows) in [(2, "8:0"), (3, "8:0 9:0"), (4, "9:0")] {
        for sql in WRITES {
            let bucket = table.fork();
            let result = bucket.writer().with_reruns(0).await.overtaken(sql, &bucket.writer(), &rivals[..count]).await;
            assert!(result.is_err(), "{sql} after {:?}", &rivals[..count]);
            assert_eq!(bucket.rows().await, rows, "{sql}");
            bucket.assert_no_litter().await;
        }
    }
}

#[tokio::test]
async fn a_vacuum_of_the_old_table_spares_the_new_one() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await.after(&[APPEND]).await;
    let lists_all = |request: &Request| request.verb == Verb::List && request.path == "public/t";
    let held = bucket.writer().hold("VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 MINUTES", lists_all).await;
    let bucket = bucket.after(&[PURGE, CREATE_AGAIN]).await;
    let before = bucket.paths().await;
    assert_error(held.finish().await, "dropped the table");
    assert_eq!(bucket.paths().await, before);
}

#[tokio::test]
async fn a_commit_during_the_drop_leaves_no_half_of_a_table() -> Result<()> {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let held = bucket.writer().hold(PURGE, |request| request.verb == Verb::Delete).await;
    bucket.writer().run(APPEND).await;
    held.finish().await?;
    assert_eq!(bucket.paths().await, [].into());
    Ok(())
}

/// The name is free once the last metadata file is gone, while other files are still being deleted.
#[tokio::test]
async fn a_table_that_is_created_during_the_drop_stays_whole() -> Result<()> {
    let table = Bucket::with_table(COPY_ON_WRITE).await;
    let rehearsal = table.fork().writer();
    rehearsal.run(PURGE).await;
    let requests = rehearsal.store.requests().into_iter().enumerate();
    for (index, request) in requests.skip_while(|(_, request)| request.verb != Verb::Delete).skip(1) {
        let bucket = table.fork();
        let held = bucket.writer().hold(PURGE, nth(index, |_| true)).await;
        let created = bucket.writer().attempt(CREATE_AGAIN).await;
        held.finish().await?;
        let found = bucket.writer().attempt("SELECT id FROM t").await;
        assert_eq!(found.ok(), created.ok().map(|_| "8".into()), "created before {request:?}");
    }
    Ok(())
}

async fn assert_refused(bucket: &Bucket, sql: &str, words: &str) {
    let before = bucket.paths().await;
    assert_error(bucket.writer().attempt(sql).await, words);
    assert_eq!(bucket.paths().await, before);
}

#[tokio::test]
async fn a_table_of_another_catalog_is_not_purged() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let foreign = format!("{METADATA}/00001-5f0c3b1e-8a54-4c0e-9d27-6b1f7e2a9c40.metadata.json");
    bucket.write(&foreign, bucket.read(&version_path(1)).await).await;
    bucket.delete(&version_path(1)).await;
    assert_refused(&bucket, PURGE, "another catalog owns it").await;
}

#[tokio::test]
async fn a_metadata_table_is_not_dropped() {
    assert_refused(&Bucket::with_table(COPY_ON_WRITE).await, r#"DROP TABLE "t$files" PURGE"#, "t$files").await;
}

#[tokio::test]
async fn no_failed_request_gets_a_drop_past_its_guards() {
    for (properties, sql) in [("'gc.enabled' = 'false'", PURGE), (COPY_ON_WRITE, "DROP TABLE t")] {
        let bucket = Bucket::with_table(properties).await;
        let (rehearsal, before) = (bucket.writer(), bucket.paths().await);
        rehearsal.attempt(sql).await.expect_err(sql);
        let count = rehearsal.store.requests().len();
        // A read that fails is tried once more.
        for failing in (0..count).flat_map(|first| [first..first + 1, first..first + 2, first..first + 3]) {
            let (writer, mut indexes, range) = (bucket.writer(), 0.., failing.clone());
            writer.store.follow(move |_| match indexes.next().is_some_and(|index| range.contains(&index)) {
                true => Fate::Refused,
                false => Fate::Served,
            });
            writer.attempt(sql).await.expect_err(sql);
            assert_eq!(bucket.paths().await, before, "{sql}, with requests {failing:?} failing");
        }
    }
}
