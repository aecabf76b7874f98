//! Fetching the end of a remote file, or all of a small one, in one request.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, GetResult, GetResultPayload, ObjectMeta, ObjectStore, Result};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::object::Object;
use super::reads::{Reads, check_length};

/// So many bytes arrive in about the time that a second request would wait.
pub(crate) const SMALL_FILE_BYTES: u64 = 1 << 20;
/// What DataFusion asks for to get a footer.
const FOOTER_BYTES: u64 = 512 << 10;

const MOST_KEPT_BYTES: u64 = 8 << 20;

/// Small files that stay in memory once they have been fetched, as many as fit.
#[derive(Default)]
pub(crate) struct KeptFiles(Mutex<(HashMap<String, Object>, u64)>);

impl KeptFiles {
    pub(crate) fn get(&self, location: &str) -> Option<Object> {
        self.0.lock().0.get(location).cloned()
    }

    /// `file` comes from [`Object::of_size`].
    pub(crate) fn offer(&self, location: &str, file: &Object, size: u64) {
        let (files, bytes) = &mut *self.0.lock();
        if file.is_remote()
            && size <= SMALL_FILE_BYTES
            && *bytes + size <= MOST_KEPT_BYTES
            && !files.contains_key(location)
        {
            files.insert(location.into(), file.clone());
            *bytes += size;
        }
    }
}

struct Tail {
    place: Range<u64>,
    bytes: OnceCell<Bytes>,
}

impl Object {
    /// This file, whose `size` is known. The first read near its end fetches the end, which then stays as long as
    /// the result does. Of a small file, and with `is_all_needed`, that is the whole file.
    pub(crate) fn of_size(self, size: u64, is_all_needed: bool) -> Self {
        if !self.is_remote() {
            return self;
        }
        let start = if is_all_needed || size <= SMALL_FILE_BYTES { 0 } else { size - FOOTER_BYTES };
        Self { store: Tail { place: start..size, bytes: OnceCell::new() }.over(self.store), ..self }
    }
}

impl Tail {
    async fn slice(&self, store: &Arc<dyn ObjectStore>, path: &Path, range: &Range<u64>) -> Result<Bytes> {
        let Range { start, end } = self.place;
        check_length(range, end.min(range.end).saturating_sub(range.start))?;
        let fetch =
            || async { Result::<_>::Ok(store.get_ranges(path, std::slice::from_ref(&self.place)).await?.remove(0)) };
        let bytes = self.bytes.get_or_try_init(fetch).await?;
        Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }

    fn holds(&self, range: &Range<u64>) -> bool {
        self.place.contains(&range.start) && range.start <= range.end
    }
}

#[async_trait]
impl Reads for Tail {
    async fn get(&self, store: &Arc<dyn ObjectStore>, path: &Path, options: GetOptions) -> Result<GetResult> {
        let range = match &options.range {
            Some(GetRange::Bounded(range)) if self.holds(range) => range.clone(),
            _ => return store.get_opts(path, options).await,
        };
        let payload = GetResultPayload::Stream(stream::iter([Ok(self.slice(store, path, &range).await?)]).boxed());
        let (location, size) = (path.clone(), self.place.end);
        let meta = ObjectMeta { location, last_modified: Default::default(), size, e_tag: None, version: None };
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    async fn ranges(&self, store: &Arc<dyn ObjectStore>, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if !ranges.iter().all(|range| self.holds(range)) {
            return store.get_ranges(path, ranges).await;
        }
        let mut parts = Vec::with_capacity(ranges.len());
        for range in ranges {
            parts.push(self.slice(store, path, range).await?);
        }
        Ok(parts)
    }
}
