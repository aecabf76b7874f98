//! What the editing of files needs to know of a DELETE, UPDATE or MERGE.

use serde::{Deserialize, Serialize};

use crate::ops::write::{TableKey, WriteTarget};
use crate::runtime::ModeChoice;

#[derive(Clone)]
pub(crate) struct RowLevel {
    /// With row lineage, if the table has it.
    pub(crate) target: WriteTarget,
    pub(crate) mode: ModeChoice,
    pub(crate) mode_source: String,
    pub(crate) rows: ChangedRows,
}

/// The shape of the rows that say what changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChangedRows {
    /// The table's columns that follow a row's file, position and [`Action`]: all, if rows are inserted.
    pub(crate) given: Vec<usize>,
    /// Those of them that an update sets.
    pub(crate) assigned: Vec<usize>,
    /// Those of them that come with their old values, which spares reading them again.
    pub(crate) carried: Vec<usize>,
    /// Whether a row may be named twice, as by the join of `DELETE … USING`.
    pub(crate) allows_repeats: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Delete = 0,
    Update = 1,
    Insert = 2,
}

impl RowLevel {
    /// The partition and order keys that the statement sets.
    pub(super) fn assigned_keys(&self) -> impl Iterator<Item = &TableKey> {
        let keys = self.target.partitioning.iter().chain(&self.target.order);
        keys.filter(|key| self.rows.assigned.contains(&key.path.indexes[0]))
    }
}
