//! Transactions that rely on where a branch or tag stands, while another writer commits.

use super::bucket::{Bucket, COPY_ON_WRITE};
use super::writer::assert_conflict;

const ON_MAIN: &str = "INSERT INTO t VALUES (5, 'c', 0)";
const ON_BRANCH: &str = "INSERT INTO public.t.branch_audit VALUES (6, 'c', 0)";

async fn bucket() -> Bucket {
    let references = ["ALTER TABLE t CREATE TAG seen", "ALTER TABLE t CREATE BRANCH audit"];
    Bucket::with_table(COPY_ON_WRITE).await.after(&references).await
}

/// Most of these move nothing when they run, and would at the commit.
#[tokio::test]
async fn a_commit_that_it_has_not_seen_is_neither_undone_skipped_nor_published() {
    let start = bucket().await;
    for (statements, rival) in [
        (["RESTORE TABLE t TO VERSION AS OF 'seen'", ON_MAIN], ON_MAIN),
        (["SELECT 1", "ALTER TABLE t CREATE OR REPLACE TAG seen"], ON_MAIN),
        (["SELECT 1", "CALL system.fast_forward('t', 'main', 'audit')"], ON_BRANCH),
        ([ON_MAIN, "ALTER TABLE t DROP BRANCH audit"], ON_BRANCH),
        (["SELECT count(*) FROM table_changes('t', 'seen')", ON_MAIN], ON_MAIN),
        (["SELECT count(*) FROM table_changes('t', 'main', 'audit')", ON_MAIN], ON_BRANCH),
        (["SELECT sum(n) FROM t", ON_BRANCH], ON_MAIN),
    ] {
        let bucket = start.fork();
        let writer = bucket.writer();
        for sql in ["BEGIN"].iter().chain(&statements) {
            writer.run(sql).await;
        }
        bucket.writer().run(rival).await;
        assert_conflict(writer.attempt("COMMIT").await);
    }
}

#[tokio::test]
async fn writers_of_two_branches_do_not_conflict() {
    let bucket = bucket().await;
    let writer = bucket.writer();
    writer.run("BEGIN").await;
    writer.run("UPDATE public.t.branch_audit SET n = 1").await;
    bucket.writer().run("UPDATE t SET n = 2").await;
    writer.run("COMMIT").await;
    assert_eq!(
        [writer.rows("public.t.branch_audit").await, writer.rows("t").await],
        ["1:1 2:1 3:1 4:1", "1:2 2:2 3:2 4:2"]
    );
}
