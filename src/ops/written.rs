//! What writers have written, as the rows of their operators.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, LargeStringArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::iceberg::{Content, DataFile, FileKey, TableVersion};
use crate::runtime::ErrorKind;
use crate::storage::NewFiles;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Written {
    pub(crate) added: Vec<DataFile>,
    pub(crate) removed: Vec<FileKey>,
    pub(crate) rows_inserted: u64,
    pub(crate) rows_updated: u64,
    pub(crate) rows_deleted: u64,
    /// The rows that the added data files must hold, by the manifests and the sets of deleted positions.
    pub(crate) rows_due: u64,
    pub(crate) files_dropped: usize,
    pub(crate) files_rewritten: usize,
    pub(crate) files_given_deletes: usize,
    pub(crate) chunks_copied: usize,
}

impl Written {
    pub(super) fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("changes", DataType::LargeUtf8, false)]))
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.added.extend(other.added);
        self.removed.extend(other.removed);
        self.rows_inserted += other.rows_inserted;
        self.rows_updated += other.rows_updated;
        self.rows_deleted += other.rows_deleted;
        self.rows_due += other.rows_due;
        self.files_dropped += other.files_dropped;
        self.files_rewritten += other.files_rewritten;
        self.files_given_deletes += other.files_given_deletes;
        self.chunks_copied += other.chunks_copied;
    }

    /// The last check before a rewrite commits. What was written is taken from the new files' footers.
    pub(super) fn check_no_row_is_lost(&self) -> Result<()> {
        let data = self.added.iter().filter(|file| file.content == Content::Data);
        match (self.rows_due, data.map(|file| file.record_count).sum::<u64>()) {
            (due, written) if due == written => Ok(()),
            (due, written) => ErrorKind::Corrupt.fail(format!("the rewrite should have written {due} rows, but wrote {written}, so it was not committed; a data file may be damaged")),
        }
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

/// Runs a plan that writes files, and takes charge of them.
pub(crate) async fn receive(
    plan: &Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
    table: &TableVersion,
    new_files: &NewFiles,
) -> Result<Written> {
    let (mut batches, mut all) = (execute_stream(Arc::clone(plan), Arc::clone(context))?, Written::default());
    while let Some(batch) = batches.try_next().await? {
        let changes = Written::from_batch(&batch)?;
        for path in changes.added.iter().map(|file| &file.path).unique() {
            new_files.add(table.object(path)?);
        }
        all.extend(changes);
    }
    Ok(all)
}

#[test]
fn a_rewrite_with_a_row_too_few_or_too_many_is_stopped() {
    let file = |content, record_count| DataFile { content, record_count, ..DataFile::default() };
    let added = vec![file(Content::Data, 30), file(Content::Data, 10), file(Content::PositionDeletes, 5)];
    let passes =
        |rows_due| Written { added: added.clone(), rows_due, ..Written::default() }.check_no_row_is_lost().is_ok();
    assert_eq!([39, 40, 41, 45].map(passes), [false, true, false, false]);
}
