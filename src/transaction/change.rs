//! What an operation asks of a table.

use std::sync::Arc;

use datafusion::common::Result;

use super::batch::Batch;
use crate::iceberg::{Alteration, NewSnapshot, TableMetadata};
use crate::scan::Read;
use crate::storage::NewFiles;

pub(crate) enum Change {
    Files(Box<FileChange>),
    /// It makes new metadata of whatever is newest, so it conflicts with nothing.
    Metadata(Box<Edit>),
    /// Such an edit of branches or tags. In a transaction, they must still stand where its caller saw them.
    References(Box<Edit>),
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

/// A change with where it goes.
pub(super) struct Step {
    pub(super) branch: String,
    pub(super) change: Change,
    /// The one that its snapshot records.
    pub(super) batch: Option<Batch>,
}

impl Change {
    pub(crate) fn edit(edit: impl Fn(&TableMetadata) -> Result<TableMetadata> + Send + Sync + 'static) -> Self {
        Self::Metadata(Box::new(edit))
    }

    pub(crate) fn alter(alterations: Vec<Alteration>) -> Self {
        let kind =
            if alterations.iter().any(Alteration::is_about_references) { Self::References } else { Self::Metadata };
        kind(Box::new(move |metadata| metadata.check_readable().and_then(|()| metadata.altered(&alterations))))
    }
}

impl FileChange {
    /// One that depends on no rows but those of the files that it removes or gives deletes.
    pub(crate) fn new(snapshot: NewSnapshot, new_files: Arc<NewFiles>) -> Self {
        Self { snapshot, new_files, reads: vec![], is_serializable: false, copies_row_ids: false }
    }
}

impl From<FileChange> for Change {
    fn from(change: FileChange) -> Self {
        Self::Files(change.into())
    }
}

impl Step {
    pub(super) fn files(&self) -> Option<&FileChange> {
        if let Change::Files(change) = &self.change { Some(change) } else { None }
    }
}
