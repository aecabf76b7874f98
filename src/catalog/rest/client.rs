//! Requests to a REST catalog.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{HttpErrorKind, HttpRequest};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::auth::{Grant, Tokens, signer};
use super::failure::{Failure, TOKEN_EXPIRED};
use crate::runtime::{ErrorKind, message_of};
use crate::storage::{AwsSigner, Http, Properties, Reply, is_plain_url, required};

const LONGEST_MESSAGE: usize = 500;
const DELEGATION: &str = "x-iceberg-access-delegation";
/// The ways to a table's files that a request offers to take. A server that has none may refuse the request.
const OFFERS: [Option<&str>; 3] = [Some("vended-credentials,remote-signing"), Some("vended-credentials"), None];

pub(super) struct Client {
    /// It ends in `/v1`.
    pub(super) base: String,
    pub(super) properties: Properties,
    http: Http,
    headers: HeaderMap,
    tokens: Tokens,
    signer: Option<AwsSigner>,
    /// The first of `OFFERS` that the server is not known to refuse.
    offer: AtomicUsize,
}

#[derive(Clone)]
pub(super) struct Request {
    method: Method,
    url: String,
    /// A content type and a text.
    body: Option<(&'static str, String)>,
    pub(super) headers: HeaderMap,
    /// It stands in for the catalog's.
    pub(super) token: Option<String>,
    /// Whether it changes nothing, so that it can be sent again whatever became of it.
    pub(super) is_repeatable: bool,
    /// Whether a 500 may be the server's way to refuse a name, and so is not worth waiting out.
    pub(super) has_odd_name: bool,
}

/// A failure, and what it shows about another try.
struct Setback {
    failure: Failure,
    reply: Option<Reply>,
    has_new_keys: bool,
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
        let headers =
            headers_of(properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value))))?;
        let http = Http::new(&ClientOptions::new(), properties.number("rest.client.max-retries")?)?;
        let (tokens, signer) = (Tokens::new(&properties, &base)?, signer(&properties)?);
        let offer = AtomicUsize::new(if headers.contains_key(DELEGATION) { OFFERS.len() - 1 } else { 0 });
        Ok(Self { base, properties, http, headers, tokens, signer, offer })
    }

    pub(super) fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Request {
        self.request_to(method, format!("{}/{path}", self.base), body)
    }

    pub(super) fn request_to(&self, method: Method, url: String, body: Option<&Value>) -> Request {
        let body = body.map(|body| ("application/json", body.to_string()));
        let is_repeatable = method == Method::GET;
        Request { is_repeatable, has_odd_name: false, method, url, body, headers: HeaderMap::new(), token: None }
    }

    pub(super) async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Bytes, Failure> {
        self.send(&self.request(method, path, body)).await
    }

    /// For a request whose reply may bring the way to a table's files.
    pub(super) async fn send_with_offer(&self, mut request: Request) -> Result<Bytes, Failure> {
        let (mut offer, mut is_of_table) = (self.offer.load(Ordering::Relaxed), false);
        loop {
            request.headers.remove(DELEGATION);
            request.headers.extend(
                OFFERS[offer].map(|offer| (http::HeaderName::from_static(DELEGATION), HeaderValue::from_static(offer))),
            );
            match self.send(&request).await {
                Err(failure) if OFFERS[offer].is_some() && failure.may_be_of_form() => offer += 1,
                // A user may have the right to a table, and none to its credentials.
                Err(failure) if OFFERS[offer].is_some() && failure.is(StatusCode::FORBIDDEN) => {
                    (offer, is_of_table) = (OFFERS.len() - 1, true);
                }
                Ok(reply) if !is_of_table => {
                    self.offer.store(offer, Ordering::Relaxed);
                    return Ok(reply);
                }
                outcome => return outcome,
            }
        }
    }

    /// Renews credentials, and repeats what is safe to repeat.
    pub(super) async fn send(&self, request: &Request) -> Result<Bytes, Failure> {
        let mut request = request.clone();
        let (given, mut may_renew, mut was_in_doubt) = (request.token.take(), true, false);
        let mut tries = self.http.tries();
        loop {
            let own = self.tokens.current(|url, form| self.request_token(url, form)).await;
            // A table's token comes only with the table, so once it is refused the catalog's must do.
            request.token = given
                .clone()
                .filter(|_| may_renew)
                .or(own.map_err(|failure| Failure { is_in_doubt: was_in_doubt, ..failure })?);
            let token_name = if may_renew && given.is_some() { "the table's token" } else { self.tokens.name() };
            let Setback { mut failure, reply, has_new_keys } = match self.send_once(&request, token_name).await {
                Ok(reply) => return Ok(reply),
                Err(setback) => *setback,
            };
            was_in_doubt |= failure.is_in_doubt && !request.is_repeatable;
            let is_expired = matches!(failure.status.map(|status| status.as_u16()), Some(401 | TOKEN_EXPIRED));
            if may_renew && (has_new_keys || (is_expired && (self.tokens.forget().await || given.is_some()))) {
                may_renew = false;
            } else if !(may_repeat(&request, &failure, reply.as_ref()) && tries.wait(reply.as_ref()).await) {
                failure.message += &tries.summary(reply.as_ref());
                return Err(Failure { is_in_doubt: was_in_doubt, ..failure });
            }
        }
    }

    async fn request_token(&self, url: String, form: String) -> Result<Grant, Failure> {
        let body = Some(("application/x-www-form-urlencoded", form));
        let request = Request { body, is_repeatable: true, ..self.request_to(Method::POST, url, None) };
        let mut tries = self.http.tries();
        loop {
            let Setback { failure, reply, .. } = match self.send_once(&request, "").await {
                Ok(reply) => return self.decode("a request for a token", &reply),
                Err(setback) => *setback,
            };
            if !(may_repeat(&request, &failure, reply.as_ref()) && tries.wait(reply.as_ref()).await) {
                let message = format!("cannot get {}: {}", self.tokens.name(), failure.message);
                return Err(Failure { message, ..failure }.beforehand());
            }
        }
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.decode(path, &self.call(Method::GET, path, None).await?)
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

    fn encode(&self, Request { method, url, body, headers, token, .. }: &Request) -> Result<HttpRequest, http::Error> {
        let mut request = http::Request::builder().method(method).uri(url);
        // Another server, which only issues tokens, must not see the catalog's headers.
        let is_own = url.strip_prefix(self.base.as_str()).is_some_and(|path| path.starts_with('/'));
        for (name, value) in self.headers.iter().filter(|(_, value)| is_own && !value.is_empty()).chain(headers) {
            request = request.header(name, value);
        }
        if let Some(token) = token {
            // A signature takes the usual place.
            let name = if self.signer.is_some() { "original-authorization" } else { AUTHORIZATION.as_str() };
            request = request.header(name, format!("Bearer {token}"));
        }
        if let Some((content_type, _)) = body {
            request = request.header(CONTENT_TYPE, *content_type);
        }
        request.body(body.clone().map(|(_, text)| text).unwrap_or_default().into())
    }

    /// `token_name` is empty for a request that needs no token.
    async fn send_once(&self, request: &Request, token_name: &str) -> Result<Bytes, Box<Setback>> {
        let Request { method, url, token, .. } = request;
        let unsent =
            |kind, message| Setback { failure: Failure::unsent(kind, message), reply: None, has_new_keys: false };
        let invalid = |error| unsent(ErrorKind::Invalid, format!("cannot make a request to {url}: {error}"));
        let (mut encoded, mut signature) = (self.encode(request).map_err(invalid)?, None);
        if let Some(signer) = &self.signer {
            let signed = signer.sign(&mut encoded).await;
            signature = Some(signed.map_err(|error| unsent(ErrorKind::of(&error), message_of(&error)))?);
        }
        let (reply, is_in_doubt, mut cause) = match self.http.exchange(encoded).await {
            Ok(reply) if reply.status().is_success() => return Ok(reply.into_body()),
            Ok(reply) => {
                let (status, cause) = (reply.status(), format!("{}: {}", reply.status(), explanation(reply.body())));
                let is_refusal = (status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT)
                    || status == StatusCode::NOT_IMPLEMENTED;
                (Some(reply), !is_refusal, cause)
            }
            Err(error) => (None, error.kind() != HttpErrorKind::Connect, Http::cause_of(&error)),
        };
        cause = token.iter().filter(|token| !token.is_empty()).fold(cause, |cause, token| cause.replace(token, "***"));
        cause = signature.iter().fold(cause, |cause, signature| signature.redact(&cause));
        cause = self.properties.redact(&cause).chars().take(LONGEST_MESSAGE).collect();
        let mut failure =
            Failure::sent(reply.as_ref().map(Reply::status), is_in_doubt, format!("{method} {url} failed: {cause}"));
        let mut has_new_keys = false;
        if failure.kind == ErrorKind::Denied && !token_name.is_empty() {
            let name = match (&signature, token) {
                (Some(signature), _) => signature.name(),
                (None, Some(_)) => token_name,
                (None, None) if self.headers.contains_key(AUTHORIZATION) => "the property 'header.Authorization'",
                (None, None) => "no credential: the catalog has neither a 'token' nor a 'credential'",
            };
            failure.message += &format!("; the request had {name}");
            has_new_keys = match &signature {
                Some(signature) => signature.is_replaced().await,
                None => false,
            };
        }
        Err(Setback { failure, reply, has_new_keys }.into())
    }
}

/// The specification lets a change be sent again after a 503 only if the reply says when.
fn may_repeat(request: &Request, failure: &Failure, reply: Option<&Reply>) -> bool {
    let is_invited = reply.is_some_and(|reply| {
        reply.status() == StatusCode::SERVICE_UNAVAILABLE && reply.headers().contains_key(RETRY_AFTER)
    });
    let is_refusal = request.has_odd_name && failure.status == Some(StatusCode::INTERNAL_SERVER_ERROR);
    failure.kind == ErrorKind::Unavailable
        && !is_refusal
        && (request.is_repeatable || !failure.is_in_doubt || is_invited)
}

pub(super) fn headers_of<'a>(pairs: impl Iterator<Item = (&'a str, impl AsRef<str>)>) -> Result<HeaderMap> {
    let header = |(name, value): (&str, _)| {
        let header =
            name.parse::<http::HeaderName>().ok().zip(AsRef::<str>::as_ref(&value).parse::<HeaderValue>().ok());
        header.ok_or_else(|| plan_datafusion_err!("'header.{name}' cannot be an HTTP header"))
    };
    pairs.map(header).collect()
}

/// The message of an Iceberg, OAuth or AWS error, or else the reply as it is.
fn explanation(reply: &[u8]) -> String {
    let json: Value = serde_json::from_slice(reply).unwrap_or_default();
    let places =
        [&json["error"]["message"], &json["error_description"], &json["error"], &json["message"], &json["Message"]];
    places.into_iter().find_map(Value::as_str).map_or_else(|| String::from_utf8_lossy(reply).into(), String::from)
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.base)
    }
}
