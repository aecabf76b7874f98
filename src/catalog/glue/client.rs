//! Requests to Glue.

use std::collections::HashSet;
use std::fmt;

use datafusion::common::{DataFusionError, Result, plan_err};
use http::header::CONTENT_TYPE;
use object_store::ClientOptions;
use object_store::client::{HttpErrorKind, HttpRequest};
use serde_json::{Value, json};

use super::entry::Entry;
use crate::runtime::{ErrorKind, message_of};
use crate::storage::{AwsSigner, Http, Properties, Reply, is_plain_url};

const LONGEST_MESSAGE: usize = 500;

pub(super) struct Client {
    http: Http,
    signer: AwsSigner,
    /// The account's own, unless one is given.
    catalog_id: Option<String>,
}

pub(super) struct Failure {
    pub(super) kind: ErrorKind,
    /// Whether Glue may have acted on the request.
    pub(super) is_in_doubt: bool,
    message: String,
}

impl Client {
    pub(super) fn new(properties: &Properties) -> Result<Self> {
        let signer = AwsSigner::new(properties, &["glue", "client"], "glue", "glue.region")?;
        if !is_plain_url(&signer.endpoint) {
            return plan_err!("'glue.endpoint' must be a URL that starts with http:// or https://");
        }
        let http = Http::new(&ClientOptions::new(), properties.number("glue.max-retries")?)?;
        Ok(Self { http, signer, catalog_id: properties.get("glue.id").map(String::from) })
    }

    /// The items under `key` on every page.
    pub(super) async fn list(&self, action: &str, mut body: Value, key: &str) -> Result<Vec<Value>, Failure> {
        let (mut items, mut tokens) = (vec![], HashSet::new());
        loop {
            let page = self.call(action, body.clone()).await?;
            items.extend(page[key].as_array().into_iter().flatten().cloned());
            match page["NextToken"].as_str().filter(|token| !token.is_empty()) {
                None => return Ok(items),
                Some(token) if tokens.insert(token.to_owned()) => body["NextToken"] = token.into(),
                Some(_) => {
                    return Err(self.failure(action, ErrorKind::Other, "it gives the same page again and again"));
                }
            }
        }
    }

    /// A change is sent again only if it certainly had no effect.
    pub(super) async fn call(&self, action: &str, body: Value) -> Result<Value, Failure> {
        self.call_while(action, body, None).await
    }

    /// Updates a table that is `entry`. It is sent again only while that holds: a table that was dropped and created
    /// again counts its versions anew, so Glue would take the old number.
    pub(super) async fn update(&self, body: Value, entry: &Entry) -> Result<Value, Failure> {
        self.call_while("UpdateTable", body, Some(entry)).await
    }

    async fn call_while(&self, action: &str, mut body: Value, entry: Option<&Entry>) -> Result<Value, Failure> {
        if let Some(id) = &self.catalog_id {
            body["CatalogId"] = id.as_str().into();
        }
        let is_read = action.starts_with("Get");
        let is_repeatable = is_read || entry.is_some();
        let (mut tries, mut was_in_doubt, mut renewals) = (self.http.tries(), false, 0..2);
        loop {
            let (mut failure, reply, has_new_keys) = match self.call_once(action, &body).await {
                Ok(answer) => return Ok(answer),
                Err(setback) => *setback,
            };
            was_in_doubt |= failure.is_in_doubt && !is_read;
            let may_repeat = failure.kind == ErrorKind::Unavailable && (is_repeatable || !failure.is_in_doubt);
            if !((has_new_keys && renewals.next().is_some()) || (may_repeat && tries.wait(reply.as_ref()).await)) {
                failure.message += &tries.summary(reply.as_ref());
                return Err(Failure { is_in_doubt: was_in_doubt, ..failure });
            }
            if let Some(entry) = entry {
                let look = self.call("GetTable", json!({"DatabaseName": body["DatabaseName"], "Name": entry.name()}));
                let failure = match Box::pin(look).await.map(|mut found| Entry(found["Table"].take())) {
                    Ok(now) if now.metadata_file() == entry.metadata_file() => continue,
                    Ok(_) => self.failure(action, ErrorKind::Conflict, "the table has changed meanwhile"),
                    Err(failure) => failure,
                };
                return Err(Failure { is_in_doubt: was_in_doubt, ..failure });
            }
        }
    }

    /// A failure comes with its reply, and with whether the next try would have other keys.
    async fn call_once(&self, action: &str, body: &Value) -> Result<Value, Box<(Failure, Option<Reply>, bool)>> {
        let unsent = |kind, cause: String| (self.failure(action, kind, &cause), None, false);
        let request = http::Request::post(&self.signer.endpoint)
            .header(CONTENT_TYPE, "application/x-amz-json-1.1")
            .header("x-amz-target", format!("AWSGlue.{action}"));
        let mut request: HttpRequest =
            request.body(body.to_string().into()).map_err(|error| unsent(ErrorKind::Invalid, error.to_string()))?;
        let signature = self.signer.sign(&mut request).await;
        let signature = signature.map_err(|error| unsent(ErrorKind::of(&error), message_of(&error)))?;
        let reply = self.http.exchange(request).await.map_err(|error| {
            let failure = self.failure(action, ErrorKind::Unavailable, &Http::cause_of(&error));
            (Failure { is_in_doubt: error.kind() != HttpErrorKind::Connect, ..failure }, None, false)
        })?;
        let (status, answer) = (reply.status(), serde_json::from_slice::<Value>(reply.body()).unwrap_or_default());
        if status.is_success() && (answer.is_object() || !action.starts_with("Get")) {
            return Ok(answer);
        }
        let in_header = reply.headers().get("x-amzn-errortype").and_then(|name| name.to_str().ok()?.split(':').next());
        let name = answer["__type"].as_str().and_then(|name| name.rsplit('#').next()).or(in_header).unwrap_or_default();
        let (kind, is_in_doubt) = meaning(status.as_u16(), name);
        let said = answer["Message"].as_str().or(answer["message"].as_str()).and_then(|text| text.lines().next());
        let cause = [name].into_iter().chain(said).filter(|part| !part.is_empty());
        let cause = cause.fold(status.to_string(), |text, part| format!("{text}: {part}"));
        let mut cause: String = signature.redact(&cause).chars().take(LONGEST_MESSAGE).collect();
        if kind == ErrorKind::Denied {
            cause += &format!("; the request had {}", signature.name());
        }
        let has_new_keys = kind == ErrorKind::Denied && signature.is_replaced().await;
        Err((Failure { is_in_doubt, ..self.failure(action, kind, &cause) }, Some(reply), has_new_keys).into())
    }

    fn failure(&self, action: &str, kind: ErrorKind, cause: &str) -> Failure {
        Failure { kind, is_in_doubt: false, message: format!("{action} in {self:?} failed: {cause}") }
    }
}

/// The kind of an error, and whether the request may have had its effect. Glue answers nearly all with a 400.
fn meaning(status: u16, name: &str) -> (ErrorKind, bool) {
    match (status, name.trim_end_matches("Exception")) {
        (_, "EntityNotFound") => (ErrorKind::NotFound, false),
        (_, "AlreadyExists") => (ErrorKind::AlreadyExists, false),
        (_, "ConcurrentModification") => (ErrorKind::Conflict, false),
        (429, _) | (_, "Throttling" | "TooManyRequests" | "RequestLimitExceeded") => (ErrorKind::Unavailable, false),
        (408 | 500.., _)
        | (_, "InternalService" | "InternalFailure" | "OperationTimeout" | "FederationSourceRetryable") => {
            (ErrorKind::Unavailable, true)
        }
        (401 | 403, _)
        | (_, "AccessDenied" | "ExpiredToken" | "UnrecognizedClient" | "InvalidSignature" | "InvalidClientTokenId") => {
            (ErrorKind::Denied, false)
        }
        _ => (ErrorKind::Invalid, false),
    }
}

impl From<Failure> for DataFusionError {
    fn from(Failure { kind, is_in_doubt, message }: Failure) -> Self {
        match is_in_doubt {
            true => ErrorKind::OutcomeUnknown.error(format!("{message}; it may have taken effect")),
            false => kind.error(message),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let id = self.catalog_id.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
        write!(f, "the Glue catalog{id} at {}", self.signer.endpoint)
    }
}
