//! Credentials that are fetched when they are first needed, and again before they expire.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use datafusion::common::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::CredentialProvider;
use parking_lot::Mutex;

use crate::runtime::{ErrorKind, message_of, on_network};
use crate::storage::access::Access;
use crate::storage::properties::Properties;

/// AWS's keys, with the time at which they expire and where they come from.
pub(super) type Found = (object_store::aws::AwsCredential, Option<SystemTime>, String);

/// A credential is renewed when this much of its life is left, or a third.
const LONGEST_MARGIN: Duration = Duration::from_secs(300);
/// For a source that gives the same dying credential again.
const SHORTEST_USE: Duration = Duration::from_millis(200);
/// For one that `object_store` renews by itself, and caches.
const BORROWED_LIFE: Duration = Duration::from_secs(60);

pub(super) struct Grant<T> {
    pub(super) credential: Arc<T>,
    /// Which one it is, and where it comes from.
    pub(super) name: String,
    secrets: Vec<String>,
    expires: Option<SystemTime>,
}

impl<T> Grant<T> {
    pub(super) fn new(credential: Arc<T>, name: String, secrets: Vec<String>) -> Result<Self> {
        // Signing would panic.
        if secrets.iter().any(|secret| http::HeaderValue::from_str(secret).is_err() || !secret.is_ascii()) {
            return ErrorKind::Invalid.fail(format!("{name} holds a line break or another unusable character"));
        }
        Ok(Self { credential, name, secrets, expires: None })
    }

    pub(super) fn until(self, expires: Option<SystemTime>) -> Self {
        Self { expires, ..self }
    }

    /// Until the time in a property, if there is one.
    pub(super) fn until_ms(self, properties: &Properties, key: &str) -> Result<Self> {
        let expires =
            properties.number(key)?.and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
        Ok(self.until(expires))
    }

    /// One from a provider of `object_store`'s, which looks in the places that `name` lists.
    pub(super) async fn borrowed(
        provider: &dyn CredentialProvider<Credential = T>,
        name: String,
        properties: &Properties,
        secrets_of: fn(&T) -> Vec<String>,
    ) -> Result<Self> {
        let missing = |error: object_store::Error| {
            ErrorKind::Denied.error(format!("cannot get {name}: {}", properties.redact(&error.to_string())))
        };
        let credential = provider.get_credential().await.map_err(missing)?;
        let secrets = secrets_of(&credential);
        Ok(Self::new(credential, name, secrets)?.until(Some(SystemTime::now() + BORROWED_LIFE)))
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let secrets = self.secrets.iter().enumerate().map(|(at, secret)| (format!("secret{at}"), secret));
        secrets.collect::<Properties>().redact(text)
    }
}

type Source<T> = dyn Fn(Access) -> BoxFuture<'static, Result<Grant<T>>> + Send + Sync;

pub(super) struct Lease<T>(Arc<Shared<T>>);

/// With the time at which to renew it.
type Held<T> = (Arc<Grant<T>>, Option<SystemTime>);

struct Shared<T> {
    access: Access,
    source: Box<Source<T>>,
    held: Mutex<Option<Held<T>>>,
    /// The last failure to fetch one, and when it ended. Those who waited meanwhile share it.
    renewing: tokio::sync::Mutex<Option<(SystemTime, ErrorKind, String)>>,
    has_used_first: AtomicBool,
}

impl<T: Send + Sync + 'static> Lease<T> {
    /// `source` gets `access` at first, and later one whose vended properties are new.
    pub(super) fn new<F>(access: &Access, source: impl Fn(Access) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Grant<T>>> + Send + 'static,
    {
        Self(Arc::new(Shared {
            access: access.clone(),
            source: Box::new(move |access| source(access).boxed()),
            held: Mutex::default(),
            renewing: Default::default(),
            has_used_first: AtomicBool::new(false),
        }))
    }

    pub(super) async fn current(&self) -> Result<Arc<Grant<T>>> {
        let Some((held, renew_at)) = self.0.held.lock().clone() else { return self.after(None).await };
        if renew_at.is_none_or(|at| SystemTime::now() < at) {
            return Ok(held);
        }
        self.after(Some(Arc::clone(&held))).await.or_else(|error| {
            if held.expires.is_some_and(|end| end <= SystemTime::now()) {
                let cause = message_of(&error);
                return ErrorKind::of(&error).fail(format!("{} has expired, and was not renewed: {cause}", held.name));
            }
            log::warn!("could not yet renew {}: {}", held.name, message_of(&error));
            self.0.hold(Arc::clone(&held));
            Ok(held)
        })
    }

    /// Whether there is another one, now that this one has been refused.
    pub(super) async fn replace(&self, refused: &Arc<Grant<T>>) -> Result<bool> {
        Ok(self.after(Some(Arc::clone(refused))).await?.secrets != refused.secrets)
    }

    /// As a task, since a caller that is not polled must not keep the others waiting.
    async fn after(&self, old: Option<Arc<Grant<T>>>) -> Result<Arc<Grant<T>>> {
        let (shared, asked) = (Arc::clone(&self.0), SystemTime::now());
        let renewal = async move {
            let mut failure = shared.renewing.lock().await;
            let held = shared.held.lock().clone().map(|(held, _)| held);
            if let Some(newer) = held.filter(|held| old.as_ref().is_none_or(|old| !Arc::ptr_eq(old, held))) {
                return Ok(newer);
            }
            if let Some((_, kind, message)) = failure.as_ref().filter(|(ended, ..)| *ended > asked) {
                return kind.fail(message);
            }
            let outcome = shared.fetch().await.map(|grant| shared.hold(grant.into()));
            *failure = outcome.as_ref().err().map(|error| (SystemTime::now(), ErrorKind::of(error), message_of(error)));
            outcome
        };
        on_network(renewal).await?
    }
}

impl<T> Shared<T> {
    async fn fetch(&self) -> Result<Grant<T>> {
        let is_first = !self.has_used_first.load(Ordering::Relaxed);
        let grant = (self.source)(if is_first { self.access.clone() } else { self.access.renewed().await? }).await?;
        self.has_used_first.store(true, Ordering::Relaxed);
        Ok(grant)
    }

    fn hold(&self, grant: Arc<Grant<T>>) -> Arc<Grant<T>> {
        let now = SystemTime::now();
        let life = grant.expires.map(|end| end.duration_since(now).unwrap_or_default());
        let renew_at = life.map(|life| now + (life - (life / 3).min(LONGEST_MARGIN)).max(SHORTEST_USE));
        *self.held.lock() = Some((Arc::clone(&grant), renew_at));
        grant
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> CredentialProvider for Lease<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let failure = |error| object_store::Error::Generic {
            store: "credential",
            source: ErrorKind::of(&error).cause(message_of(&error)).into(),
        };
        self.current().await.map(|grant| Arc::clone(&grant.credential)).map_err(failure)
    }
}

impl<T> Clone for Lease<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Lease<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Lease")
    }
}
