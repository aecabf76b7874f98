//! What a REST catalog gives to reach a table's files: credentials, or a signature for each request.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, headers_of};
use crate::storage::{Properties, Vended, Vendor, is_plain_url};

/// The properties that name the place where credentials are renewed.
const RENEWAL_ENDPOINTS: [&str; 3] = [
    "client.refresh-credentials-endpoint",
    "gcs.oauth2.refresh-credentials-endpoint",
    "adls.refresh-credentials-endpoint",
];

/// The part of a loaded table that is about its files.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Delegation {
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
    remote_signing_config: Option<Signing>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

#[derive(Deserialize)]
struct Signing {
    properties: Option<BTreeMap<String, String>>,
    headers: Option<BTreeMap<String, Vec<String>>>,
}

impl Delegation {
    pub(super) fn setting(&self, key: &str) -> Option<&str> {
        self.config.as_ref()?.get(key)
    }

    pub(super) fn vended(&self) -> Vended {
        let credentials = self.storage_credentials.iter().flatten();
        let general = self.config.iter().map(|config| (String::new(), config.clone()));
        general.chain(credentials.map(|own| (own.prefix.clone(), own.config.clone()))).collect()
    }
}

/// It holds no store, since stores hold it.
pub(super) struct TableVendor {
    pub(super) client: Arc<Client>,
    pub(super) path: String,
    pub(super) delegation: Delegation,
    pub(super) has_endpoint: bool,
    /// For a table that is only staged, and so cannot be loaded: the path and the body that stage it again.
    pub(super) staging: Option<(String, Value)>,
}

impl TableVendor {
    fn setting(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.delegation.setting(key)).or_else(|| self.client.properties.first(keys))
    }

    /// `endpoint` is a URL, or a path below `root`, which by default is the catalog's `uri`.
    fn resolve(&self, root: Option<&str>, endpoint: &str) -> Result<String> {
        let root = root.unwrap_or(self.client.base.trim_end_matches("/v1")).trim_end_matches('/');
        let url = if endpoint.contains("://") {
            endpoint.into()
        } else {
            format!("{root}/{}", endpoint.trim_start_matches('/'))
        };
        match is_plain_url(url.split('?').next().unwrap_or_default()) && url.parse::<http::Uri>().is_ok() {
            true => Ok(url),
            false => plan_err!("{} names an endpoint that is not a URL", self.name()),
        }
    }

    async fn ask(&self, request: super::client::Request) -> Result<Vended> {
        let reply = self.client.send_with_offer(request).await?;
        Ok(self.client.decode::<Delegation>("a request for credentials", &reply)?.vended())
    }
}

#[async_trait]
impl Vendor for TableVendor {
    fn name(&self) -> String {
        format!("the catalog for {}/{}", self.client.base, self.path)
    }

    async fn renew(&self) -> Result<Vended> {
        let client = &self.client;
        let own = format!("v1/{}/credentials", self.path);
        if let Some(endpoint) = self.setting(&RENEWAL_ENDPOINTS).or(self.has_endpoint.then_some(&own)) {
            match self.ask(client.request_to(Method::GET, self.resolve(None, endpoint)?, None)).await {
                Ok(vended) if !vended.is_empty() => return Ok(vended),
                outcome => log::debug!("got no credentials from {endpoint}: {:?}", outcome.err()),
            }
        }
        match (self.ask(client.request(Method::GET, &self.path, None)).await, &self.staging) {
            (Err(_), Some((path, body))) => self.ask(client.request(Method::POST, path, Some(body))).await,
            (outcome, _) => outcome,
        }
    }

    async fn sign(&self, mut question: Value) -> Result<Value> {
        let (root, signing) = (self.setting(&["signer.uri", "s3.signer.uri"]), &self.delegation.remote_signing_config);
        // Servers from before the endpoint was part of the specification have one for all tables.
        let usual = match root.is_some() && signing.is_none() {
            true => "v1/aws/s3/sign".into(),
            false => format!("v1/{}/sign", self.path),
        };
        let url = self.resolve(root, self.setting(&["signer.endpoint", "s3.signer.endpoint"]).unwrap_or(&usual))?;
        if let Some(properties) = signing.as_ref().and_then(|signing| signing.properties.as_ref()) {
            question["properties"] = json!(properties);
        }
        let mut request = self.client.request_to(Method::POST, url, Some(&question));
        let headers = signing.iter().flat_map(|signing| &signing.headers).flatten();
        request.headers = headers_of(headers.map(|(name, values)| (name.as_str(), values.join(", "))))?;
        (request.token, request.is_repeatable) = (self.delegation.setting("token").map(String::from), true);
        Ok(self.client.decode("a request for a signature", &self.client.send(&request).await?)?)
    }
}
