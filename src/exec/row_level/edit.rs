//! Giving each changed file its treatment.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Count;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::mpsc::Sender;

use super::changes::RowChanges;
use super::delete_files::DeleteWriter;
use super::patch::Patcher;
use super::rewrite::Rewrite;
use super::{CHANGE_COLUMNS, RowLevel};
use crate::distribution::compact;
use crate::exec::file_changes::FileChanges;
use crate::exec::spill::Parked;
use crate::options::ModeChoice;
use crate::progress::Progress;
use crate::scan::TableReader;
use crate::storage::NewFiles;
use crate::table::{Content, Field, LiveFile};

pub(super) type NewRows = Sender<Result<RecordBatch>>;

/// The work that the workers of one statement share.
pub(super) struct Editor {
    pub(super) statement: RowLevel,
    pub(super) context: Arc<TaskContext>,
    pub(super) reader: TableReader,
    /// The table's columns, then those of row lineage if it has them.
    pub(super) fields: Vec<Field>,
    pub(super) schema: SchemaRef,
    pub(super) files: Mutex<Vec<(RowChanges, LiveFile)>>,
    pub(super) inserts: Mutex<Vec<Parked>>,
    pub(super) new_files: Arc<NewFiles>,
    pub(super) done: Mutex<Done>,
    pub(super) scattered_reads: Count,
}

#[derive(Default)]
pub(super) struct Done {
    pub(super) changes: FileChanges,
    pub(super) workers: usize,
}

impl Editor {
    pub(super) async fn work(&self, new_rows: NewRows) -> Result<()> {
        let mut deletes = DeleteWriter::new(&self.statement.target.table, &self.new_files);
        let mut changes = FileChanges::default();
        while let Some((rows, file)) = pop(&self.files) {
            self.edit(&file, rows, &mut deletes, &mut changes, &new_rows).await?;
            Progress::of(&self.context).update(|report| report.rows_written += file.file.record_count);
        }
        changes.added.extend(deletes.finish().await?);
        while let Some(parked) = pop(&self.inserts) {
            let rows = parked.load()?;
            let given = rows.columns()[CHANGE_COLUMNS..].iter().cloned();
            let lineage = self.schema.fields()[given.len()..]
                .iter()
                .map(|field| new_null_array(field.data_type(), rows.num_rows()));
            send(&new_rows, RecordBatch::try_new(Arc::clone(&self.schema), given.chain(lineage).collect())?).await?;
        }
        let mut done = self.done.lock();
        done.changes.extend(changes);
        done.workers += 1;
        Ok(())
    }

    async fn edit(
        &self,
        file: &LiveFile,
        rows: RowChanges,
        deletes: &mut DeleteWriter<'_>,
        changes: &mut FileChanges,
        new_rows: &NewRows,
    ) -> Result<()> {
        let deleted = self.reader.deleted_positions(file).await? | &rows.deleted;
        let (total, leaving) = (file.file.record_count, deleted.len() + rows.updated.len());
        let is_rewritten = match self.statement.mode {
            ModeChoice::Auto => {
                leaving as f64 >= self.statement.target.table.metadata.rewrite_threshold()? * total as f64
            }
            fixed => fixed == ModeChoice::COPY_ON_WRITE,
        };
        let patcher = Patcher::new(&self.statement, rows.patches, &self.context);
        if deleted.len() == total {
            changes.files_dropped += 1;
            changes.removed.push(file.file.key());
        } else if is_rewritten || leaving == total {
            changes.rows_due += self.reader.count_rows(file).await?.saturating_sub(rows.deleted.len());
            let written = Rewrite::new(self, file, patcher, new_rows).replace(deleted, &rows.updated, changes).await?;
            changes.files_rewritten += 1;
            changes.removed.push(file.file.key());
            changes.added.extend(written);
        } else {
            changes.rows_due += rows.updated.len();
            deletes.write(&file.file, deleted | &rows.updated).await?;
            if !rows.updated.is_empty() {
                Rewrite::new(self, file, patcher, new_rows).send_updated(rows.updated).await?;
            }
            let merged = file
                .deletes
                .iter()
                .filter(|old| old.file.content == Content::PositionDeletes && old.file.only_target().is_some());
            changes.files_given_deletes += 1;
            changes.removed.extend(merged.map(|old| old.file.key()));
        }
        Ok(())
    }
}

/// Every column is nullable on the way to the writer, whose error names the column.
pub(crate) fn nullable_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(|field| field.to_arrow().with_nullable(true)).collect_vec()))
}

fn pop<T>(queue: &Mutex<Vec<T>>) -> Option<T> {
    queue.lock().pop()
}

pub(super) async fn send(new_rows: &NewRows, rows: RecordBatch) -> Result<()> {
    // A few rows would keep every page of their file in memory.
    new_rows.send(compact(&rows)).await.map_err(|_| exec_datafusion_err!("the statement was cancelled"))
}
