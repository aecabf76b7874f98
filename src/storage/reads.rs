//! Stores that differ from another only in how they read, or delete.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetRange, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

pub(super) type Paths = BoxStream<'static, Result<Path>>;

#[async_trait]
pub(super) trait Reads: Sized + Send + Sync + 'static {
    async fn get(&self, store: &Arc<dyn ObjectStore>, path: &Path, options: GetOptions) -> Result<GetResult> {
        store.get_opts(path, options).await
    }

    async fn ranges(&self, store: &Arc<dyn ObjectStore>, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        store.get_ranges(path, ranges).await
    }

    fn delete(&self, store: &Arc<dyn ObjectStore>, paths: Paths) -> Paths {
        store.delete_stream(paths)
    }

    fn name(&self, store: &Arc<dyn ObjectStore>) -> String {
        store.to_string()
    }

    fn over(self, store: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        Arc::new(Reading { store, reads: self })
    }
}

/// Fails a range that runs past the end of its file. Stores shorten it, and the Parquet reader then panics.
pub(super) struct WholeRanges;

pub(super) fn check_length(range: &Range<u64>, length: u64) -> Result<()> {
    if length == range.end.saturating_sub(range.start) {
        return Ok(());
    }
    let problem = format!("the file is cut short: it ends before byte {}", range.end);
    Err(Error::Generic { store: "file", source: problem.into() })
}

#[async_trait]
impl Reads for WholeRanges {
    async fn get(&self, store: &Arc<dyn ObjectStore>, path: &Path, options: GetOptions) -> Result<GetResult> {
        let wanted = options.range.clone();
        let result = store.get_opts(path, options).await?;
        if let Some(GetRange::Bounded(range)) = wanted {
            check_length(&range, result.range.end - result.range.start)?;
        }
        Ok(result)
    }

    async fn ranges(&self, store: &Arc<dyn ObjectStore>, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let parts = store.get_ranges(path, ranges).await?;
        ranges.iter().zip(&parts).try_for_each(|(range, part)| check_length(range, part.len() as u64))?;
        Ok(parts)
    }
}

struct Reading<R> {
    store: Arc<dyn ObjectStore>,
    reads: R,
}

#[async_trait]
impl<R: Reads> ObjectStore for Reading<R> {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.reads.get(&self.store, location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.reads.ranges(&self.store, location, ranges).await
    }

    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.store.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.store.put_multipart_opts(location, options).await
    }

    fn delete_stream(&self, locations: Paths) -> Paths {
        self.reads.delete(&self.store, locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, options).await
    }
}

impl<R: Reads> fmt::Display for Reading<R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.reads.name(&self.store))
    }
}

/// A store's own debug output may show its credentials.
impl<R: Reads> fmt::Debug for Reading<R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
