//! Finding the store of a location.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectStore;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use uuid::Uuid;

use super::access::{Access, Layers, OWN_STORE, Resolved, Vended, Vendor};
use super::cache::ContentCache;
use super::location::{EMPTY_PART, key_of, split_location};
use super::new_files::{NewFiles, delete_all};
use super::object::Object;
use super::properties::Properties;
use super::reads::{Reads, WholeRanges};
use crate::runtime::ErrorKind;

const MOST_CACHED_STORES: usize = 64;

/// Finds the store of a location: by a catalog's properties if they speak of it, else in the
/// session's registry, else by the environment.
#[derive(Clone)]
pub(crate) struct Storage {
    runtime: Arc<RuntimeEnv>,
    layers: Arc<Layers>,
    vendor: Option<Arc<dyn Vendor>>,
    shared: Arc<Shared>,
}

/// With the name of the vendor, if the store depends on it.
type StoreKey = (ObjectStoreUrl, Resolved, Option<String>);

/// What the tables of one catalog share.
struct Shared {
    stores: Cache<StoreKey, Arc<dyn ObjectStore>>,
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
        Self { runtime: Arc::clone(runtime), layers: Arc::default(), vendor: None, shared: Arc::new(shared) }
    }

    /// Also follows a catalog's properties.
    pub(crate) fn with_properties(&self, properties: &Properties) -> Self {
        Self { layers: self.layers.with(vec![(String::new(), properties.clone())], false).into(), ..self.clone() }
    }

    /// Also follows what has come with one table.
    pub(crate) fn with_vended(&self, vended: Vended, vendor: Arc<dyn Vendor>) -> Self {
        Self { layers: self.layers.with(vended, true).into(), vendor: Some(vendor), ..self.clone() }
    }

    pub(crate) fn has_same_properties(&self, other: &Self) -> bool {
        self.layers == other.layers
    }

    pub(crate) fn object(&self, location: &str) -> Result<Object> {
        let (store_url, path) = split_location(location)?;
        let scheme = AsRef::<url::Url>::as_ref(&store_url).scheme();
        let spelled = format!("{store_url}{}", key_of(&path));
        let resolved = self.layers.resolve(scheme, &[&spelled, location]);
        let store = match self.runtime.object_store(&store_url) {
            Ok(registered) if resolved.properties.is_empty() => registered,
            _ => {
                let may_sign = resolved.properties.iter().any(|(key, _)| key.contains("sign"));
                let vendor = self.vendor.clone().filter(|_| may_sign || resolved.vended_for.is_some());
                let key = (store_url.clone(), resolved, vendor.as_ref().map(|vendor| vendor.name()));
                self.shared.stores.get_or_insert_with(&key, || {
                    let vended_for = key.1.vended_for.as_ref().map(|_| (scheme.into(), [spelled, location.into()]));
                    connect(&store_url, Access { properties: key.1.properties.clone(), vendor, vended_for })
                })?
            }
        };
        if scheme != "file" && path.as_ref().contains(EMPTY_PART) && !store.to_string().ends_with(OWN_STORE) {
            return plan_err!("'{location}' has two slashes in a row, which a store of the session cannot reach");
        }
        Ok(Object { store_id: Arc::as_ptr(&store).addr(), store: WholeRanges.over(store), store_url, path })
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

    /// Whether it is known that the store of `file` heeds the condition of a put-if-absent. Some S3 clones ignore it.
    pub(crate) fn has_put_if_absent(&self, file: &Object) -> bool {
        !file.is_remote() || self.shared.have_put_if_absent.lock().contains(&file.store_url)
    }

    /// For a file that should be there. Says whether the store has refused to write it, and so has put-if-absent.
    pub(crate) async fn refuses_to_create(&self, file: &Object, content: Bytes) -> Result<bool> {
        match file.create(content).await {
            Ok(None) => self.shared.have_put_if_absent.lock().insert(file.store_url.clone()),
            Err(error) if ErrorKind::of(&error) != ErrorKind::Unsupported => return Err(error),
            _ => return Ok(false),
        };
        Ok(true)
    }

    /// Tries it out beside `file`.
    pub(crate) async fn check_put_if_absent(&self, file: &Object) -> Result<()> {
        let litter = NewFiles::default();
        let probe = litter.add(file.sibling(&format!("{}.probe", Uuid::new_v4())));
        self.refuses_to_create(&probe, Bytes::new()).await?;
        if !self.refuses_to_create(&probe, Bytes::new()).await? {
            return ErrorKind::Unsupported.fail(format!("the store {} has no put-if-absent, so two writers could both commit to a directory catalog there; use a REST or SQL catalog",
                file.store_url));
        }
        delete_all(litter.keep()).await.unwrap_or_else(|error| log::warn!("{probe:?} stays: {error}"));
        Ok(())
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

#[cfg_attr(not(feature = "cloud"), allow(unused_variables))]
fn connect(url: &ObjectStoreUrl, access: Access) -> Result<Arc<dyn ObjectStore>> {
    #[cfg(feature = "cloud")]
    if let Some(store) = super::cloud::connect(url.as_ref(), access)? {
        return Ok(store);
    }
    not_impl_err!(
        "there is no object store for {url}: register one in the session; the Cargo feature `cloud` brings s3://, gs://, abfss:// and az://"
    )
}
