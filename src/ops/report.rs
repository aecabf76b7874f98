//! What a write has done, and how a report reaches a caller that wants more than the statement's rows.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;

use crate::runtime::RowLevelOperationMode;

/// What an append, an overwrite, a delete, an update or a merge has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct WriteReport {
    /// The rows that were added.
    pub rows_inserted: u64,
    /// The rows that were given new values.
    pub rows_updated: u64,
    /// The rows that were removed, also by an overwrite.
    pub rows_deleted: u64,
    /// The mode that ran, or `None` for a write that has none. Under `auto` it is merge-on-read if any file
    /// was given deletes.
    pub mode: Option<RowLevelOperationMode>,
    /// The data files that were added, beside those that replace others.
    pub files_added: u64,
    /// The data files that were removed because no row was left.
    pub files_dropped: u64,
    /// The data files that were replaced.
    pub files_rewritten: u64,
    /// The data files that were kept, with a delete file or deletion vector.
    pub files_given_deletes: u64,
    /// The new snapshot, or `None` if nothing changed. In a transaction it exists once that has committed.
    pub snapshot_id: Option<i64>,
    /// How often the write ran again after a conflict with another writer.
    pub reruns: u32,
    /// Whether nothing was changed, because the table already had [the writer's version](crate::Table::as_writer).
    pub is_replay: bool,
    /// The columns of a merge's source that the table lacks, and that no clause uses.
    pub unused_columns: Vec<String>,
}

/// In the configuration of one execution, where its operation leaves a report.
pub(crate) struct ReportSlot<R>(Mutex<Option<R>>);

impl<R: Send + 'static> ReportSlot<R> {
    pub(crate) fn add_to(config: &mut SessionConfig) -> Arc<Self> {
        let slot = Arc::new(Self(Mutex::default()));
        config.set_extension(Arc::clone(&slot));
        slot
    }

    pub(super) fn of(context: &TaskContext) -> Option<Arc<Self>> {
        context.session_config().get_extension()
    }

    pub(super) fn fill(context: &TaskContext, report: R) {
        if let Some(slot) = Self::of(context) {
            *slot.0.lock() = Some(report);
        }
    }

    pub(crate) fn take(&self) -> Option<R> {
        self.0.lock().take()
    }
}
