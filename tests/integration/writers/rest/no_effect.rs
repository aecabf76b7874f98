//! Statements that must only read the catalog.

use super::super::bucket::FIRST_ROWS;
use super::super::explain::{PLANNED, UNPLANNED};
use super::catalog::{Catalog, TABLE};
use super::server::{Reply, Server};

#[track_caller]
fn assert_only_read(server: &Server, sql: &str) {
    let changes = [server.calls("POST"), server.calls("DELETE")].concat();
    assert!(changes.is_empty(), "{sql}: {changes:?}");
}

#[tokio::test]
async fn explain_asks_for_no_change() {
    let (mut catalog, bucket) = Catalog::new().await;
    let server = Server::start(move |call| catalog.answer(call));
    let writer = server.client(&bucket, &[]).await;
    for explain in ["EXPLAIN", "EXPLAIN VERBOSE"] {
        for sql in PLANNED.iter().chain(&UNPLANNED) {
            let result = writer.attempt(&format!("{explain} {}", sql.replace("{t}", TABLE))).await;
            assert_only_read(&server, sql);
            assert!(result.is_ok() || UNPLANNED.contains(sql), "{sql}: {result:?}");
        }
    }
}

#[tokio::test]
async fn datafusion_drops_no_table_on_its_way_to_another() {
    let (mut catalog, bucket) = Catalog::new().await;
    let server = Server::start(move |call| catalog.answer(call));
    let writer = server.client(&bucket, &[]).await;
    for sql in [
        "CREATE OR REPLACE VIEW lake.db.t AS SELECT 1",
        "CREATE OR REPLACE TABLE lake.db.t AS SELECT 1 / value AS id FROM range(1)",
        "CREATE OR REPLACE EXTERNAL TABLE lake.db.t STORED AS ICEBERG LOCATION 'pretend://lake/absent'",
        "DROP TABLE lake.db.t",
        "DROP SCHEMA lake.db CASCADE",
    ] {
        assert!(writer.context().sql(sql).await.is_err(), "{sql}");
        assert_only_read(&server, sql);
    }
    assert_eq!(writer.rows(TABLE).await, FIRST_ROWS);
}

#[tokio::test]
async fn a_schema_that_cannot_be_listed_is_not_taken_for_empty() {
    let (mut catalog, bucket) = Catalog::new().await;
    let server = Server::start(move |call| match call.route.as_str() {
        "GET /v1/namespaces/db/tables" => Reply::error(403, "not yours to list"),
        _ => catalog.answer(call),
    });
    let sql = "DROP SCHEMA lake.db";
    server.client(&bucket, &[]).await.attempt(sql).await.expect_err(sql);
    assert_only_read(&server, sql);
}
