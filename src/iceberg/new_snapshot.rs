//! What one commit does to a table's files.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use uuid::Uuid;

use super::data_file::{Content, DataFile, FileKey};

/// What one commit does to a table's files.
#[derive(Debug)]
pub(crate) struct NewSnapshot {
    /// Shared by the retries of a commit, and part of its files' names.
    pub(crate) id: Uuid,
    /// Whether the rows stay the same, and only their files change.
    pub(crate) keeps_rows: bool,
    /// If so, the sequence number of the committed snapshot that they were read from.
    pub(crate) read_at: Option<i64>,
    pub(crate) added: Vec<Arc<DataFile>>,
    pub(crate) removal: Removal,
    pub(crate) summary: BTreeMap<String, String>,
    /// Whether the added files were there before, so that the table may already list one.
    pub(crate) adopts_files: bool,
    pub(crate) tidying: Tidying,
    /// Those that it raises, by the writers' ids.
    pub(crate) writer_versions: BTreeMap<String, i64>,
}

/// What becomes of the manifests that a snapshot would otherwise keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tidying {
    MergeSmall,
    /// Those of the spec with this id.
    Rewrite(i32),
    /// None may mention a file that has left the table.
    ForgetRemoved,
}

#[derive(Debug)]
pub(crate) enum Removal {
    Files(HashSet<FileKey>),
    /// The data files in the partitions that get new ones.
    OverwrittenPartitions,
    Everything,
}

impl NewSnapshot {
    pub(crate) fn new(added: Vec<DataFile>, removal: Removal) -> Self {
        Self {
            id: Uuid::new_v4(),
            keeps_rows: false,
            read_at: None,
            added: added.into_iter().map(Arc::new).collect(),
            removal,
            summary: BTreeMap::new(),
            adopts_files: false,
            tidying: Tidying::MergeSmall,
            writer_versions: BTreeMap::new(),
        }
    }

    pub(crate) fn appending(added: Vec<DataFile>) -> Self {
        Self::new(added, Removal::Files(HashSet::new()))
    }

    pub(crate) fn is_append(&self) -> bool {
        matches!(&self.removal, Removal::Files(files) if files.is_empty())
            && self.added.iter().all(|file| file.content == Content::Data)
    }

    pub(crate) fn snapshot_id(&self) -> i64 {
        let (high, low) = self.id.as_u64_pair();
        (high ^ low) as i64 & i64::MAX
    }
}
