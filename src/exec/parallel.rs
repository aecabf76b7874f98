//! Pieces of work as tasks.

use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::storage::joined;

/// Runs each piece of work as a task. The first error, or dropping the future, stops them all.
pub(super) fn in_parallel<T: Send + 'static>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> impl Future<Output = Result<Vec<T>>> + Send + 'static {
    try_join_all(work.into_iter().map(SpawnedTask::spawn).map(|task| async { joined(task).await? }).collect_vec())
}

/// Like [`in_parallel`], with at most `at_once` tasks at a time.
pub(super) fn in_turns<T: Send + 'static>(
    work: Vec<impl Future<Output = Result<T>> + Send + 'static>,
    at_once: usize,
) -> BoxFuture<'static, Result<Vec<T>>> {
    stream::iter(work).map(|work| in_parallel([work])).buffered(at_once).try_concat().boxed()
}
