//! Giving each changed file its treatment.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::common::Result;
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::editor::{Editor, NewRows, send};
use super::marks::{CHANGE_COLUMNS, FileMarks};
use super::rewrite::Rewrite;
use crate::iceberg::{Content, DataFile, LiveFile};
use crate::ops::delete_files::DeleteWriter;
use crate::ops::written::Written;
use crate::runtime::{ModeChoice, Progress, Window};

/// What has become of one file, and the positions to record as deleted in it.
type Edited = (Written, Option<(Arc<DataFile>, RoaringTreemap)>);

impl Editor {
    /// As one of `workers`, whose even share of the files is `own_share`.
    pub(super) async fn work(self: Arc<Self>, new_rows: NewRows, workers: usize, own_share: usize) -> Result<()> {
        let table = &self.statement.target.table;
        let (mut deletes, mut changes) = (DeleteWriter::new(table, &self.new_files, &self.context), Written::default());
        let mut record = async |edits: Vec<Edited>| {
            for (written, deleted) in edits {
                changes.extend(written);
                if let Some((file, positions)) = deleted {
                    deletes.write(&file, positions).await?;
                }
            }
            Result::<_>::Ok(())
        };
        let mut edits = Window::new(&self.context, workers, table.is_remote()).at_most(own_share);
        while let Some((rows, file)) = pop(&self.files) {
            let is_rewritten =
                self.is_rewritten(&file, file.known_deleted_rows() + rows.deleted.len() + rows.updated.len())?;
            let bytes = if is_rewritten || !rows.updated.is_empty() { self.old.bytes_to_copy(&file) } else { 0 };
            record(edits.make_room(bytes).await?).await?;
            // Its footer, its changed columns and its copied chunks would each take a request.
            let held = (bytes > 0).then(|| self.old.reader.open(&file, is_rewritten && bytes <= edits.most_bytes));
            let (held, editor, new_rows) = (held.transpose()?, Arc::clone(&self), new_rows.clone());
            edits.start(bytes, async move { editor.edit(&file, rows, &new_rows).await.inspect(|_| drop(held)) });
            // Another worker may be free for the next file sooner.
            record(edits.make_room(0).await?).await?;
        }
        record(edits.finish().await?).await?;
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

    fn is_rewritten(&self, file: &LiveFile, rows_leaving: u64) -> Result<bool> {
        let threshold = self.statement.target.table.metadata.rewrite_threshold()?;
        Ok(match self.statement.mode {
            ModeChoice::Auto => rows_leaving as f64 >= threshold * file.file.record_count as f64,
            fixed => fixed == ModeChoice::COPY_ON_WRITE,
        })
    }

    async fn edit(&self, file: &LiveFile, rows: FileMarks, new_rows: &NewRows) -> Result<Edited> {
        let deleted = self.old.reader.deleted_positions(file).await? | &rows.deleted;
        let (total, leaving) = (file.file.record_count, deleted.len() + rows.updated.len());
        let (mut changes, mut deletes) = (Written::default(), None);
        if deleted.len() == total {
            changes.files_dropped += 1;
            changes.removed.push(file.file.key());
        } else if self.is_rewritten(file, leaving)? || leaving == total {
            changes.rows_due += self.old.reader.count_rows(file).await?.saturating_sub(rows.deleted.len());
            let written =
                Rewrite::new(self, file, rows.patches, new_rows).replace(deleted, &rows.updated, &mut changes).await?;
            changes.files_rewritten += 1;
            changes.removed.push(file.file.key());
            changes.added.extend(written);
        } else {
            changes.rows_due += rows.updated.len();
            deletes = Some((Arc::clone(&file.file), deleted | &rows.updated));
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
        Progress::of(&self.context).update(|report| report.rows_written += total);
        Ok((changes, deletes))
    }
}

fn pop<T>(queue: &Mutex<Vec<T>>) -> Option<T> {
    queue.lock().pop()
}
