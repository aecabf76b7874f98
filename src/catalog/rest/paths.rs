//! A connection to a REST catalog, and the paths in it.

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
