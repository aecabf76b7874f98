//! A connection to a REST catalog, and the paths in it.

use bytes::Bytes;
use datafusion::common::Result;
use futures::future::BoxFuture;
use http::{Method, StatusCode};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::client::Client;
use crate::storage::Storage;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Debug)]
pub(crate) struct RestCatalog {
    pub(super) client: Arc<Client>,
    /// Empty, or ending in a slash.
    pub(super) prefix: String,
    pub(super) storage: Storage,
    /// Whether the server commits several tables at once.
    pub(super) has_transactions: bool,
    /// Whether it gives a table's credentials without the table.
    pub(super) renews_credentials: bool,
    pub(super) has_views: bool,
}

pub(super) fn levels(namespace: &str) -> Vec<&str> {
    namespace.split('.').collect()
}

pub(super) fn identifier(namespace: &str, name: &str) -> Value {
    json!({"namespace": levels(namespace), "name": name})
}

pub(super) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl RestCatalog {
    /// Loads a table or a namespace, if there is one. Some servers answer 500 for a name that they do not allow, such as
    /// `t$files`. The names that are `listed` then tell that from an outage.
    pub(super) async fn look_up(
        &self,
        path: &str,
        name: &str,
        offers_delegation: bool,
        listed: BoxFuture<'_, Result<Vec<String>>>,
    ) -> Result<Option<Bytes>> {
        let send = |has_odd_name| async move {
            let mut request = self.client.request(Method::GET, path, None);
            request.has_odd_name = has_odd_name;
            if offers_delegation {
                self.client.send_with_offer(request).await
            } else {
                self.client.send(&request).await
            }
        };
        let is_odd = !name.bytes().all(|letter| matches!(letter, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let mut reply = send(is_odd).await;
        if is_odd && reply.as_ref().is_err_and(|failure| failure.status == Some(StatusCode::INTERNAL_SERVER_ERROR)) {
            if listed.await.is_ok_and(|names| names.iter().all(|own| own != name)) {
                return Ok(None);
            }
            reply = send(false).await;
        }
        match reply {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => Ok(None),
            reply => Ok(Some(reply?)),
        }
    }
}
