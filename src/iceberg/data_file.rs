//! What a manifest says about a data or delete file.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, not_impl_err};
use serde::{Deserialize, Serialize};

use super::datum::Datum;
use super::reserved;
use super::schema::FieldId;

pub(crate) type Partition = Vec<Option<Datum>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Content {
    #[default]
    Data = 0,
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DataFile {
    pub(crate) content: Content,
    pub(crate) path: String,
    /// In upper case.
    pub(crate) format: String,
    pub(crate) spec_id: i32,
    pub(crate) partition: Partition,
    pub(crate) record_count: u64,
    pub(crate) size: u64,
    pub(crate) metrics: BTreeMap<FieldId, ColumnMetrics>,
    pub(crate) key_metadata: Option<Vec<u8>>,
    pub(crate) split_offsets: Option<Vec<i64>>,
    pub(crate) equality_ids: Option<Vec<FieldId>>,
    pub(crate) sort_order_id: Option<i32>,
    pub(crate) first_row_id: Option<i64>,
    pub(crate) referenced_data_file: Option<String>,
    pub(crate) content_offset: Option<u64>,
    pub(crate) content_size: Option<u64>,
}

/// A missing count is unknown, not zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColumnMetrics {
    pub(crate) size: Option<i64>,
    pub(crate) values: Option<i64>,
    pub(crate) nulls: Option<i64>,
    pub(crate) nans: Option<i64>,
    pub(crate) lower: Option<Vec<u8>>,
    pub(crate) upper: Option<Vec<u8>>,
}

/// Identifies a file in a table. Deletion vectors share a path, so it includes the offset.
pub(crate) type FileKey = (String, Option<u64>);

impl DataFile {
    pub(crate) const PARQUET: &str = "PARQUET";
    pub(crate) const PUFFIN: &str = "PUFFIN";

    pub(crate) fn key(&self) -> FileKey {
        (self.path.clone(), self.content_offset)
    }

    pub(crate) fn is_deletion_vector(&self) -> bool {
        self.content == Content::PositionDeletes && self.format == Self::PUFFIN
    }

    /// The one data file that a position delete file applies to, if it is known to be one.
    pub(crate) fn only_target(&self) -> Option<&str> {
        let from_bounds = || {
            let paths = self.metrics.get(&reserved::DELETE_FILE_PATH)?;
            str::from_utf8(paths.lower.as_ref().filter(|_| paths.lower == paths.upper)?).ok()
        };
        self.referenced_data_file.as_deref().or_else(from_bounds).filter(|_| self.content == Content::PositionDeletes)
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.key_metadata.is_some() {
            return not_impl_err!("{} is encrypted, and Serac does not support encryption", self.path);
        }
        if self.format != Self::PARQUET && !self.is_deletion_vector() {
            return not_impl_err!("{} is in the {} format, and Serac reads only Parquet", self.path, self.format);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Status {
    #[default]
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// A file with everything that it inherits from its manifest filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ManifestEntry {
    pub(crate) status: Status,
    pub(crate) snapshot_id: i64,
    pub(crate) sequence_number: i64,
    pub(crate) file_sequence_number: Option<i64>,
    pub(crate) file: Arc<DataFile>,
}
