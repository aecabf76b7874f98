//! No secret shows in an error, a plan or a table's definition.

use serde_json::json;

use super::super::bucket::Bucket;
use super::super::writer::assert_error;
use super::catalog::{COMMIT, Catalog, LOAD};
use super::server::{Call, Reply, Server};

/// Every secret holds this, and nothing else does.
const SECRET: &str = "hush";
const PROPERTIES: [(&str, &str); 4] = [
    ("credential", "client:hush+client/secret="),
    ("header.x-api-key", "hush-header"),
    ("s3.access-key-id", "key"),
    ("s3.secret-access-key", "hush-storage"),
];

/// A catalog that vends secrets, and quotes the whole request when it refuses `route`.
async fn talkative(route: &'static str) -> (Server, Bucket) {
    let (mut catalog, bucket) = Catalog::new().await;
    catalog.table["config"] = json!({"token": "hush-table", "s3.session-token": "hush-session"});
    catalog.table["storage-credentials"] =
        json!([{"prefix": "s3://", "config": {"s3.secret-access-key": "hush-vended"}}]);
    let server = Server::start(move |call: &Call| match call.route.as_str() {
        own if own == route => {
            let form = call.form().get("client_secret").map(|secret| format!("{secret} in {}", call.body));
            Reply::error(403, &format!("refused {:?} {form:?}", call.headers.values()))
        }
        "POST /v1/oauth/tokens" => Reply::ok(json!({"access_token": "hush-granted", "token_type": "bearer"})),
        _ => catalog.answer(call),
    });
    (server, bucket)
}

#[track_caller]
fn assert_no_secret(text: &str) {
    assert!(!text.contains(SECRET), "a secret shows in: {text}");
}

#[tokio::test]
async fn not_when_the_server_quotes_the_request() {
    for route in ["GET /v1/config", LOAD, COMMIT, "POST /v1/oauth/tokens"] {
        let (server, bucket) = talkative(route).await;
        let writer = bucket.writer();
        let result = match writer.attempt(&server.create_catalog(&PROPERTIES)).await {
            Ok(_) => writer.attempt("DELETE FROM lake.db.t WHERE id = 1").await,
            refused => refused,
        };
        assert_no_secret(&format!("{result:?}"));
        assert_no_secret(&assert_error(result, "refused"));
    }
}

#[tokio::test]
async fn not_when_a_reply_that_holds_one_is_malformed() {
    let (mut catalog, bucket) = Catalog::new().await;
    catalog.table["storage-credentials"] = json!("hush-vended");
    let server = Server::start(move |call| catalog.answer(call));
    assert_no_secret(&assert_error(
        server.client(&bucket, &[]).await.attempt("SELECT * FROM lake.db.t").await,
        "REST API",
    ));

    let server = Server::start(|_| Reply::ok(json!({"access_token": "a", "expires_in": "hush-granted"})));
    assert_no_secret(&assert_error(bucket.writer().attempt(&server.create_catalog(&PROPERTIES)).await, "REST API"));
}

#[tokio::test]
async fn not_when_the_statement_that_holds_one_is_wrong() {
    let (server, bucket) = talkative("").await;
    let (writer, address) = (bucket.writer(), server.uri.trim_start_matches("http://"));
    let create = server.create_catalog(&PROPERTIES);
    let with_issuer = |uri: &str| server.create_catalog(&[PROPERTIES[0], ("oauth2-server-uri", uri)]);
    for sql in [
        create.replace("'header.x-api-key' =", "'header.x-api-key' 'hush'"),
        format!("{create} 'hush'"),
        format!("EXPLAIN {create}"),
        create.replace(address, &format!("user:hush@{address}")),
        create.replace(address, &format!("hush@{address}")),
        create.replace(address, &format!("{address}?key=hush")),
        with_issuer(&format!("http://user:hush@{address}/token")),
        with_issuer(&format!("http://{address}/token?key=hush")),
        server.create_catalog(&[("token", "hush\nhush")]),
        server.create_catalog(&[("header.x-api-key", "hush\nhush")]),
    ] {
        let error = writer.attempt(&sql).await.expect_err(&sql);
        assert_no_secret(&format!("{error} {error:?}"));
    }
}

#[tokio::test]
async fn not_in_plans_definitions_or_settings() {
    let (server, bucket) = talkative("").await;
    let writer = server.client(&bucket, &PROPERTIES).await;
    writer.run("SET datafusion.catalog.information_schema = true").await;
    for (sql, words) in [
        ("EXPLAIN VERBOSE SELECT * FROM lake.db.t", "IcebergScanExec"),
        ("EXPLAIN ANALYZE VERBOSE UPDATE lake.db.t SET n = 1", "UpdateExec"),
        ("EXPLAIN OPTIMIZE lake.db.t", "OptimizeExec"),
        ("EXPLAIN VACUUM lake.db.t", "VacuumExec"),
        ("SHOW CREATE TABLE lake.db.t", "PARTITIONED BY"),
        ("SHOW ALL", "serac.conflict_reruns"),
    ] {
        let shown = writer.run(sql).await;
        assert!(shown.contains(words), "{sql}: {shown}");
        assert_no_secret(&shown);
    }
    let table = writer.context().table_provider("lake.db.t").await.expect("the table");
    assert_no_secret(&format!("{table:?} {:?}", writer.context().catalog("lake")));
}
