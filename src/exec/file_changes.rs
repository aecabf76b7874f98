//! What writers tell the commit, as rows.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, LargeStringArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use serde::{Deserialize, Serialize};

use crate::storage::NewFiles;
use crate::table::{DataFile, FileKey};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct FileChanges {
    pub(super) added: Vec<DataFile>,
    pub(super) removed: Vec<FileKey>,
    /// What the statement returns.
    pub(super) rows: u64,
    pub(super) files_dropped: usize,
    pub(super) files_rewritten: usize,
    pub(super) files_given_deletes: usize,
    pub(super) chunks_copied: usize,
}

impl FileChanges {
    pub(super) fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("changes", DataType::LargeUtf8, false)]))
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.added.extend(other.added);
        self.removed.extend(other.removed);
        self.rows += other.rows;
        self.files_dropped += other.files_dropped;
        self.files_rewritten += other.files_rewritten;
        self.files_given_deletes += other.files_given_deletes;
        self.chunks_copied += other.chunks_copied;
    }

    /// Hands the new files over to whoever reads the batch.
    pub(super) fn into_batch(self, new_files: &NewFiles) -> Result<RecordBatch> {
        let json = serde_json::to_string(&self).map_err(|error| internal_datafusion_err!("{error}"))?;
        let batch = RecordBatch::try_new(Self::schema(), vec![Arc::new(LargeStringArray::from(vec![json]))])?;
        new_files.keep();
        Ok(batch)
    }

    pub(super) fn from_batch(batch: &RecordBatch) -> Result<Self> {
        let mut all = Self::default();
        for json in batch.column(0).as_string::<i64>().iter().flatten() {
            all.extend(serde_json::from_str(json).map_err(|error| internal_datafusion_err!("{error}"))?);
        }
        Ok(all)
    }
}
