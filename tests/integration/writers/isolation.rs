//! What a statement does when another writer commits first.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use parking_lot::Mutex;

use super::bucket::{Bucket, COPY_ON_WRITE, DELETION_VECTORS, MODES, POSITION_DELETES};
use super::store::Request;
use super::writer::assert_conflict;

const SNAPSHOT_ISOLATION: &str = "'write.delete.isolation-level' = 'snapshot',
    'write.update.isolation-level' = 'snapshot', 'write.merge.isolation-level' = 'snapshot'";
const INCREMENT: &str = "UPDATE t SET n = n + 1 WHERE id = 1";
const UPSERT: &str = "MERGE INTO t USING (SELECT 1 AS id UNION ALL SELECT 5) AS s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'a', 1)";

/// `sql` commits on top of `rival` without writing its rows again.
async fn assert_both_commit(table: &Bucket, sql: &str, rival: &str, rows: &str) {
    let bucket = table.fork();
    let writer = bucket.writer().with_reruns(0).await;
    let held = writer.hold(sql, Request::is_commit).await;
    let files_written = writer.store.count(Request::writes_data);
    bucket.writer().run(rival).await;
    held.finish().await.unwrap_or_else(|error| panic!("{sql} after {rival}: {error}"));
    assert_eq!(writer.store.count(Request::writes_data), files_written, "{sql} after {rival}");
    assert_eq!(bucket.rows().await, rows, "{sql} after {rival}");
    bucket.assert_no_litter().await;
}

/// Without reruns, `sql` fails and leaves nothing. With them, the two give `rows`.
async fn assert_conflicts(table: &Bucket, sql: &str, rival: &str, rows: &str) {
    let bucket = table.fork();
    let held = bucket.writer().with_reruns(0).await.hold(sql, Request::is_commit).await;
    bucket.writer().run(rival).await;
    let expected = versions(&bucket).await;
    assert_conflict(held.finish().await);
    assert_eq!(versions(&bucket).await, expected, "{sql} after {rival}");
    bucket.assert_no_litter().await;

    let bucket = table.fork();
    let result = bucket.writer().overtaken(sql, &bucket.writer(), &[rival]).await;
    result.unwrap_or_else(|error| panic!("{sql} after {rival}: {error}"));
    assert_eq!(bucket.rows().await, rows, "{sql} after {rival}");
    bucket.assert_no_litter().await;
}

async fn versions(bucket: &Bucket) -> Vec<String> {
    bucket.paths().await.into_iter().filter(|path| path.ends_with(".metadata.json")).collect()
}

#[tokio::test]
async fn a_serializable_statement_does_not_miss_a_new_row_that_it_matches() {
    let append = "INSERT INTO t VALUES (1, 'c', 10)";
    for mode in MODES {
        assert_conflicts(&Bucket::with_table(mode).await, "DELETE FROM t WHERE id = 1", append, "2:0 3:0 4:0").await;
    }
    assert_conflicts(&Bucket::with_table(COPY_ON_WRITE).await, INCREMENT, append, "1:1 1:11 2:0 3:0 4:0").await;
}

#[tokio::test]
async fn under_snapshot_isolation_the_new_row_stays_as_it_is() {
    let append = "INSERT INTO t VALUES (1, 'c', 10)";
    for mode in MODES {
        let table = Bucket::with_table(&format!("{mode}, {SNAPSHOT_ISOLATION}")).await;
        assert_both_commit(&table, "DELETE FROM t WHERE id = 1", append, "1:10 2:0 3:0 4:0").await;
        assert_both_commit(&table, INCREMENT, append, "1:1 1:10 2:0 3:0 4:0").await;
    }
}

#[tokio::test]
async fn two_upserts_of_one_key_insert_it_once_only_if_serializable() {
    let append = "INSERT INTO t VALUES (5, 'c', 10)";
    let table = Bucket::with_table(POSITION_DELETES).await;
    assert_conflicts(&table, UPSERT, append, "1:1 2:0 3:0 4:0 5:11").await;
    let table = Bucket::with_table(&format!("{POSITION_DELETES}, {SNAPSHOT_ISOLATION}")).await;
    assert_both_commit(&table, UPSERT, append, "1:1 2:0 3:0 4:0 5:1 5:10").await;
}

#[tokio::test]
async fn no_change_to_one_file_is_lost_even_under_snapshot_isolation() {
    for mode in MODES {
        let table = Bucket::with_table(&format!("{mode}, {SNAPSHOT_ISOLATION}")).await;
        assert_conflicts(&table, INCREMENT, INCREMENT, "1:2 2:0 3:0 4:0").await;
        assert_conflicts(&table, "DELETE FROM t WHERE id = 1", "DELETE FROM t WHERE id = 2", "3:0 4:0").await;
    }
}

#[tokio::test]
async fn statements_on_different_files_or_partitions_both_commit() {
    for mode in MODES {
        let table = Bucket::with_table(mode).await;
        let (ours, theirs) = ("UPDATE t SET n = 1 WHERE part = 'a'", "UPDATE t SET n = 2 WHERE part = 'b'");
        assert_both_commit(&table, ours, theirs, "1:1 2:1 3:2 4:2").await;
        let table = table.after(&["INSERT INTO t VALUES (5, 'a', 0), (6, 'a', 0)"]).await;
        assert_both_commit(&table, INCREMENT, "DELETE FROM t WHERE id = 5", "1:1 2:0 3:0 4:0 6:0").await;
    }
}

#[tokio::test]
async fn an_upsert_does_not_conflict_with_a_change_of_other_keys() {
    let table = Bucket::with_table(COPY_ON_WRITE).await;
    assert_both_commit(&table, UPSERT, "INSERT INTO t VALUES (9, 'b', 0)", "1:1 2:0 3:0 4:0 5:1 9:0").await;
}

#[tokio::test]
async fn an_append_commits_on_top_of_any_change_of_rows_or_layout() {
    let (table, append) = (Bucket::with_table(DELETION_VECTORS).await, "INSERT INTO t VALUES (5, 'a', 0)");
    assert_both_commit(&table, append, append, "1:0 2:0 3:0 4:0 5:0 5:0").await;
    assert_both_commit(&table, append, "UPDATE t SET n = 1", "1:1 2:1 3:1 4:1 5:0").await;
    assert_both_commit(&table, append, "TRUNCATE t", "5:0").await;
    assert_both_commit(&table, append, "ALTER TABLE t DROP PARTITION FIELD part", "1:0 2:0 3:0 4:0 5:0").await;
}

#[tokio::test]
async fn racing_appends_get_distinct_row_ids() -> Result<()> {
    let (bucket, append) = (Bucket::with_table(DELETION_VECTORS).await, "INSERT INTO t VALUES (5, 'a', 0)");
    bucket.writer().overtaken(append, &bucket.writer(), &[append]).await?;
    assert_eq!(bucket.writer().run("SELECT _row_id FROM t ORDER BY 1").await, "0, 1, 2, 3, 4, 5");
    Ok(())
}

#[tokio::test]
async fn a_change_of_columns_or_format_version_conflicts() {
    let table = Bucket::with_table(POSITION_DELETES).await;
    let upgrade = "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')";
    assert_conflicts(&table, "DELETE FROM t WHERE id = 1", upgrade, "2:0 3:0 4:0").await;

    let rivals = ["ALTER TABLE t DROP COLUMN n", "ALTER TABLE t ADD COLUMN n BIGINT"];
    let writer = table.writer().with_reruns(0).await;
    assert_conflict(writer.overtaken("INSERT INTO t VALUES (5, 'a', 7)", &table.writer(), &rivals).await);
    assert_eq!(table.rows().await, "1:NULL 2:NULL 3:NULL 4:NULL");
}

#[tokio::test]
async fn racing_alterations_both_take_effect() -> Result<()> {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let rivals = ["ALTER TABLE t ADD COLUMN theirs INT", "UPDATE t SET theirs = 7"];
    bucket.writer().overtaken("ALTER TABLE t ADD COLUMN ours INT", &bucket.writer(), &rivals).await?;
    assert_eq!(bucket.writer().run("SELECT theirs, ours FROM t WHERE id = 1").await, "7 NULL");
    Ok(())
}

#[tokio::test]
async fn a_statement_that_read_other_rows_of_its_table_conflicts_with_their_change() {
    let table = Bucket::with_table(POSITION_DELETES).await;
    let unless_last = "DELETE FROM t WHERE part = 'a' AND EXISTS (SELECT 1 FROM t WHERE part = 'b')";
    assert_conflicts(&table, unless_last, "DELETE FROM t WHERE part = 'b'", "1:0 2:0").await;
    let overwrite = "INSERT OVERWRITE t SELECT id, part, n + 1 FROM t";
    assert_conflicts(&table, overwrite, "INSERT INTO t VALUES (5, 'c', 0)", "1:1 2:1 3:1 4:1 5:1").await;
    assert_conflicts(&table, overwrite, "DELETE FROM t WHERE id = 1", "2:1 3:1 4:1").await;
}

#[tokio::test]
async fn an_overwrite_that_commits_last_replaces_the_new_rows_too() {
    let (table, append) = (Bucket::with_table(COPY_ON_WRITE).await, "INSERT INTO t VALUES (5, 'c', 0)");
    assert_both_commit(&table, "INSERT OVERWRITE t VALUES (9, 'a', 0)", append, "9:0").await;
    assert_both_commit(&table, "TRUNCATE t", append, "").await;
}

#[tokio::test]
async fn reruns_are_bounded() -> Result<()> {
    for (conflicts, rows) in [(2, "1:21 2:0 3:0 4:0"), (3, "1:30 2:0 3:0 4:0")] {
        let bucket = Bucket::with_table(COPY_ON_WRITE).await;
        let mut held = bucket.writer().with_reruns(2).await.hold(INCREMENT, Request::is_commit).await;
        for conflict in 1..=conflicts {
            bucket.writer().run("UPDATE t SET n = n + 10 WHERE id = 1").await;
            if conflict < conflicts {
                held.advance().await;
            }
        }
        match conflicts {
            2 => assert_eq!(held.finish().await?, "1"),
            _ => assert_conflict(held.finish().await),
        }
        assert_eq!(bucket.rows().await, rows);
        bucket.assert_no_litter().await;
    }
    Ok(())
}

#[tokio::test]
async fn retries_are_bounded() {
    let bucket = Bucket::with_table("'commit.retry.num-retries' = '1'").await;
    let mut held = bucket.writer().with_reruns(0).await.hold(INCREMENT, Request::is_commit).await;
    bucket.writer().run("INSERT INTO t VALUES (5, 'c', 0)").await;
    held.advance().await;
    bucket.writer().run("INSERT INTO t VALUES (6, 'c', 0)").await;
    assert_conflict(held.finish().await);
    assert_eq!(bucket.rows().await, "1:0 2:0 3:0 4:0 5:0 6:0");
    bucket.assert_no_litter().await;
}

/// A rerun would find the stream empty, and report that nothing matched.
#[tokio::test]
async fn a_statement_whose_source_is_a_stream_is_not_run_again() -> Result<()> {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let (writer, keys) =
        (bucket.writer(), RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1])) as _)])?);
    let stream = Drained(keys.schema(), Mutex::new(Some(keys.clone())));
    writer.context().register_table("s", Arc::new(StreamingTable::try_new(keys.schema(), vec![Arc::new(stream)])?))?;
    let merge = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE";
    assert_conflict(writer.overtaken(merge, &bucket.writer(), &[INCREMENT]).await);
    assert_eq!(bucket.rows().await, "1:1 2:0 3:0 4:0");
    Ok(())
}

#[derive(Debug)]
struct Drained(SchemaRef, Mutex<Option<RecordBatch>>);

impl PartitionStream for Drained {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.0),
            futures::stream::iter(self.1.lock().take().map(Ok)),
        ))
    }
}
