//! Requests to a cloud, and how long to keep trying.

use std::collections::HashMap;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use datafusion::common::Result;
use futures::TryStreamExt;
use http::header::{CONTENT_LENGTH, RETRY_AFTER};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, ReqwestConnector};
use object_store::{ClientConfigKey, ClientOptions};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::Url;

use crate::runtime::{on_network, pause};

/// Together they wait for about a minute.
const USUAL_RETRIES: u64 = 12;
const RETRY_WAITS_MS: (u64, u64) = (100, 10_000);
/// An address that has never answered is probably wrong.
const RETRIES_TO_FIRST_REPLY: u64 = 3;
/// No try starts later than this after the first.
const LONGEST_PATIENCE: Duration = Duration::from_secs(180);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// A request may take longer by what its body would take at this speed.
const LEAST_BYTES_PER_SECOND: u64 = 64 << 10;
/// In the whole process. Each takes a file descriptor.
static CONNECTIONS: Semaphore = Semaphore::const_new(192);
/// By their options. One takes long to make, and keeps its connections open.
static CLIENTS: LazyLock<Mutex<HashMap<String, HttpClient>>> = LazyLock::new(Mutex::default);

pub(crate) type Reply = http::Response<Bytes>;

/// In a request's extensions: the body of a reply that has more bytes than this is left out.
#[derive(Clone, Copy)]
pub(super) struct LongestBody(pub(super) u64);

#[derive(Clone, Debug)]
pub(crate) struct Http {
    client: HttpClient,
    retries: u64,
    has_answered: Arc<AtomicBool>,
}

impl Http {
    pub(crate) fn new(options: &ClientOptions, retries: Option<u64>) -> Result<Self> {
        let timeout = |options: &ClientOptions| options.get_config_value(&ClientConfigKey::Timeout);
        let mut options = options.clone().with_allow_http(true);
        // It is for a whole request, and many large ones may share a slow line. Silence is timed instead.
        if timeout(&options) == timeout(&ClientOptions::new()) {
            options = options.with_timeout_disabled();
        }
        let (mut clients, key) = (CLIENTS.lock(), format!("{options:?}"));
        let client = clients.get(&key).cloned().map_or_else(|| ReqwestConnector::default().connect(&options), Ok)?;
        clients.insert(key, client.clone());
        Ok(Self { client, retries: retries.unwrap_or(USUAL_RETRIES), has_answered: Arc::default() })
    }

    /// One try. It has the whole reply, so that one which is cut short is an error here.
    pub(crate) async fn exchange(&self, request: HttpRequest) -> Result<Reply, HttpError> {
        let own = self.clone();
        let outcome = on_network(async move { own.exchange_here(request).await }).await;
        outcome.map_err(|error| HttpError::new(HttpErrorKind::Interrupted, error))?
    }

    async fn exchange_here(&self, request: HttpRequest) -> Result<Reply, HttpError> {
        let _turn = CONNECTIONS.acquire().await;
        let longest = request.extensions().get::<LongestBody>().map_or(u64::MAX, |longest| longest.0);
        let sending = Duration::from_secs(request.body().content_length() as u64 / LEAST_BYTES_PER_SECOND);
        let (head, body) = within(LONGEST_SILENCE + sending, self.client.execute(request)).await?.into_parts();
        self.has_answered.store(true, Ordering::Relaxed);
        let length = head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let (mut pieces, mut bytes) = (body.bytes_stream(), Vec::new());
        while length.is_none_or(|length| length <= longest)
            && let Some(piece) = within(LONGEST_SILENCE, pieces.try_next()).await?
        {
            if bytes.is_empty() {
                // The length is only a claim.
                _ = bytes.try_reserve_exact(length.unwrap_or(0) as usize);
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(Reply::from_parts(head, bytes.into()))
    }

    pub(crate) fn tries(&self) -> Tries<'_> {
        Tries { http: self, started: Instant::now(), failures: 0 }
    }

    /// Why no reply came.
    pub(crate) fn cause_of(error: &HttpError) -> String {
        let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
        causes.last().map(ToString::to_string).unwrap_or_default()
    }
}

async fn within<T>(time: Duration, work: impl Future<Output = Result<T, HttpError>>) -> Result<T, HttpError> {
    let silence = || std::io::Error::other(format!("the server was silent for {} seconds", time.as_secs()));
    tokio::time::timeout(time, work).await.map_err(|_| HttpError::new(HttpErrorKind::Timeout, silence()))?
}

/// The tries of one request.
pub(crate) struct Tries<'a> {
    http: &'a Http,
    started: Instant,
    failures: u64,
}

impl Tries<'_> {
    /// Waits after a failure, at least as long as its `reply` asks. `false` if it is time to give up.
    pub(crate) async fn wait(&mut self, reply: Option<&Reply>) -> bool {
        let most = if self.http.has_answered.load(Ordering::Relaxed) { u64::MAX } else { RETRIES_TO_FIRST_REPLY };
        let asked = reply.and_then(retry_after).unwrap_or_default();
        if self.failures >= self.http.retries.min(most) || self.started.elapsed() + asked > LONGEST_PATIENCE {
            return false;
        }
        tokio::join!(tokio::time::sleep(asked), pause(self.failures as u32, RETRY_WAITS_MS));
        self.failures += 1;
        true
    }

    /// The end of a message about the last failure.
    pub(crate) fn summary(&self, reply: Option<&Reply>) -> String {
        match (reply.and_then(retry_after), self.failures) {
            (Some(asked), _) if asked.as_secs() > 0 => format!("; it asks to wait {} seconds", asked.as_secs()),
            (_, 0) => String::new(),
            (_, failures) => format!(" (tried {} times in {} s)", failures + 1, self.started.elapsed().as_secs()),
        }
    }
}

/// The header has a number of seconds, or a time.
fn retry_after(reply: &Reply) -> Option<Duration> {
    let text = reply.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || (chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
    text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(until)
}

/// Only such a URL may be shown in an error.
pub(crate) fn is_plain_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && !url.authority().contains('@') && url.query().is_none()
    }) && text.parse::<http::Uri>().is_ok()
}
