//! A store's request, from its first try to its last.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use http::header::RANGE;
use http::{Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use super::double_slashes;
use super::http::{Http, Reply};
use super::lease::{Grant, Lease};
use crate::runtime::{ErrorKind, message_of, on_network};

/// A short-lived credential may expire again while its request waits.
const MOST_RENEWALS: usize = 3;
const LONGEST_MESSAGE: usize = 300;
/// What S3 says with a 400, and not with a 403, of a credential that is no good.
const BAD_CREDENTIAL_CODES: [&str; 4] = ["ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidAccessKeyId"];

/// What is particular to one cloud.
#[async_trait]
pub(super) trait Cloud: Send + Sync + 'static {
    type Credential: Send + Sync + 'static;

    /// The request may have been signed before.
    async fn sign(&self, request: &mut HttpRequest, credential: Option<&Self::Credential>) -> Result<()>;

    /// Whether the same request may yet succeed, although the reply's status does not say so.
    fn asks_again(&self, _request: &HttpRequest, _reply: &Reply) -> bool {
        false
    }

    /// Whether the reply has shown a better way to send the request.
    fn learns_from(&self, _request: &HttpRequest, _reply: &Reply) -> bool {
        false
    }

    /// What a request has in the place of a credential.
    fn without_credential(&self) -> String {
        "no credential, as the properties or the environment ask".into()
    }
}

/// In the extensions of a HEAD: it is sent as a DELETE, and then answered as if the file had not been there.
#[derive(Clone)]
pub(super) struct Deletion;

pub(super) struct Connector<C: Cloud> {
    pub(super) cloud: Arc<C>,
    pub(super) lease: Option<Lease<C::Credential>>,
    pub(super) retries: Option<u64>,
}

impl<C: Cloud> HttpConnector for Connector<C> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let http = Http::new(options, self.retries)
            .map_err(|error| object_store::Error::Generic { store: "HTTP", source: error.into() })?;
        Ok(HttpClient::new(Transport { http, cloud: Arc::clone(&self.cloud), lease: self.lease.clone() }))
    }
}

struct Transport<C: Cloud> {
    http: Http,
    cloud: Arc<C>,
    lease: Option<Lease<C::Credential>>,
}

#[async_trait]
impl<C: Cloud> HttpService for Transport<C> {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let own = Self { http: self.http.clone(), cloud: Arc::clone(&self.cloud), lease: self.lease.clone() };
        match on_network(async move { own.send(request).await }).await.flatten() {
            Ok(reply) => Ok(reply.map(Into::into)),
            // `object_store` does not repeat a request that has failed in this way.
            Err(error) => Err(HttpError::new(HttpErrorKind::Unknown, ErrorKind::of(&error).cause(message_of(&error)))),
        }
    }
}

impl<C: Cloud> Transport<C> {
    /// Nearly every request may be repeated. A put-if-absent then finds its own file, which its caller expects.
    async fn send(&self, mut request: HttpRequest) -> Result<Reply> {
        double_slashes::restore(&mut request)?;
        let is_deletion = request.extensions().get::<Deletion>().is_some();
        if is_deletion {
            *request.method_mut() = Method::DELETE;
        }
        let may_repeat = !deletes_a_version(&request);
        let (mut tries, mut renewals, mut lessons) = (self.http.tries(), 0..MOST_RENEWALS, 0..2);
        loop {
            let grant = match &self.lease {
                Some(lease) => Some(lease.current().await?),
                None => None,
            };
            let mut signed = request.clone();
            self.cloud.sign(&mut signed, grant.as_ref().map(|grant| &*grant.credential)).await?;
            let mut reply = match self.http.exchange(signed.clone()).await {
                Ok(reply) => reply,
                Err(_) if may_repeat && tries.wait(None).await => continue,
                Err(error) => {
                    return ErrorKind::Unavailable.fail(format!("{}{}", Http::cause_of(&error), tries.summary(None)));
                }
            };
            let status = reply.status();
            let is_busy = matches!(status.as_u16(), 408 | 429 | 500 | 502..=504);
            if (self.cloud.learns_from(&signed, &reply) && lessons.next().is_some())
                || (may_repeat && (is_busy || self.cloud.asks_again(&signed, &reply)) && tries.wait(Some(&reply)).await)
            {
                continue;
            }
            if status == StatusCode::OK && request.headers().contains_key(RANGE) {
                return ErrorKind::Unsupported.fail("the store has sent a whole file in the place of a part of it");
            }
            if is_deletion && status.is_success() {
                *reply.status_mut() = StatusCode::NOT_FOUND;
            }
            // `object_store` has an error of its own for each of these.
            if status.is_success() || matches!(status.as_u16(), 304 | 404 | 409 | 412) {
                return Ok(double_slashes::mark(&request, reply));
            }
            let (kind, mut explanation) = explain(&reply, grant.as_deref());
            if kind == ErrorKind::Denied {
                let name = grant.as_ref().map_or_else(|| self.cloud.without_credential(), |grant| grant.name.clone());
                explanation = format!("{explanation}; the request had {name}");
                if let (Some(lease), Some(grant), Some(_)) = (&self.lease, &grant, renewals.next()) {
                    match lease.replace(grant).await {
                        Ok(true) => continue,
                        Ok(false) => {}
                        Err(error) => explanation += &format!(", which was not renewed: {}", message_of(&error)),
                    }
                }
            }
            return kind.fail(format!("{explanation}{}", tries.summary(Some(&reply))));
        }
    }
}

/// Whether it deletes one `vN.metadata.json`. A table that is created anew may have that name by the second try.
fn deletes_a_version(request: &HttpRequest) -> bool {
    let keys = request.body().as_bytes().filter(|_| double_slashes::deletes_many(request));
    let keys = keys.and_then(|keys| str::from_utf8(keys).ok()).filter(|keys| keys.matches("<Key>").count() == 1);
    let path =
        (request.method() == Method::DELETE).then(|| request.uri().path().replace("%2F", "/").replace("%2E", "."));
    let key = path.as_deref().or(keys.and_then(|keys| element(keys, "Key")));
    key.and_then(|key| key.rsplit_once("/metadata/v")).is_some_and(|(_, name)| name.contains(".metadata.json"))
}

/// The rest of an error's body may quote the request, with its token.
fn explain<T>(reply: &Reply, grant: Option<&Grant<T>>) -> (ErrorKind, String) {
    let body = String::from_utf8_lossy(reply.body());
    let [code, message] = ["Code", "Message"].map(|tag| element(&body, tag));
    let kind = match reply.status().as_u16() {
        401 | 403 => ErrorKind::Denied,
        400 if code.is_some_and(|code| BAD_CREDENTIAL_CODES.contains(&code)) => ErrorKind::Denied,
        405 | 501 => ErrorKind::Unsupported,
        416 => ErrorKind::Corrupt,
        _ => ErrorKind::Unavailable,
    };
    let said = code.into_iter().chain(message.and_then(|message| message.lines().next()));
    let text = said.fold(reply.status().to_string(), |text, part| format!("{text}: {}", part.trim_end_matches('.')));
    (kind, grant.map_or(text.clone(), |grant| grant.redact(&text)).chars().take(LONGEST_MESSAGE).collect())
}

/// The text of the first XML element of this name.
pub(super) fn element<'a>(xml: &'a str, tag: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0)
}

impl<C: Cloud> fmt::Debug for Connector<C> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Connector")
    }
}

impl<C: Cloud> fmt::Debug for Transport<C> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Transport")
    }
}
