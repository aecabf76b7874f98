//! Copying a file's rows with their new values.

use std::ops::Range;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{filter_record_batch, not, or};
use datafusion::common::{Result, internal_err};
use futures::TryStreamExt;
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::editor::{Editor, NewRows, send};
use super::patch::Patcher;
use super::sections::{Section, Survey};
use crate::iceberg::{DataFile, Field, FieldId, LiveFile};
use crate::ops::reread::positions_in;
use crate::ops::write::{RollingWriter, run_of};
use crate::ops::written::Written;
use crate::runtime::Buckets;

pub(super) struct Rewrite<'a> {
    editor: &'a Editor,
    file: &'a LiveFile,
    patches: Buckets<u64>,
    patcher: Patcher,
    new_rows: &'a NewRows,
}

impl<'a> Rewrite<'a> {
    pub(super) fn new(editor: &'a Editor, file: &'a LiveFile, patches: Buckets<u64>, new_rows: &'a NewRows) -> Self {
        Self {
            editor,
            file,
            patcher: Patcher::new(&editor.statement, patches.clone(), &editor.context),
            patches,
            new_rows,
        }
    }

    /// Makes new rows of the updated ones.
    pub(super) async fn send_updated(mut self, updated: RoaringTreemap) -> Result<()> {
        let supplied = self.patcher.supply_all().map(|column| self.editor.old.fields[column].id).collect_vec();
        self.copy_rows(updated, &supplied, None).await?;
        self.check_done()
    }

    /// Writes the files that take this one's place. Rows whose keys have changed become new rows.
    pub(super) async fn replace(
        mut self,
        deleted: RoaringTreemap,
        updated: &RoaringTreemap,
        changes: &mut Written,
    ) -> Result<Vec<DataFile>> {
        let (Editor { statement, new_files, context, .. }, file) = (self.editor, &*self.file.file);
        let (target, all_rows) = (&statement.target, 0..file.record_count);
        let kept = |rows: &Range<u64>| positions_in(rows) - &deleted;
        let is_arranged_as_new_rows = file.spec_id == target.table.metadata.default_spec_id
            && target.sort_order_id.is_none_or(|id| id == 0 || Some(id) == file.sort_order_id);
        if !is_arranged_as_new_rows {
            self.copy_rows(kept(&all_rows), &[], None).await?;
            return self.check_done().map(|()| vec![]);
        }
        let most_bytes = 2 * target.table.metadata.target_file_size()?.max(file.size);
        let mut writer = RollingWriter::new(&target.table, &target.format, new_files, context, most_bytes);
        let template = DataFile {
            path: run_of(file).unwrap_or_default().into(),
            spec_id: file.spec_id,
            partition: file.partition.clone(),
            // Only the current order's keys are watched, so no other order can be promised.
            sort_order_id: file.sort_order_id.filter(|id| Some(*id) == target.sort_order_id),
            ..DataFile::default()
        };
        writer.start(template).await?;

        // A page index that does not parse is no reason to refuse the statement.
        let old =
            target.format.open_old(self.editor.old.reader.open(self.file, false)?.object.clone(), file).await.ok();
        let patcher = Patcher::new(statement, std::mem::take(&mut self.patches), context);
        let survey = Survey { editor: self.editor, file: self.file, patcher };
        let sections = match &old {
            Some(old) => survey.sections(old, &deleted, updated, writer.most_copied_bytes()).await?,
            None => vec![],
        };
        match old.filter(|_| sections.iter().any(|section| !section.copied.is_empty())) {
            None => self.copy_rows(kept(&all_rows), &[], Some(&mut writer)).await?,
            Some(old) => {
                writer.has_page_index = old.has_page_index();
                for Section { rows, group, copied } in sections {
                    writer.start_copied_group(&copied).await?;
                    match copied.len() == self.editor.old.fields.len() {
                        true => self.patcher.pass_over(rows.end)?,
                        false => self.copy_rows(kept(&rows), &copied, Some(&mut writer)).await?,
                    }
                    if !copied.is_empty() {
                        writer.finish_copied_group(&old, group).await?;
                        changes.chunks_copied += copied.len();
                    }
                }
            }
        }
        self.check_done()?;
        writer.finish().await
    }

    /// The `skipped` columns are not read, and come as NULL. Without a writer, all rows are new rows.
    async fn copy_rows(
        &mut self,
        positions: RoaringTreemap,
        skipped: &[FieldId],
        mut writer: Option<&mut RollingWriter>,
    ) -> Result<()> {
        // A writer copies the skipped columns. In new rows, the patches supply them.
        let is_copied = |field: &Field| writer.is_some() && skipped.contains(&field.id);
        let copied = self.editor.old.fields.iter().positions(is_copied).collect_vec();
        let mut batches = self.editor.old.rows(self.file, positions, skipped).await?;
        while let Some((batch, positions)) = batches.try_next().await? {
            for window in Patcher::windows(&positions).collect_vec() {
                let old = batch.slice(window.start, window.len());
                let new = self.patcher.apply(&old, &positions[window], &copied)?;
                let Some(writer) = &mut writer else {
                    send(self.new_rows, new.unwrap_or(old)).await?;
                    continue;
                };
                match (new.as_ref().map(|new| self.moved_rows(&old, new)).transpose()?.flatten(), new.unwrap_or(old)) {
                    (None, rows) => writer.write(&rows).await?,
                    (Some(moved), rows) => {
                        send(self.new_rows, filter_record_batch(&rows, &moved)?).await?;
                        writer.write(&filter_record_batch(&rows, &not(&moved)?)?).await?;
                    }
                }
            }
        }
        Ok(())
    }

    fn check_done(&self) -> Result<()> {
        match self.patcher.is_done() {
            true => Ok(()),
            false => internal_err!("an updated row was not found again in {}", self.file.file.path),
        }
    }

    /// The rows whose partition, or place in the order, an update has changed. `None` if none.
    fn moved_rows(&self, old: &RecordBatch, new: &RecordBatch) -> Result<Option<BooleanArray>> {
        let mut moved: Option<BooleanArray> = None;
        for key in self.editor.statement.assigned_keys() {
            let differs = distinct(&key.evaluate(old)?, &key.evaluate(new)?)?;
            moved = Some(moved.map_or(Ok(differs.clone()), |moved| or(&moved, &differs))?);
        }
        Ok(moved.filter(BooleanArray::has_true))
    }
}
