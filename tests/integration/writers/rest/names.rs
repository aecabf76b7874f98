//! The configuration, and how names and lists travel.

use itertools::Itertools;
use serde_json::json;

use super::super::bucket::{Bucket, FIRST_ROWS, version_path};
use super::super::writer::assert_error;
use super::catalog::{CONFIG, Catalog, TABLE};
use super::server::{Call, Reply, Server};

const TABLES: &str = "SELECT table_schema, table_name FROM information_schema.tables
    WHERE table_catalog = 'lake' AND table_schema <> 'information_schema' ORDER BY 1, 2";
const WITH_INFORMATION_SCHEMA: &str = "SET datafusion.catalog.information_schema = true";

#[tokio::test]
async fn overrides_beat_our_properties_and_those_beat_defaults() {
    let (mut catalog, bucket) = Catalog::new().await;
    let server = Server::start(move |call| match call.route.split_once("/v1/tenants/7/") {
        Some((method, rest)) => catalog.answer(&Call { route: format!("{method}/v1/{rest}"), ..call.clone() }),
        None if call.route == CONFIG => Reply::ok(json!({
            "defaults": {"prefix": "default", "header.x-ours": "default", "header.x-theirs": "default"},
            "overrides": {"prefix": "tenants/7"},
        })),
        None => Reply::error(400, "wrong prefix"),
    });
    let properties = [("warehouse", "a b/c&d"), ("prefix", "ours"), ("header.x-ours", "ours")];
    let writer = server.client(&bucket, &properties).await;
    assert_eq!(writer.run("DELETE FROM lake.db.t WHERE id = 1").await, "1");
    assert_eq!(writer.rows(TABLE).await, "2:0 3:0 4:0");

    assert_eq!(server.calls(CONFIG).iter().map(|call| &call.query["warehouse"]).collect_vec(), ["a b/c&d"]);
    let headers = &server.calls("POST")[0].headers;
    assert_eq!([&headers["x-ours"], &headers["x-theirs"]], ["ours", "default"]);
}

#[tokio::test]
async fn a_server_that_is_no_catalog_is_refused_at_once() {
    for (status, body, words) in [(404, json!("not here"), "404"), (200, json!("<html>"), "REST API")] {
        let (server, writer) = (Server::start(move |_| Reply::Json(status, body.clone())), Bucket::new().writer());
        assert!(assert_error(writer.attempt(&server.create_catalog(&[])).await, words).contains(&server.uri));
        assert!(writer.context().catalog("lake").is_none());
    }
}

#[tokio::test]
async fn lists_are_read_to_their_last_page_and_level() {
    let server = Server::start(|call| {
        let parameter = |name: &str| call.query.get(name).map_or("", String::as_str);
        let tables = |names: &[&str]| names.iter().map(|name| json!({"namespace": [], "name": name})).collect_vec();
        Reply::ok(
            match (call.route.trim_start_matches("GET /v1/namespaces"), parameter("parent"), parameter("pageToken")) {
                ("", "", "") => json!({"namespaces": [["a"]], "next-page-token": "b&c=+/"}),
                ("", "", "b&c=+/") => json!({"namespaces": [["b"]], "next-page-token": null}),
                ("", "a", _) => json!({"namespaces": [["a", "x"]]}),
                ("", "a\u{1f}x", _) => json!({"namespaces": [["a", "x", "y"]]}),
                ("/b/tables", _, "") => json!({"identifiers": tables(&["t1", "t2"]), "next-page-token": "empty"}),
                ("/b/tables", _, "empty") => json!({"identifiers": [], "next-page-token": "last"}),
                ("/b/tables", _, "last") => json!({"identifiers": tables(&["t3"])}),
                ("/a%1Fx%1Fy/tables", ..) => json!({"identifiers": tables(&["deep"])}),
                _ => json!({}),
            },
        )
    });
    let writer = server.client(&Bucket::new(), &[]).await;
    writer.run(WITH_INFORMATION_SCHEMA).await;
    assert_eq!(writer.run(TABLES).await, "a.x.y deep, b t1, b t2, b t3");
}

#[tokio::test]
async fn a_list_that_runs_in_a_circle_ends() {
    let server = Server::start(|_| Reply::ok(json!({"namespaces": [["a"]], "next-page-token": "again"})));
    let writer = server.client(&Bucket::new(), &[]).await;
    assert_eq!(writer.context().catalog("lake").expect("the catalog").schema_names(), [] as [&str; 0]);
    assert_eq!(server.calls("GET /v1/namespaces").len(), 2);
}

#[tokio::test]
async fn levels_are_joined_by_the_separator_and_names_are_escaped() {
    let (catalog, bucket) = Catalog::new().await;
    for (overrides, namespace) in [(json!({}), "a%1Fb%20c"), (json!({"namespace-separator": "%2E"}), "a%2Eb%20c")] {
        let (table, route) = (catalog.table.clone(), format!("GET /v1/namespaces/{namespace}"));
        let server = Server::start(move |call| match call.route.strip_prefix(&route) {
            Some("") => Reply::ok(json!({"namespace": ["a", "b c"]})),
            Some("/tables/x%2Fy%3F%23%25%C3%A9") => Reply::ok(table.clone()),
            _ if call.route == CONFIG => Reply::ok(json!({"overrides": overrides})),
            _ => Reply::error(404, "no such thing"),
        });
        assert_eq!(server.client(&bucket, &[]).await.rows(r#"lake."a.b c"."x/y?#%é""#).await, FIRST_ROWS);
    }
}

#[tokio::test]
async fn changes_of_names_are_sent_as_the_api_spells_them() {
    let (mut catalog, bucket) = Catalog::new().await;
    let server = Server::start(move |call| match call.route.starts_with("GET") {
        true => catalog.answer(call),
        false => Reply::ok(json!({})),
    });
    let (writer, before) = (server.client(&bucket, &[]).await, bucket.paths().await);
    for sql in [
        "CREATE SCHEMA lake.db.inner",
        "ALTER TABLE lake.db.t RENAME TO u",
        "DROP TABLE lake.db.t",
        "DROP TABLE lake.db.t PURGE",
    ] {
        writer.run(sql).await;
    }
    assert_eq!(server.calls("POST /v1/namespaces")[0].json()["namespace"], json!(["db", "inner"]));
    let name = |name| json!({"namespace": ["db"], "name": name});
    assert_eq!(
        server.calls("POST /v1/tables/rename")[0].json(),
        json!({"source": name("t"), "destination": name("u")})
    );
    let drops = server.calls("DELETE /v1/namespaces/db/tables/t");
    assert_eq!(drops.iter().map(|call| &call.query["purgeRequested"]).collect_vec(), ["false", "true"]);
    assert_eq!(bucket.paths().await, before, "purging is the server's job");
}

#[tokio::test]
async fn a_drop_that_the_server_fails_on_is_not_repeated() {
    let (mut catalog, bucket) = Catalog::new().await;
    let server = Server::start(move |call| match call.route.starts_with("DELETE") {
        true => Reply::error(504, "slow"),
        false => catalog.answer(call),
    });
    assert_error(server.client(&bucket, &[]).await.attempt("DROP TABLE lake.db.t").await, "unknown");
    assert_eq!(server.calls("DELETE").len(), 1);
}

#[tokio::test]
async fn a_table_is_registered_by_the_server() {
    let ((mut catalog, bucket), mut is_registered) = (Catalog::new().await, false);
    let server = Server::start(move |call| {
        is_registered |= call.route == "POST /v1/namespaces/db/register";
        match call.route.as_str() {
            "POST /v1/namespaces/db/register" => Reply::ok(catalog.table.clone()),
            route if route.ends_with("/tables/t") && !is_registered => Reply::error(404, "no such table"),
            _ => catalog.answer(call),
        }
    });
    let (writer, file) = (server.client(&bucket, &[]).await, format!("{}/{}", bucket.url, version_path(1)));
    assert!(writer.run(&format!("CALL lake.system.register_table('db.t', '{file}')")).await.ends_with(" 4 2"));
    assert_eq!(server.calls("POST")[0].json(), json!({"name": "t", "metadata-location": file}));
}
