//! Finding the store of a location.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectStore;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use uuid::Uuid;

use super::cache::ContentCache;
use super::location::split_location;
use super::new_files::{NewFiles, delete_all};
use super::object::Object;
use super::properties::Properties;
use super::{cloud, whole_ranges};
use crate::runtime::ErrorKind;

const MOST_CACHED_STORES: usize = 64;

/// Finds the store of a location: by a catalog's properties if they speak of it, else in the
/// session's registry, else by the environment.
#[derive(Clone)]
pub(crate) struct Storage {
    runtime: Arc<RuntimeEnv>,
    /// Each for the locations that start with its prefix.
    properties: Arc<[(String, Properties)]>,
    shared: Arc<Shared>,
}

/// What the tables of one catalog share.
struct Shared {
    stores: Cache<(ObjectStoreUrl, Properties), Arc<dyn ObjectStore>>,
    contents: ContentCache,
    have_put_if_absent: Mutex<HashSet<ObjectStoreUrl>>,
}

impl Storage {
    pub(crate) fn of(runtime: &Arc<RuntimeEnv>) -> Self {
        let shared = Shared {
            stores: Cache::new(MOST_CACHED_STORES),
            contents: ContentCache::default(),
            have_put_if_absent: Mutex::default(),
        };
        Self { runtime: Arc::clone(runtime), properties: Arc::default(), shared: Arc::new(shared) }
    }

    /// Also follows `properties` under `prefix`. Longer prefixes win, and then later calls.
    pub(crate) fn with_properties(&self, prefix: &str, properties: &Properties) -> Self {
        let mut all = self.properties.to_vec();
        all.push((prefix.into(), properties.clone()));
        all.sort_by_key(|(prefix, _)| prefix.len());
        Self { properties: all.into(), ..self.clone() }
    }

    pub(crate) fn has_same_properties(&self, other: &Self) -> bool {
        self.properties == other.properties
    }

    pub(crate) fn object(&self, location: &str) -> Result<Object> {
        let (store_url, path) = split_location(location)?;
        let scheme = AsRef::<url::Url>::as_ref(&store_url).scheme();
        let spelled = format!("{store_url}{path}");
        let applicable =
            self.properties.iter().filter(|(prefix, _)| spelled.starts_with(prefix) || location.starts_with(prefix));
        let properties: Properties = applicable.flat_map(|(_, properties)| properties.for_scheme(scheme)).collect();
        let store = match self.runtime.object_store(&store_url) {
            Ok(registered) if properties.is_empty() => registered,
            _ => {
                let key = (store_url.clone(), properties);
                self.shared.stores.get_or_insert_with(&key, || connect(&key.0, &key.1))?
            }
        };
        Ok(Object { store: Arc::new(whole_ranges::WholeRanges(store)), store_url, path })
    }

    /// Tells apart the stores that hosts have registered, since one URL may mean different ones. It is 0 for others.
    pub(crate) fn registration(&self, location: &str) -> usize {
        let url =
            split_location(location).ok().map(|(url, _)| url).filter(|url| *url != ObjectStoreUrl::local_filesystem());
        url.and_then(|url| self.runtime.object_store(url).ok()).map_or(0, |store| Arc::as_ptr(&store).addr())
    }

    pub(crate) fn cache(&self) -> &ContentCache {
        &self.shared.contents
    }

    /// Tries it out beside `file`, once for each store: some S3 clones ignore the condition.
    pub(crate) async fn check_put_if_absent(&self, file: &Object) -> Result<()> {
        if file.local_path().is_some() || self.shared.have_put_if_absent.lock().contains(&file.store_url) {
            return Ok(());
        }
        let litter = NewFiles::default();
        let probe = litter.add(file.sibling(&format!("{}.probe", Uuid::new_v4())));
        let twice = async { probe.create(Bytes::new()).await.and(probe.create(Bytes::new()).await) };
        let is_lacking = |error: &object_store::Error| {
            matches!(error, object_store::Error::NotImplemented { .. } | object_store::Error::NotSupported { .. })
        };
        match twice.await {
            Ok(false) => {
                self.shared.have_put_if_absent.lock().insert(file.store_url.clone());
                delete_all(litter.keep()).await.unwrap_or_else(|error| log::warn!("{probe:?} stays: {error}"));
                Ok(())
            }
            Err(error) if !matches!(&error, DataFusionError::ObjectStore(error) if is_lacking(error)) => Err(error),
            _ => ErrorKind::Unsupported.fail(format!("the store {} has no put-if-absent, so two writers could both commit to a directory catalog there; use a REST or SQL catalog",
                file.store_url)),
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

#[cfg_attr(not(feature = "cloud"), allow(unused_variables))]
fn connect(url: &ObjectStoreUrl, properties: &Properties) -> Result<Arc<dyn ObjectStore>> {
    #[cfg(feature = "cloud")]
    if let Some(store) = cloud::connect(url.as_ref(), properties)? {
        return Ok(store);
    }
    not_impl_err!(
        "there is no object store for {url}: register one in the session; the Cargo feature `cloud` brings s3://, gs://, abfss:// and az://"
    )
}
