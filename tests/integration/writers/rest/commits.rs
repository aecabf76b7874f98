//! What each reply to a commit means.

use datafusion::common::Result;
use datafusion_serac::datafusion::prelude::{col, lit};
use datafusion_serac::{CommitConflict, ErrorKind, SeracContext};

use super::super::bucket::{Bucket, FIRST_ROWS};
use super::super::store::{Request, Verb};
use super::super::writer::{assert_conflict, assert_error, assert_unknown, settle};
use super::catalog::{COMMIT, Catalog, LOAD, TABLE};
use super::server::{Reply, Server};

const APPEND: &str = "INSERT INTO lake.db.t VALUES (5, 'a', 0)";
const APPENDED: &str = "1:0 2:0 3:0 4:0 5:0";
const INCREMENT: &str = "UPDATE lake.db.t SET n = n + 1";
const INCREMENTED: &str = "1:1 2:1 3:1 4:1";
/// After these the commit may have happened. `None` is a reply that cannot be read.
const DOUBTFUL: [Option<u16>; 6] = [Some(500), Some(502), Some(503), Some(504), Some(408), None];

/// What came of a statement.
struct Outcome {
    result: Result<String>,
    rows: String,
    commits: usize,
    files_written: usize,
    files_deleted: usize,
    files_added: usize,
}

/// The first commit gets `status`, whether or not it was applied.
async fn run(start: &(Catalog, Bucket), sql: &str, status: Option<u16>, is_applied: bool) -> Outcome {
    let (mut catalog, bucket, mut is_first) = (start.0.clone(), start.1.fork(), true);
    let server = Server::start(move |call| {
        if call.route != COMMIT || !std::mem::take(&mut is_first) {
            return catalog.answer(call);
        }
        if is_applied {
            catalog.answer(call);
        }
        status.map_or(Reply::Garbled, |status| Reply::error(status, "the server's own words"))
    });
    let writer = server.client(&bucket, &[]).await;
    let result = writer.attempt(sql).await;
    settle().await;
    Outcome {
        result,
        rows: server.client(&bucket, &[]).await.rows(TABLE).await,
        commits: server.calls(COMMIT).len(),
        files_written: writer.store.count(Request::writes_data),
        files_deleted: writer.store.count(|request| request.verb == Verb::Delete),
        files_added: bucket.paths().await.len() - start.1.paths().await.len(),
    }
}

#[tokio::test]
async fn a_conflict_or_throttling_is_retried_without_writing_the_rows_again() -> Result<()> {
    let start = Catalog::new().await;
    for status in [409, 429] {
        let outcome = run(&start, APPEND, Some(status), false).await;
        assert_eq!(outcome.result?, "1");
        assert_eq!((outcome.rows.as_str(), outcome.commits, outcome.files_written), (APPENDED, 2, 1), "{status}");
    }
    Ok(())
}

#[tokio::test]
async fn a_refusal_is_final_and_leaves_no_file() {
    let start = Catalog::new().await;
    for status in [400, 401, 403, 419, 422] {
        let outcome = run(&start, APPEND, Some(status), false).await;
        assert!(outcome.result.as_ref().err().and_then(CommitConflict::find).is_none(), "{status}");
        let message = assert_error(outcome.result, "the server's own words");
        assert!(message.contains(&status.to_string()) && !message.contains("is unknown"), "{message}");
        assert_eq!((outcome.rows.as_str(), outcome.commits, outcome.files_added), (FIRST_ROWS, 1, 0), "{status}");
    }
}

#[tokio::test]
async fn a_failure_of_the_server_leaves_the_outcome_unknown() {
    let start = Catalog::new().await;
    for status in DOUBTFUL {
        let outcome = run(&start, APPEND, status, false).await;
        assert_unknown(outcome.result);
        assert_eq!((outcome.rows.as_str(), outcome.commits, outcome.files_deleted), (FIRST_ROWS, 1, 0), "{status:?}");
    }
}

/// A 409 is what a proxy gets that repeats the request.
#[tokio::test]
async fn a_commit_that_landed_is_found_whatever_the_reply() -> Result<()> {
    let start = Catalog::new().await;
    for status in DOUBTFUL.into_iter().chain([Some(409)]) {
        let outcome = run(&start, INCREMENT, status, true).await;
        assert_eq!(outcome.result?, "4");
        assert_eq!((outcome.rows.as_str(), outcome.commits, outcome.files_deleted), (INCREMENTED, 1, 0), "{status:?}");
    }
    for status in [500, 409] {
        let outcome = run(&start, "ALTER TABLE lake.db.t CREATE TAG once", Some(status), true).await;
        assert_eq!((outcome.result?.as_str(), outcome.commits), ("", 1), "{status}");
    }
    Ok(())
}

#[tokio::test]
async fn a_commit_that_cannot_be_looked_for_keeps_its_files() {
    let ((mut catalog, bucket), mut has_committed) = (Catalog::new().await, false);
    let server = Server::start(move |call| {
        let reply = catalog.answer(call);
        has_committed |= call.route == COMMIT;
        if has_committed && call.token().is_none() { Reply::error(500, "down") } else { reply }
    });
    assert_unknown(server.client(&bucket, &[]).await.attempt(INCREMENT).await);
    settle().await;
    assert_eq!(server.calls(COMMIT).len(), 1);
    assert_eq!(server.client(&bucket, &[("token", "operator")]).await.rows(TABLE).await, INCREMENTED);
}

#[tokio::test]
async fn endless_conflicts_or_a_dropped_table_end_in_a_conflict() {
    let (catalog, bucket) = Catalog::new().await;
    let before = bucket.paths().await;
    for (status, commits) in [(409, 5), (404, 1)] {
        let (mut catalog, mut is_dropped) = (catalog.clone(), false);
        let server = Server::start(move |call| {
            is_dropped |= call.route == COMMIT && status == 404;
            if call.route == COMMIT || is_dropped { Reply::error(status, "no") } else { catalog.answer(call) }
        });
        assert_conflict(server.client(&bucket, &[]).await.with_reruns(0).await.attempt(INCREMENT).await);
        settle().await;
        assert_eq!((server.calls(COMMIT).len(), &bucket.paths().await), (commits, &before), "{status}");
    }
}

#[tokio::test]
async fn the_requirements_let_the_server_catch_a_race() -> Result<()> {
    let (mut catalog, bucket) = Catalog::new().await;
    let server = Server::start(move |call| catalog.answer(call));
    let held = server.client(&bucket, &[]).await.hold(INCREMENT, Request::writes_manifest_list).await;
    let other = server.client(&bucket, &[]).await;
    other.run(INCREMENT).await;
    held.finish().await?;
    assert_eq!((other.rows(TABLE).await.as_str(), server.calls(COMMIT).len()), ("1:2 2:2 3:2 4:2", 3));
    Ok(())
}

#[tokio::test]
async fn a_read_is_repeated_after_a_failure_of_the_server() {
    let ((mut catalog, bucket), mut failures) = (Catalog::new().await, vec![Reply::Garbled, Reply::error(503, "busy")]);
    let server =
        Server::start(move |call| failures.pop_if(|_| call.route == LOAD).unwrap_or_else(|| catalog.answer(call)));
    assert_eq!(server.client(&bucket, &[]).await.rows(TABLE).await, FIRST_ROWS);
}

#[tokio::test]
async fn a_table_that_may_not_be_read_is_not_taken_for_missing() {
    let (mut catalog, bucket) = Catalog::new().await;
    let server = Server::start(move |call| match call.route.ends_with("/tables/t") {
        true => Reply::error(403, "not for you"),
        false => catalog.answer(call),
    });
    let writer = server.client(&bucket, &[]).await;
    for sql in
        ["SELECT * FROM lake.db.t", "CREATE TABLE IF NOT EXISTS lake.db.t (id INT)", "DROP TABLE IF EXISTS lake.db.t"]
    {
        assert_error(writer.attempt(sql).await, "not for you");
    }
}

#[tokio::test]
async fn a_refusal_has_the_kind_of_its_status() {
    let start = Catalog::new().await;
    for (status, kind) in [(400, ErrorKind::Invalid), (401, ErrorKind::Denied), (403, ErrorKind::Denied)] {
        let result = run(&start, APPEND, Some(status), false).await.result;
        assert_eq!(result.err().as_ref().map(ErrorKind::of), Some(kind), "{status}");
    }
}

#[tokio::test]
async fn a_transaction_is_one_request_which_a_conflict_repeats() -> Result<()> {
    let ((mut catalog, bucket), mut is_first) = (Catalog::new().await, true);
    let server = Server::start(move |call| match call.route == COMMIT && std::mem::take(&mut is_first) {
        true => Reply::error(409, "try again"),
        false => catalog.answer(call),
    });
    let writer = server.client(&bucket, &[]).await;
    let transaction = writer.context().begin().await?;
    let table = transaction.table(TABLE).await?;
    table.delete().filter(col("id").eq(lit(1))).await?;
    table.update().set("n", lit(1)).await?;
    assert!(server.calls(COMMIT).is_empty());
    transaction.commit().await?;
    assert_eq!((writer.rows(TABLE).await.as_str(), server.calls(COMMIT).len()), ("2:1 3:1 4:1", 2));
    Ok(())
}
