//! Running work as tasks, and I/O from places that cannot await it.

use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::error::ErrorKind;

const STACK_BYTES: usize = 16 << 20;
const LONGEST_CLEAN_UP: Duration = Duration::from_secs(20);

/// Waits for a task, passing its panic on.
pub(crate) async fn joined<T: 'static>(task: SpawnedTask<T>) -> Result<T> {
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
}

/// Runs I/O for one of DataFusion's synchronous hooks. A thread of its own keeps a
/// single-threaded runtime from deadlocking.
pub(crate) fn block_on<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// For long work that itself waits for files. In the runtime's pool for blocking calls, it could
/// take the thread that its own reads need.
pub(crate) async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (runtime, (sender, outcome)) = (Handle::current(), tokio::sync::oneshot::channel());
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let _entered = runtime.enter();
        sender.send(work()).is_ok()
    })?;
    outcome.await.map_err(|_| internal_datafusion_err!("a reading thread panicked"))?
}

/// Runs the clean-up of a value that is being dropped. It waits where it safely can, since the
/// program may be about to end.
pub(crate) fn clean_up(work: impl Future<Output = Result<()>> + Send + 'static) {
    let work = async {
        match tokio::time::timeout(LONGEST_CLEAN_UP, work).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => log::warn!("could not remove an unused file, which VACUUM will: {error}"),
            Err(_) => log::warn!("removing unused files took too long; VACUUM will remove the rest"),
        }
        Ok(())
    };
    match Handle::try_current() {
        // Only that one thread can drive the connections of the user's store.
        Ok(runtime) if runtime.runtime_flavor() == RuntimeFlavor::CurrentThread => drop(runtime.spawn(work)),
        _ => drop(block_on(work)),
    }
}

/// The runtime that owns our connections, so that they work whichever thread waits for them.
pub(crate) fn network_runtime() -> Result<Handle> {
    static RUNTIME: std::sync::LazyLock<std::io::Result<tokio::runtime::Runtime>> = std::sync::LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4));
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).thread_name("serac-io").enable_all().build()
    });
    match &*RUNTIME {
        Ok(runtime) => Ok(runtime.handle().clone()),
        Err(error) => ErrorKind::Other.fail(format!("cannot start a thread for the network: {error}")),
    }
}

/// Runs work there, where it goes on even while its caller is not polled. Dropping the future stops it.
#[cfg(feature = "cloud")]
pub(crate) async fn on_network<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let task = {
        let runtime = network_runtime()?;
        let _entered = runtime.enter();
        SpawnedTask::spawn(work)
    };
    joined(task).await
}

/// Runs each piece of work as a task. The first error, or dropping the future, stops them all.
pub(crate) fn in_parallel<T: Send + 'static>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> impl Future<Output = Result<Vec<T>>> + Send + 'static {
    try_join_all(work.into_iter().map(SpawnedTask::spawn).map(|task| async { joined(task).await? }).collect_vec())
}

/// Like [`in_parallel`], with at most `at_once` tasks at a time.
pub(crate) fn in_turns<T: Send + 'static>(
    work: Vec<impl Future<Output = Result<T>> + Send + 'static>,
    at_once: usize,
) -> BoxFuture<'static, Result<Vec<T>>> {
    stream::iter(work).map(|work| in_parallel([work])).buffered(at_once).try_concat().boxed()
}

/// Waits twice as long after each failure, and at random: writers that lost together must not
/// come back together.
pub(crate) async fn pause(failures_before: u32, (first_ms, longest_ms): (u64, u64)) {
    let wait_ms = (first_ms << failures_before.min(20)).min(longest_ms);
    tokio::time::sleep(Duration::from_millis(rand::random_range(wait_ms / 2..=wait_ms * 3 / 2))).await;
}
