//! Two processes that race with one version of one writer.

use super::bucket::{Bucket, MODES};
use super::writer::{Writer, assert_conflict};

async fn feed(bucket: &Bucket) -> Writer {
    let writer = bucket.writer();
    writer.run("SET serac.writer_id = 'feed'").await;
    writer.run("SET serac.writer_version = 7").await;
    writer
}

#[tokio::test]
async fn one_of_two_statements_takes_effect() {
    for mode in MODES {
        for (sql, rows) in [
            ("INSERT INTO t VALUES (5, 'c', 0)", "1:0 2:0 3:0 4:0 5:0"),
            ("UPDATE t SET n = n + 1 WHERE id = 1", "1:1 2:0 3:0 4:0"),
        ] {
            let bucket = Bucket::with_table(mode).await;
            let count = feed(&bucket).await.overtaken(sql, &feed(&bucket).await, &[sql]).await;
            assert_eq!((count.expect(sql).as_str(), bucket.rows().await.as_str()), ("0", rows));
            bucket.assert_no_litter().await;
        }
    }
}

#[tokio::test]
async fn one_of_two_transactions_takes_effect() {
    let bucket = Bucket::with_table(MODES[0]).await;
    let both = [feed(&bucket).await, feed(&bucket).await];
    for writer in &both {
        writer.run("BEGIN").await;
        writer.run("INSERT INTO t VALUES (5, 'c', 0)").await;
    }
    for writer in &both {
        writer.run("COMMIT").await;
    }
    assert_eq!(bucket.rows().await, "1:0 2:0 3:0 4:0 5:0");
    bucket.assert_no_litter().await;
}

#[tokio::test]
async fn a_transaction_that_conflicts_records_no_version() {
    let bucket = Bucket::with_table(MODES[0]).await;
    let writer = feed(&bucket).await;
    writer.run("BEGIN").await;
    writer.run("UPDATE t SET n = n + 1").await;
    bucket.writer().run("DELETE FROM t WHERE id = 1").await;
    assert_conflict(writer.attempt("COMMIT").await);
    assert_eq!(writer.run("UPDATE t SET n = n + 1").await, "3");
}

#[tokio::test]
async fn a_batch_for_two_branches_is_a_replay_if_either_has_it() {
    let bucket = Bucket::with_table(MODES[0]).await.after(&["ALTER TABLE t CREATE BRANCH old"]).await;
    let insert = "INSERT INTO t VALUES (5, 'c', 0)";
    // The second branch starts from a snapshot that has the version, but is the transaction's own.
    let first = ["BEGIN", insert, "SET serac.branch = 'new'", "DELETE FROM t WHERE id < 5", "COMMIT"];
    let again = ["BEGIN", "SET serac.branch = 'old'", insert, "RESET serac.branch", insert, "COMMIT"];
    for script in [&first[..], &again] {
        let writer = feed(&bucket).await;
        for sql in script {
            writer.run(sql).await;
        }
    }
    assert_eq!(
        [bucket.rows().await, bucket.writer().rows("public.t.branch_new").await],
        ["1:0 2:0 3:0 4:0 5:0", "5:0"]
    );
}
