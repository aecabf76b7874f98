//! Requests to a REST catalog.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpErrorKind, HttpRequest};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::auth::{Grant, Signer, Tokens};
use super::failure::{Failure, TOKEN_EXPIRED};
use crate::runtime::{ErrorKind, pause};
use crate::storage::{Properties, connector, required};

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const RETRIES: u32 = 3;
const RETRY_WAITS_MS: (u64, u64) = (100, 2000);
const LONGEST_MESSAGE: usize = 500;

pub(super) struct Client {
    /// It ends in `/v1`.
    pub(super) base: String,
    pub(super) properties: Properties,
    http: HttpClient,
    headers: HeaderMap,
    tokens: Tokens,
    signer: Option<Signer>,
}

impl Client {
    pub(super) fn new(properties: Properties) -> Result<Self> {
        let uri = required(&properties, "a REST", "uri")?;
        if !is_plain_url(uri) || !properties.get("oauth2-server-uri").is_none_or(is_plain_url) {
            return plan_err!(
                "the 'uri' and 'oauth2-server-uri' of a REST catalog are http:// or https:// URLs with no user, password or query"
            );
        }
        let base = format!("{}/v1", uri.trim_end_matches('/').trim_end_matches("/v1"));
        let mut headers = HeaderMap::new();
        headers.insert("x-iceberg-access-delegation", HeaderValue::from_static("vended-credentials"));
        for (name, value) in properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value))) {
            let invalid = || plan_datafusion_err!("'header.{name}' cannot be an HTTP header");
            headers.insert(
                name.parse::<http::HeaderName>().map_err(|_| invalid())?,
                value.parse().map_err(|_| invalid())?,
            );
        }
        let http = connector()?.connect(&ClientOptions::new().with_allow_http(true).with_timeout(LONGEST_WAIT))?;
        let (tokens, signer) = (Tokens::new(&properties, &base), Signer::new(&properties)?);
        Ok(Self { base, properties, http, headers, tokens, signer })
    }

    /// Repeats what is safe to repeat. `token` stands in for the catalog's.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        token: Option<&str>,
    ) -> Result<Bytes, Failure> {
        let (url, mut has_renewed) = (format!("{}/{path}", self.base), false);
        let body = body.map(|body| ("application/json", body.to_string()));
        let mut failures = 0;
        loop {
            let own = self.tokens.current(|url, form| self.request_token(url, form)).await?;
            let failure = match self.send_once(&method, &url, body.clone(), token.or(own.as_deref())).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let status = failure.status.map(|status| status.as_u16());
            if matches!(status, Some(401 | TOKEN_EXPIRED)) && !has_renewed && self.tokens.forget().await {
                has_renewed = true;
            } else if failures < RETRIES && (status == Some(429) || (method == Method::GET && failure.is_in_doubt)) {
                pause(failures, RETRY_WAITS_MS).await;
                failures += 1;
            } else {
                return Err(failure);
            }
        }
    }

    async fn request_token(&self, url: String, form: String) -> Result<Grant, Failure> {
        let body = Some(("application/x-www-form-urlencoded", form));
        let reply = self.send_once(&Method::POST, &url, body, None).await.map_err(Failure::beforehand)?;
        self.decode("a request for a token", &reply)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.decode(path, &self.send(Method::GET, path, None, None).await?)
    }

    /// The error quotes nothing, since replies hold credentials.
    pub(super) fn decode<T: DeserializeOwned>(&self, what: &str, reply: &[u8]) -> Result<T, Failure> {
        serde_json::from_slice(reply).map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            Failure::unsent(
                ErrorKind::Other,
                format!("the reply of {} to {what} is not as Iceberg's REST API says, at {place}", self.base),
            )
        })
    }

    /// `body` is a content type and a text.
    async fn send_once(
        &self,
        method: &Method,
        url: &str,
        body: Option<(&'static str, String)>,
        token: Option<&str>,
    ) -> Result<Bytes, Failure> {
        let mut request = http::Request::builder().method(method).uri(url);
        // Another server, which only issues tokens, must not see the catalog's headers.
        let is_own = url.strip_prefix(self.base.as_str()).is_some_and(|path| path.starts_with('/'));
        for (name, value) in self.headers.iter().filter(|_| is_own) {
            request = request.header(name, value);
        }
        if let Some(token) = token {
            // A signature takes the usual place.
            let name = if self.signer.is_some() { "original-authorization" } else { AUTHORIZATION.as_str() };
            request = request.header(name, format!("Bearer {token}"));
        }
        if let Some((content_type, _)) = &body {
            request = request.header(CONTENT_TYPE, *content_type);
        }
        let mut request: HttpRequest = request
            .body(body.map(|(_, text)| text).unwrap_or_default().into())
            .map_err(|error| Failure::unsent(ErrorKind::Invalid, format!("cannot make a request to {url}: {error}")))?;
        if let Some(signer) = &self.signer {
            signer
                .sign(&mut request)
                .await
                .map_err(|error| Failure::unsent(ErrorKind::Denied, error.strip_backtrace()))?;
        }
        let exchange = async {
            let reply = self.http.execute(request).await?;
            Ok::<_, object_store::client::HttpError>((reply.status(), reply.into_body().bytes().await?))
        };
        let (status, is_in_doubt, cause) = match exchange.await {
            Ok((status, reply)) if status.is_success() => return Ok(reply),
            Ok((status, reply)) => {
                let is_refusal = status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT;
                (Some(status), !is_refusal, format!("{status}: {}", explanation(&reply)))
            }
            Err(error) => {
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                (
                    None,
                    error.kind() != HttpErrorKind::Connect,
                    causes.last().map(ToString::to_string).unwrap_or_default(),
                )
            }
        };
        let cause = token.filter(|token| !token.is_empty()).map_or(cause.clone(), |token| cause.replace(token, "***"));
        let cause: String = self.properties.redact(&cause).chars().take(LONGEST_MESSAGE).collect();
        Err(Failure::sent(status, is_in_doubt, format!("{method} {url} failed: {cause}")))
    }
}

/// Only such a URL may be shown in an error.
fn is_plain_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && !url.authority().contains('@') && url.query().is_none()
    })
}

/// The message of an Iceberg or OAuth error, or else the reply as it is.
fn explanation(reply: &[u8]) -> String {
    let json: Value = serde_json::from_slice(reply).unwrap_or_default();
    let message = [&json["error"]["message"], &json["error_description"], &json["error"], &json["message"]]
        .into_iter()
        .find_map(Value::as_str);
    message.map_or_else(|| String::from_utf8_lossy(reply).into(), String::from)
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.base)
    }
}
