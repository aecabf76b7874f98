//! Giving each changed file its treatment.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::common::Result;
use parking_lot::Mutex;

use super::editor::{Editor, NewRows, send};
use super::marks::{CHANGE_COLUMNS, FileMarks};
use super::rewrite::Rewrite;
use crate::iceberg::{Content, LiveFile};
use crate::ops::delete_files::DeleteWriter;
use crate::ops::written::Written;
use crate::runtime::{ModeChoice, Progress};

impl Editor {
    pub(super) async fn work(&self, new_rows: NewRows) -> Result<()> {
        let mut deletes = DeleteWriter::new(&self.statement.target.table, &self.new_files);
        let mut changes = Written::default();
        while let Some((rows, file)) = pop(&self.files) {
            self.edit(&file, rows, &mut deletes, &mut changes, &new_rows).await?;
            Progress::of(&self.context).update(|report| report.rows_written += file.file.record_count);
        }
        changes.added.extend(deletes.finish().await?);
        while let Some(parked) = pop(&self.inserts) {
            let rows = parked.load()?;
            let given = rows.columns()[CHANGE_COLUMNS..].iter().cloned();
            let lineage = self.old.schema.fields()[given.len()..]
                .iter()
                .map(|field| new_null_array(field.data_type(), rows.num_rows()));
            send(&new_rows, RecordBatch::try_new(Arc::clone(&self.old.schema), given.chain(lineage).collect())?)
                .await?;
        }
        let mut done = self.done.lock();
        done.changes.extend(changes);
        done.workers += 1;
        Ok(())
    }

    async fn edit(
        &self,
        file: &LiveFile,
        rows: FileMarks,
        deletes: &mut DeleteWriter<'_>,
        changes: &mut Written,
        new_rows: &NewRows,
    ) -> Result<()> {
        let deleted = self.old.reader.deleted_positions(file).await? | &rows.deleted;
        let (total, leaving) = (file.file.record_count, deleted.len() + rows.updated.len());
        let is_rewritten = match self.statement.mode {
            ModeChoice::Auto => {
                leaving as f64 >= self.statement.target.table.metadata.rewrite_threshold()? * total as f64
            }
            fixed => fixed == ModeChoice::COPY_ON_WRITE,
        };
        if deleted.len() == total {
            changes.files_dropped += 1;
            changes.removed.push(file.file.key());
        } else if is_rewritten || leaving == total {
            changes.rows_due += self.old.reader.count_rows(file).await?.saturating_sub(rows.deleted.len());
            let written =
                Rewrite::new(self, file, rows.patches, new_rows).replace(deleted, &rows.updated, changes).await?;
            changes.files_rewritten += 1;
            changes.removed.push(file.file.key());
            changes.added.extend(written);
        } else {
            changes.rows_due += rows.updated.len();
            deletes.write(&file.file, deleted | &rows.updated).await?;
            if !rows.updated.is_empty() {
                Rewrite::new(self, file, rows.patches, new_rows).send_updated(rows.updated).await?;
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

fn pop<T>(queue: &Mutex<Vec<T>>) -> Option<T> {
    queue.lock().pop()
}
