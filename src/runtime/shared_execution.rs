//! Work that all partitions of an operator share, and that starts anew when the plan is executed again.

use std::collections::HashSet;

use parking_lot::Mutex;

pub(crate) struct SharedExecution<T> {
    /// The execution that some partitions have joined, and which those are.
    current: Mutex<Option<(T, HashSet<usize>)>>,
}

impl<T> Default for SharedExecution<T> {
    fn default() -> Self {
        Self { current: Mutex::default() }
    }
}

impl<T: Clone> SharedExecution<T> {
    /// The execution that `partition` belongs to.
    pub(crate) fn join(&self, partition: usize, partitions: usize, start: impl FnOnce() -> T) -> T {
        let mut current = self.current.lock();
        let joinable = current.take().filter(|(_, joined)| !joined.contains(&partition));
        let (run, mut joined) = joinable.unwrap_or_else(|| (start(), HashSet::new()));
        joined.insert(partition);
        // Once all have joined, only their streams keep the rows alive.
        *current = (joined.len() < partitions).then(|| (run.clone(), joined));
        run
    }
}
