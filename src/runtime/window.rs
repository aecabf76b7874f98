//! Work on remote files, which is mostly waiting. How much runs at once follows the memory limit, not the cores.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;

use super::memory::{Share, reserve};
use super::tasks::joined;

/// For all the workers of an operator together.
const MOST_TASKS: usize = 128;
const MOST_BYTES: usize = 256 << 20;
const FEWEST_TASKS: usize = 8;
/// To wait longer for a task shows that too few are under way.
const SHORT_WAIT: Duration = Duration::from_millis(1);

/// Tasks whose results are taken in the order in which they were started. Dropping it stops them.
pub(crate) struct Window<T> {
    /// Each with the bytes that it may hold.
    tasks: VecDeque<(SpawnedTask<Result<T>>, usize)>,
    at_once: usize,
    most_tasks: usize,
    pub(crate) most_bytes: usize,
    /// For all but the oldest task, which would run in any case.
    memory: MemoryReservation,
}

impl<T: Send + 'static> Window<T> {
    /// For one of `workers`. Work on local files goes one task at a time.
    pub(crate) fn new(context: &TaskContext, workers: usize, is_remote: bool) -> Self {
        let most_tasks = if is_remote { (MOST_TASKS / workers.max(1)).max(FEWEST_TASKS) } else { 1 };
        let most_bytes = Share::Fetching.bytes(context, workers).min(MOST_BYTES / workers.max(1));
        let memory = reserve(context, "files under way");
        Self { tasks: VecDeque::new(), at_once: most_tasks, most_tasks, most_bytes, memory }
    }

    /// It widens only as its caller has to wait, since a query may want only the first rows.
    pub(crate) fn starting_narrow(self) -> Self {
        Self { at_once: self.at_once.min(FEWEST_TASKS), ..self }
    }

    pub(crate) fn at_most(self, tasks: usize) -> Self {
        let most_tasks = self.most_tasks.min(tasks.max(1));
        Self { at_once: self.at_once.min(most_tasks), most_tasks, ..self }
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        let Some((_, oldest)) = self.tasks.front() else { return true };
        let all = bytes + self.tasks.iter().map(|(_, bytes)| bytes).sum::<usize>();
        self.tasks.len() < self.at_once && all <= self.most_bytes && self.memory.try_resize(all - oldest).is_ok()
    }

    pub(crate) fn start(&mut self, bytes: usize, work: impl Future<Output = Result<T>> + Send + 'static) {
        self.tasks.push_back((SpawnedTask::spawn(work), bytes));
    }

    /// Waits for the oldest task.
    pub(crate) async fn next(&mut self) -> Result<Option<T>> {
        let (Some((task, _)), started) = (self.tasks.pop_front(), Instant::now()) else { return Ok(None) };
        let result = joined(task).await??;
        if started.elapsed() > SHORT_WAIT {
            self.at_once = self.most_tasks.min(2 * self.at_once);
        }
        self.memory.resize(self.memory.size().min(self.tasks.iter().skip(1).map(|(_, bytes)| bytes).sum()));
        Ok(Some(result))
    }

    /// Waits until a task of so many bytes fits, and gives the results that came meanwhile.
    pub(crate) async fn make_room(&mut self, bytes: usize) -> Result<Vec<T>> {
        let mut results = vec![];
        while !self.has_room(bytes) {
            results.extend(self.next().await?);
        }
        Ok(results)
    }

    pub(crate) async fn finish(&mut self) -> Result<Vec<T>> {
        self.make_room(usize::MAX / 2).await
    }
}

/// How many files of at most `bytes` each of `workers` may have under way.
pub(crate) fn small_files_at_once(context: &TaskContext, workers: usize, bytes: usize) -> usize {
    (Share::Fetching.bytes(context, workers) / bytes.max(1)).min(MOST_TASKS / workers.max(2)).max(FEWEST_TASKS)
}
