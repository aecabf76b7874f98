//! The writer's version that a write carries, by which a table takes each batch once.

use std::fmt;

use datafusion::common::{Result, plan_err};

use crate::iceberg::TableMetadata;
use crate::runtime::{SeracOptions, UsedVersions};

#[derive(Clone, Debug)]
pub(super) struct Batch {
    pub(super) writer: String,
    pub(super) version: i64,
    used: UsedVersions,
}

impl Batch {
    pub(super) fn of(options: SeracOptions) -> Option<Self> {
        Some(Self { writer: options.writer_id?, version: options.writer_version?, used: options.used_versions })
    }

    pub(super) fn is_in(&self, table: &TableMetadata) -> Result<bool> {
        self.is_in_snapshot(table, table.current_snapshot_id)
    }

    pub(super) fn is_in_snapshot(&self, table: &TableMetadata, snapshot: Option<i64>) -> Result<bool> {
        Ok(table.writer_versions_at(snapshot)?.get(&self.writer).is_some_and(|recorded| *recorded >= self.version))
    }

    /// To skip the second statement of a batch would lose its rows.
    pub(super) fn check_not_just_used(&self, table: &TableMetadata) -> Result<()> {
        match self.used.lock().get(&self.key(table)) == Some(&self.version) {
            true => plan_err!(
                "this session has just written {self} to the table; raise serac.writer_version, or put the statements of one batch in a transaction"
            ),
            false => Ok(()),
        }
    }

    pub(super) fn note_used(&self, table: &TableMetadata) {
        self.used.lock().insert(self.key(table), self.version);
    }

    pub(super) fn replay_note(&self) -> String {
        format!("nothing was changed: {self}, or a later one, is already committed")
    }

    fn key(&self, table: &TableMetadata) -> (Option<String>, String) {
        (table.table_uuid.clone(), self.writer.clone())
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "version {} of writer '{}'", self.version, self.writer)
    }
}
