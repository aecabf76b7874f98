//! What has been read of files that never change.

use std::any::Any;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

const MOST_BYTES: u64 = 64 << 20;

/// A location, and which part or form of it.
type Key = (String, u64);
type Content = (Arc<dyn Any + Send + Sync>, usize);

pub(crate) struct ContentCache(Cache<Key, Content, BySize>);

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Content> for BySize {
    fn weight(&self, (location, _): &Key, (_, bytes): &Content) -> u64 {
        (location.len() + bytes) as u64
    }
}

impl Default for ContentCache {
    fn default() -> Self {
        // Few items are announced, so that the cache has one shard and takes large files.
        Self(Cache::with_weighter(32, MOST_BYTES, BySize))
    }
}

impl ContentCache {
    pub(crate) fn get<T: Any + Send + Sync>(&self, location: &str, part: u64) -> Option<Arc<T>> {
        self.0.get(&(location.to_owned(), part))?.0.downcast().ok()
    }

    /// `bytes` are the memory that it takes.
    pub(crate) fn put(&self, location: &str, part: u64, content: Arc<impl Any + Send + Sync>, bytes: usize) {
        self.0.insert((location.into(), part), (content, bytes));
    }
}
