//! Watching statements while they run.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricType};
use parking_lot::Mutex;

/// Later notes are dropped until these have been taken.
const MOST_NOTES: usize = 100;

/// Counts what a session's statements do, for another task or thread to look at.
///
/// ```
/// use std::sync::Arc;
///
/// use datafusion_serac::Progress;
/// use datafusion_serac::datafusion::prelude::SessionConfig;
///
/// let progress = Arc::new(Progress::default());
/// let config = SessionConfig::new().with_extension(Arc::clone(&progress));
/// // Run statements in a session with that configuration, and meanwhile:
/// println!("{} rows read", progress.report().rows_read);
/// ```
#[derive(Debug, Default)]
pub struct Progress {
    report: Mutex<ProgressReport>,
    notes: Mutex<Vec<String>>,
}

/// What has happened since the last [`Progress::reset`].
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct ProgressReport {
    /// The rows in the files that scans have been given so far. They may skip some.
    pub rows_to_read: u64,
    /// The rows that scans have read.
    pub rows_read: u64,
    /// The rows that are known to wait for a writer, or for an edit of their file.
    pub rows_to_write: u64,
    /// The rows that have been written, or whose file has been edited.
    pub rows_written: u64,
    /// Whether a commit has begun, so that a statement which is dropped now may still take effect.
    pub is_committing: bool,
    /// The rows that finished statements inserted, deleted or updated.
    pub rows_changed: u64,
    /// The data files that they added.
    pub files_added: u64,
    /// The data files that they removed because no row was left.
    pub files_dropped: u64,
    /// The data files that they replaced.
    pub files_rewritten: u64,
    /// The data files that they kept, with a delete file or deletion vector.
    pub files_given_deletes: u64,
    /// The `INSERT`, `DELETE`, `UPDATE`, `MERGE` and `TRUNCATE` statements that have finished.
    pub statements: u64,
}

impl Progress {
    /// The counts as they are now.
    pub fn report(&self) -> ProgressReport {
        *self.report.lock()
    }

    /// Sets every count to zero, as before a new statement.
    pub fn reset(&self) {
        *self.report.lock() = ProgressReport::default();
    }

    /// What statements have had to say beside their results since the last call, such as that a batch was already in its
    /// table. A session without a `Progress` logs these as warnings.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.lock())
    }

    pub(crate) fn note(context: &TaskContext, note: String) {
        let Some(progress) = context.session_config().get_extension::<Self>() else { return log::warn!("{note}") };
        let mut notes = progress.notes.lock();
        // A source may be read twice.
        if notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// The session's, or one that nobody watches.
    pub(crate) fn of(context: &TaskContext) -> Arc<Self> {
        context.session_config().get_extension().unwrap_or_default()
    }

    /// After a commit that succeeds, the statement still counts as committing.
    pub(crate) async fn committing<T, E>(&self, commit: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.update(|report| report.is_committing = true);
        commit.await.inspect_err(|_| self.update(|report| report.is_committing = false))
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut ProgressReport)) {
        change(&mut self.report.lock());
    }
}

pub(crate) fn report_metric(metrics: &ExecutionPlanMetricsSet, name: &'static str, count: usize) {
    MetricBuilder::new(metrics).with_type(MetricType::Summary).global_counter(name).add(count);
}
