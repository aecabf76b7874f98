//! Bearer tokens, OAuth2 client credentials and SigV4.

use std::time::{Duration, Instant};

use datafusion::common::Result;
use serde::Deserialize;
use tokio::sync::Mutex;
use url::form_urlencoded;

use super::failure::Failure;
use crate::runtime::choose;
use crate::storage::{AwsSigner, Properties};

/// A token is renewed after this share of its life.
const USED_LIFE: f64 = 0.9;

pub(super) struct Tokens {
    /// Where to ask for a token, and the form to send.
    source: Option<(String, String)>,
    token: Mutex<Option<Token>>,
}

struct Token {
    text: String,
    renew_at: Option<Instant>,
}

#[derive(Deserialize)]
pub(super) struct Grant {
    access_token: String,
    expires_in: Option<u32>,
}

impl Tokens {
    pub(super) fn new(properties: &Properties, base: &str) -> Result<Self> {
        let kind = properties.first(["rest.auth.type", "auth.type"]).unwrap_or("oauth2");
        if choose("rest.auth.type", kind, &["oauth2", "sigv4", "none", "noop"])?.starts_with("no") {
            return Ok(Self { source: None, token: Mutex::new(None) });
        }
        let source = properties.get("credential").map(|credential| {
            let (id, secret) = credential.split_once(':').map_or((None, credential), |(id, secret)| (Some(id), secret));
            let form = form_urlencoded::Serializer::new(String::new())
                .append_pair("grant_type", "client_credentials")
                .extend_pairs(id.map(|id| ("client_id", id)))
                .append_pair("client_secret", secret)
                .append_pair("scope", properties.get("scope").unwrap_or("catalog"))
                .extend_pairs(properties.iter().filter(|(key, _)| matches!(*key, "audience" | "resource")))
                .finish();
            (properties.get("oauth2-server-uri").map_or(format!("{base}/oauth/tokens"), String::from), form)
        });
        let token = properties.get("token").map(|text| Token { text: text.trim().into(), renew_at: None });
        Ok(Self { source, token: Mutex::new(token) })
    }

    /// `request` sends a form to a URL.
    pub(super) async fn current<F>(&self, request: impl FnOnce(String, String) -> F) -> Result<Option<String>, Failure>
    where
        F: Future<Output = Result<Grant, Failure>>,
    {
        let mut token = self.token.lock().await;
        let is_due = token.as_ref().is_none_or(|token| token.renew_at.is_some_and(|at| at <= Instant::now()));
        if let (true, Some((url, form))) = (is_due, &self.source) {
            let asked = Instant::now();
            let grant = request(url.clone(), form.clone()).await?;
            let life = grant.expires_in.map(|seconds| Duration::from_secs(seconds.into()).mul_f64(USED_LIFE));
            *token = Some(Token { text: grant.access_token, renew_at: life.map(|life| asked + life) });
        }
        Ok(token.as_ref().map(|token| token.text.clone()))
    }

    /// Which token requests have, for a message.
    pub(super) fn name(&self) -> &'static str {
        match self.source {
            Some(_) => "a token for the catalog's property 'credential'",
            None => "the catalog's property 'token'",
        }
    }

    /// Drops a token that was refused, if another can be had.
    pub(super) async fn forget(&self) -> bool {
        self.token.lock().await.take_if(|_| self.source.is_some());
        self.source.is_some()
    }
}

/// `None` unless the properties ask for SigV4. Keys are found as for S3, unless the catalog has its own.
pub(super) fn signer(properties: &Properties) -> Result<Option<AwsSigner>> {
    let says = |key, value: &str| properties.get(key).is_some_and(|own| own.eq_ignore_ascii_case(value));
    let service = properties.get("rest.signing-name").unwrap_or("execute-api");
    let signer = || AwsSigner::new(properties, &["rest", "s3", "client"], service, "rest.signing-region");
    (says("rest.sigv4-enabled", "true") || says("rest.auth.type", "sigv4")).then(signer).transpose()
}
