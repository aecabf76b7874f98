//! What a VACUUM is asked to do, and what it says of it.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::iceberg::{Expiry, FileKind};
use crate::ops::one_shot::counts_schema;

pub(crate) const DEFAULT_ORPHAN_AGE_MS: i64 = 3 * 24 * 3600 * 1000;

#[derive(Clone, Debug)]
pub(crate) struct Vacuum {
    /// `None` keeps every snapshot.
    pub(crate) expiry: Option<Expiry>,
    /// `None` keeps every orphan.
    pub(crate) orphan_age_ms: Option<i64>,
    /// Whether orphans were asked for by name, so that it is an error if they cannot be found.
    pub(crate) insists_on_orphans: bool,
    /// Only the files in this folder are deleted.
    pub(crate) folder: Option<String>,
    pub(crate) is_dry_run: bool,
}

/// The locations of the files that a VACUUM has deleted, or would delete.
pub(crate) struct Swept(pub(crate) Vec<(String, FileKind)>);

/// What a VACUUM has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct VacuumReport {
    /// The snapshots that have left the table's history.
    pub snapshots_expired: u64,
    /// The files that were deleted: data, deletes and metadata.
    pub files_deleted: u64,
    /// Their size.
    pub bytes_deleted: u64,
}

/// A file that a VACUUM would delete.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct UnusedFile {
    /// Its path or URL.
    pub location: String,
    /// Its size.
    pub bytes: u64,
    /// Whether no snapshot names it. Otherwise only snapshots that expire do.
    pub is_orphan: bool,
}

impl Default for Vacuum {
    fn default() -> Self {
        Self {
            expiry: Some(Expiry::default()),
            orphan_age_ms: Some(DEFAULT_ORPHAN_AGE_MS),
            insists_on_orphans: false,
            folder: None,
            is_dry_run: false,
        }
    }
}

impl Vacuum {
    pub(super) fn columns(&self) -> SchemaRef {
        if !self.is_dry_run {
            return counts_schema(&["snapshots_expired", "files_deleted", "bytes_deleted"]);
        }
        let columns = [("file", DataType::Utf8), ("bytes", DataType::UInt64), ("reason", DataType::Utf8)];
        Arc::new(Schema::new(columns.map(|(name, of)| Field::new(name, of, false)).to_vec()))
    }
}

impl fmt::Display for Vacuum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let retain = self
            .expiry
            .as_ref()
            .and_then(|expiry| expiry.retain_ms)
            .map_or("as the table says".into(), |ms| ms.to_string());
        write!(
            f,
            ", retain_ms={retain}, orphan_age_ms={}, dry_run={}",
            self.orphan_age_ms.unwrap_or(i64::MAX),
            self.is_dry_run
        )
    }
}
