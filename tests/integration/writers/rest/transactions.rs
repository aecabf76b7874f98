//! Transactions over two tables, `db.t` and `db.u`.

use serde_json::{Value, json};

use super::super::bucket::{Bucket, FIRST_ROWS};
use super::super::writer::{Writer, assert_conflict, assert_error, assert_unknown};
use super::catalog::{CONFIG, Catalog};
use super::server::{Call, Reply, Server};

const TOGETHER: &str = "POST /v1/transactions/commit";
const MOVED: [&str; 2] = ["1:-5 2:0 3:0 4:0", "1:5 2:0 3:0 4:0"];

/// `odd` may answer in the catalog's place, after a commit of both tables has been applied.
async fn start(config: Value, odd: fn() -> Option<Reply>) -> (Server, Bucket) {
    let (t, bucket) = Catalog::new().await;
    let bucket = bucket.after(&["CREATE TABLE u AS SELECT * FROM t"]).await;
    let u = serde_json::from_slice(&bucket.read("public/u/metadata/v1.metadata.json").await).expect("JSON");
    let mut tables = [t, Catalog::of(u)];
    let server = Server::start(move |call| match call.route.as_str() {
        CONFIG => Reply::ok(config.clone()),
        TOGETHER => {
            let mut next = tables.clone();
            for change in call.json()["table-changes"].as_array().expect("a list") {
                match next[usize::from(change["identifier"]["name"] == "u")].commit(change) {
                    Reply::Json(200, _) => {}
                    refusal => return refusal,
                }
            }
            tables = next;
            odd().unwrap_or(Reply::Json(204, Value::Null))
        }
        route => match route.strip_suffix("/u") {
            Some(start) => tables[1].answer(&Call { route: format!("{start}/t"), ..call.clone() }),
            None => tables[0].answer(call),
        },
    });
    (server, bucket)
}

async fn start_transfer(client: &Writer) {
    for sql in ["BEGIN", "UPDATE lake.db.t SET n = n - 5 WHERE id = 1", "UPDATE lake.db.u SET n = n + 5 WHERE id = 1"] {
        client.run(sql).await;
    }
}

async fn rows(client: &Writer) -> [String; 2] {
    [client.rows("lake.db.t").await, client.rows("lake.db.u").await]
}

#[tokio::test]
async fn both_tables_go_in_one_request() {
    let (server, bucket) = start(json!({}), || None).await;
    let (client, reader) = (server.client(&bucket, &[]).await, server.client(&bucket, &[]).await);
    start_transfer(&client).await;
    reader.run("BEGIN").await;
    assert_eq!(reader.rows("lake.db.t").await, FIRST_ROWS);
    client.run("COMMIT").await;
    assert_eq!((rows(&client).await, server.calls("POST").len()), (MOVED.map(String::from), 1));
    // The server cannot give it the second table as it was.
    assert_conflict(reader.attempt("SELECT * FROM lake.db.u").await);
}

#[tokio::test]
async fn a_conflict_in_the_second_leaves_the_first_as_it_was() {
    let (server, bucket) = start(json!({}), || None).await;
    let (client, rival) = (server.client(&bucket, &[]).await, server.client(&bucket, &[]).await);
    start_transfer(&client).await;
    rival.run("DELETE FROM lake.db.u WHERE id = 1").await;
    assert_conflict(client.attempt("COMMIT").await);
    assert_eq!(rows(&rival).await, [FIRST_ROWS, "2:0 3:0 4:0"]);
}

#[tokio::test]
async fn a_lost_reply_is_not_taken_for_a_failure() {
    let (server, bucket) = start(json!({}), || Some(Reply::Garbled)).await;
    let client = server.client(&bucket, &[]).await;
    start_transfer(&client).await;
    let outcome = client.attempt("COMMIT").await;
    if outcome.is_err() {
        assert_unknown(outcome);
    }
    assert_eq!(rows(&client).await, MOVED);
}

#[tokio::test]
async fn a_server_without_the_endpoint_has_the_second_write_refused() {
    let (server, bucket) = start(json!({"endpoints": ["GET /v1/{prefix}/namespaces"]}), || None).await;
    let client = server.client(&bucket, &[]).await;
    client.run("BEGIN").await;
    client.run("DELETE FROM lake.db.t").await;
    assert_error(client.attempt("DELETE FROM lake.db.u").await, "a transaction writes one table");
    assert!(server.calls("POST").is_empty());
}
