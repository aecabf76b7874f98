//! Commits whose reply is lost, and statements that never reach their commit.

use datafusion::common::Result;
use datafusion_serac::ErrorKind;

use super::bucket::{Bucket, COPY_ON_WRITE, DELETION_VECTORS, FIRST_ROWS, MODES};
use super::held::nth;
use super::store::{Fate, Request, Verb};
use super::writer::{assert_error, assert_unknown, settle};

const INCREMENT: &str = "UPDATE t SET n = n + 1 WHERE id IN (1, 3)";
const INCREMENTED: &str = "1:1 2:0 3:1 4:0";

fn deletes_table_file(request: &Request) -> bool {
    request.verb == Verb::Delete && !request.path.ends_with(".probe")
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_or_repeated_counts_once() {
    for mode in MODES {
        let table = Bucket::with_table(mode).await;
        for fate in [Fate::ReplyLost, Fate::Repeated] {
            let bucket = table.fork();
            let writer = bucket.writer();
            writer.store.once(Request::is_commit, fate);
            assert_eq!(writer.run(INCREMENT).await, "2");
            settle().await;
            assert_eq!(bucket.rows().await, INCREMENTED, "{mode}");
            assert_eq!((writer.store.count(Request::is_commit), writer.store.count(deletes_table_file)), (1, 0));
        }
    }
}

#[tokio::test]
async fn a_change_without_a_snapshot_is_recognised_after_a_lost_reply() {
    for fate in [|| Fate::ReplyLost, || Fate::Repeated] {
        let writer = Bucket::new().writer();
        for sql in ["CREATE TABLE t (id INT)", "ALTER TABLE t ADD COLUMN n INT"] {
            writer.store.once(Request::is_commit, fate());
            writer.run(sql).await;
        }
        assert_eq!(writer.run("INSERT INTO t VALUES (1, 2)").await, "1");
    }
}

#[tokio::test]
async fn an_unknown_outcome_deletes_nothing_and_is_not_run_again() {
    for (fate, rows) in [(Fate::ReplyLost, INCREMENTED), (Fate::Refused, FIRST_ROWS)] {
        let bucket = Bucket::with_table(DELETION_VECTORS).await;
        let (writer, mut fate) = (bucket.writer(), Some(fate));
        writer.store.follow(move |request| match fate {
            None if !request.is_write() => Fate::Refused,
            _ => fate.take_if(|_| request.is_commit()).unwrap_or(Fate::Served),
        });
        assert_unknown(writer.attempt(INCREMENT).await);
        settle().await;
        assert_eq!((writer.store.count(Request::is_commit), writer.store.count(deletes_table_file)), (1, 0));
        assert_eq!(bucket.rows().await, rows);
    }
}

/// Not finding the commit proves nothing, since its request may still be on its way.
#[tokio::test]
async fn a_commit_that_may_yet_arrive_keeps_its_files() {
    let writer = Bucket::with_table(COPY_ON_WRITE).await.writer();
    writer.store.once(Request::is_commit, Fate::Refused);
    assert_unknown(writer.attempt(INCREMENT).await);
    settle().await;
    assert_eq!(writer.store.count(deletes_table_file), 0);
}

#[tokio::test]
async fn a_statement_that_fails_removes_its_files() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let (writer, before) = (bucket.writer(), bucket.contents().await);
    writer.run("SET datafusion.execution.target_partitions = 1").await;
    writer.run("SET datafusion.execution.batch_size = 500").await;
    let failing = "SELECT value AS id, 1 / (2900 - value) AS n FROM range(3000)";
    let create = format!("CREATE TABLE u TBLPROPERTIES ('write.target-file-size-bytes' = '1000') AS {failing}");
    assert_error(writer.attempt(&create).await, "Divide by zero");
    settle().await;
    assert!(writer.store.count(Request::writes_data) > 0);
    assert_eq!(bucket.contents().await, before);
}

#[tokio::test]
async fn a_statement_that_is_cancelled_before_its_commit_removes_its_files() {
    cancel_at_each_write(INCREMENT).await;
}

/// On such a runtime the clean-up blocks, where otherwise it is a task.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn so_does_one_on_a_runtime_of_several_threads() {
    cancel_at_each_write("OPTIMIZE t FULL").await;
}

async fn cancel_at_each_write(sql: &str) {
    let is_early_write: fn(&Request) -> bool = |request| request.verb == Verb::Put && !request.path.ends_with(".text");
    let table = Bucket::with_table(DELETION_VECTORS).await;
    let before = table.paths().await;
    let rehearsal = table.fork().writer();
    rehearsal.run(sql).await;
    assert!(rehearsal.store.count(Request::writes_data) >= 2, "{sql}");
    for index in 0..rehearsal.store.count(is_early_write) {
        let bucket = table.fork();
        bucket.writer().hold(sql, nth(index, is_early_write)).await.cancel().await;
        settle().await;
        assert_eq!(bucket.paths().await, before, "{sql}, at write {index}");
    }
}

#[tokio::test]
async fn a_statement_that_is_cancelled_during_its_commit_leaves_a_whole_table() -> Result<()> {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let writer = bucket.writer();
    writer.hold_reply(INCREMENT, Request::is_commit).await.cancel().await;
    settle().await;
    assert_eq!(bucket.rows().await, INCREMENTED);
    assert_eq!(writer.attempt(INCREMENT).await?, "2");
    assert_eq!(bucket.rows().await, "1:2 2:0 3:2 4:0");
    Ok(())
}

#[tokio::test]
async fn a_store_that_does_not_answer_is_unavailable() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let requests: [fn(&Request) -> bool; 4] =
        [|_| true, Request::reads_data, Request::writes_data, Request::writes_manifest_list];
    for (index, is_chosen) in requests.into_iter().enumerate() {
        let writer = bucket.writer();
        writer.store.follow(move |request| if is_chosen(request) { Fate::Refused } else { Fate::Served });
        let error = writer.attempt(INCREMENT).await.expect_err("a failure");
        assert_eq!(ErrorKind::of(&error), ErrorKind::Unavailable, "{index}: {error}");
    }
}
