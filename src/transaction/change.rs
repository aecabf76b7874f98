//! What an operation asks of a table.

use std::sync::Arc;

use datafusion::common::Result;

use crate::iceberg::{NewSnapshot, TableMetadata};
use crate::scan::Read;
use crate::storage::NewFiles;

pub(crate) enum Change {
    Files(Box<FileChange>),
    /// It makes new metadata of whatever is newest, so it conflicts with nothing.
    Metadata(Box<Edit>),
}

type Edit = dyn Fn(&TableMetadata) -> Result<TableMetadata> + Send + Sync;

pub(crate) struct FileChange {
    pub(crate) snapshot: NewSnapshot,
    /// Those that the snapshot adds. They are deleted unless it is committed.
    pub(crate) new_files: Arc<NewFiles>,
    /// The rows that no other writer may have changed meanwhile.
    pub(crate) reads: Vec<Read>,
    /// Whether that also goes for all that the transaction has read before and after.
    pub(crate) is_serializable: bool,
    /// Whether the new files hold the `_row_id` of rows that were in others.
    pub(crate) copies_row_ids: bool,
}

impl Change {
    pub(super) fn files(&self) -> Option<&FileChange> {
        if let Self::Files(change) = self { Some(change) } else { None }
    }
}
