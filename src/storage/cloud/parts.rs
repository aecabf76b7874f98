//! Reading much of a file as several requests side by side, since one connection is slower than a cloud.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    GetOptions, GetRange, GetResult, GetResultPayload, OBJECT_STORE_COALESCE_DEFAULT, ObjectStore, Result,
    coalesce_ranges,
};

use super::http::LongestBody;
use crate::storage::access::OWN_STORE;
use crate::storage::reads::{Reads, check_length};

const PART_BYTES: u64 = 8 << 20;
/// Up to this, one request is about as quick, and saves a copy.
const MOST_UNDIVIDED_BYTES: u64 = 2 * PART_BYTES;
/// Where the caller takes the bytes as they come, and where it waits for them all.
const PARTS_AHEAD: usize = 2;
const PARTS_AT_ONCE: usize = 8;

pub(super) struct InParts;

#[async_trait]
impl Reads for InParts {
    async fn get(&self, store: &Arc<dyn ObjectStore>, path: &Path, mut options: GetOptions) -> Result<GetResult> {
        let is_head = options.head;
        options.extensions.insert(LongestBody(MOST_UNDIVIDED_BYTES));
        let result = store.get_opts(path, options).await?;
        if is_head || result.range.end - result.range.start <= MOST_UNDIVIDED_BYTES {
            return Ok(result);
        }
        let parts = parts(store, path, result.range.clone(), result.meta.e_tag.clone(), PARTS_AHEAD);
        Ok(GetResult { payload: GetResultPayload::Stream(parts), ..result })
    }

    async fn ranges(&self, store: &Arc<dyn ObjectStore>, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let fetch = |range: Range<u64>| async move {
            if range.end - range.start <= MOST_UNDIVIDED_BYTES {
                return part(Arc::clone(store), path.clone(), range, None).await;
            }
            let parts: Vec<_> = parts(store, path, range, None, PARTS_AT_ONCE).try_collect().await?;
            Ok(parts.concat().into())
        };
        coalesce_ranges(ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await
    }

    fn name(&self, store: &Arc<dyn ObjectStore>) -> String {
        format!("{store}{OWN_STORE}")
    }
}

/// With a `tag`, they fail if the file changes meanwhile.
fn parts(
    store: &Arc<dyn ObjectStore>,
    path: &Path,
    range: Range<u64>,
    tag: Option<String>,
    at_once: usize,
) -> BoxStream<'static, Result<Bytes>> {
    let (store, path, end) = (Arc::clone(store), path.clone(), range.end);
    let fetch =
        move |start: u64| part(Arc::clone(&store), path.clone(), start..end.min(start + PART_BYTES), tag.clone());
    stream::iter(range.step_by(PART_BYTES as usize)).map(fetch).buffered(at_once).boxed()
}

async fn part(store: Arc<dyn ObjectStore>, path: Path, range: Range<u64>, tag: Option<String>) -> Result<Bytes> {
    let options = GetOptions { range: Some(GetRange::Bounded(range.clone())), if_match: tag, ..GetOptions::default() };
    let bytes = store.get_opts(&path, options).await?.bytes().await?;
    check_length(&range, bytes.len() as u64).map(|()| bytes)
}
