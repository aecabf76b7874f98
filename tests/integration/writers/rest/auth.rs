//! Bearer tokens, and OAuth2 client credentials.

use itertools::Itertools;
use serde_json::json;

use super::super::bucket::{Bucket, FIRST_ROWS};
use super::super::writer::{assert_error, settle};
use super::catalog::{COMMIT, Catalog, LOAD, TABLE};
use super::server::{Call, Reply, Server};

const GRANT: &str = "POST /v1/oauth/tokens";
const CREDENTIAL: [(&str, &str); 1] = [("credential", "client:pass:word&=")];
const DELETE: &str = "DELETE FROM lake.db.t WHERE id = 1";

/// Hands out `token-1`, `token-2` and so on, and takes only the last, unless `refuse` objects.
async fn guarded(seconds: u32, mut refuse: impl FnMut(&Call) -> Option<u16> + Send + 'static) -> (Server, Bucket) {
    let ((mut catalog, bucket), mut issued) = (Catalog::new().await, 0);
    let server = Server::start(move |call| match refuse(call) {
        Some(status) => Reply::error(status, "refused"),
        None if call.route == GRANT => {
            issued += 1;
            Reply::ok(json!({"access_token": format!("token-{issued}"), "token_type": "bearer", "expires_in": seconds}))
        }
        None if call.token() == Some(&format!("token-{issued}")) => catalog.answer(call),
        None => Reply::error(401, "who are you?"),
    });
    (server, bucket)
}

#[tokio::test]
async fn a_bearer_token_goes_with_every_request() {
    let (server, bucket) = guarded(3600, |_| None).await;
    assert_error(bucket.writer().attempt(&server.create_catalog(&[("token", "stale")])).await, "401");
    assert_eq!(server.calls("").len(), 1);
    assert_eq!(server.client(&bucket, &[("token", "token-0")]).await.run(DELETE).await, "1");
    assert!(server.calls("")[1..].iter().all(|call| call.token() == Some("token-0")));
}

#[tokio::test]
async fn a_credential_buys_one_token_for_as_long_as_it_lasts() {
    let (server, bucket) = guarded(3600, |_| None).await;
    let writer = server.client(&bucket, &[CREDENTIAL[0], ("scope", "PRINCIPAL_ROLE:ALL")]).await;
    writer.run(DELETE).await;
    assert_eq!(writer.rows(TABLE).await, "2:0 3:0 4:0");
    let grant = server.calls(GRANT).into_iter().exactly_one().expect("one grant");
    assert_eq!(grant.headers["content-type"], "application/x-www-form-urlencoded");
    let form = json!({
        "grant_type": "client_credentials", "client_id": "client", "client_secret": "pass:word&=",
        "scope": "PRINCIPAL_ROLE:ALL",
    });
    assert_eq!(json!(grant.form()), form);
}

#[tokio::test]
async fn a_token_whose_time_is_up_is_not_sent() {
    let (server, bucket) = guarded(0, |_| None).await;
    assert_eq!(server.client(&bucket, &CREDENTIAL).await.rows(TABLE).await, FIRST_ROWS);
    let calls = server.calls("GET");
    assert!(calls.len() > 2 && calls.iter().map(Call::token).all_unique(), "{calls:?}");
}

#[tokio::test]
async fn a_refused_token_is_renewed_and_the_commit_sent_again() {
    for status in [401, 419] {
        let (server, bucket) =
            guarded(3600, move |call| (call.route == COMMIT && call.token() == Some("token-1")).then_some(status))
                .await;
        let writer = server.client(&bucket, &CREDENTIAL).await;
        assert_eq!(writer.run(DELETE).await, "1");
        assert_eq!(writer.rows(TABLE).await, "2:0 3:0 4:0");
        assert_eq!((server.calls(GRANT).len(), server.calls(COMMIT).len()), (2, 2), "{status}");
    }
}

#[tokio::test]
async fn a_token_is_renewed_once_for_a_request() {
    let (server, bucket) = guarded(3600, |call| (call.route == LOAD).then_some(401)).await;
    assert_error(server.client(&bucket, &CREDENTIAL).await.attempt(DELETE).await, "401");
    assert_eq!(server.calls(LOAD).iter().take(2).filter_map(Call::token).collect_vec(), ["token-1", "token-2"]);
    assert!(server.calls(GRANT).len() <= 3, "{:?}", server.calls(""));
}

#[tokio::test]
async fn a_commit_for_which_no_token_can_be_had_has_certainly_failed() {
    let mut has_expired = false;
    let refuse = move |call: &Call| {
        has_expired |= call.route == COMMIT;
        has_expired.then_some(if call.route == GRANT { 503 } else { 401 })
    };
    let (server, bucket) = guarded(3600, refuse).await;
    let before = bucket.paths().await;
    let properties = [CREDENTIAL[0], ("rest.client.max-retries", "1")];
    let message = assert_error(server.client(&bucket, &properties).await.attempt(DELETE).await, "oauth/tokens");
    assert!(!message.contains("unknown"), "{message}");
    settle().await;
    assert_eq!(bucket.paths().await, before);
}

#[tokio::test]
async fn another_server_that_issues_tokens_sees_no_header_of_the_catalog() {
    let (server, bucket) = guarded(3600, |_| None).await;
    let issuer = Server::start(|_| Reply::ok(json!({"access_token": "token-0", "token_type": "bearer"})));
    let uri = format!("{}/token", issuer.uri);
    let properties = [CREDENTIAL[0], ("oauth2-server-uri", &uri), ("header.x-api-key", "for the catalog")];
    assert_eq!(server.client(&bucket, &properties).await.rows(TABLE).await, FIRST_ROWS);
    assert!(server.calls("").iter().all(|call| call.headers.contains_key("x-api-key") && call.body.is_empty()));
    let grant = issuer.calls("POST /token").into_iter().exactly_one().expect("one grant");
    assert!(!grant.headers.contains_key("x-api-key"), "{grant:?}");
}

#[tokio::test]
async fn a_token_that_comes_with_the_table_is_used_for_its_commits() {
    let (mut catalog, bucket) = Catalog::new().await;
    catalog.table["config"] = json!({"token": "for-the-table"});
    let server = Server::start(move |call| catalog.answer(call));
    server.client(&bucket, &[("token", "for-the-catalog")]).await.run(DELETE).await;
    assert_eq!(server.calls(COMMIT)[0].token(), Some("for-the-table"));
    assert!(server.calls("GET").iter().all(|call| call.token() == Some("for-the-catalog")));
}
