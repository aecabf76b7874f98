//! Copying a file's rows with their new values.
//!
//! A row group that keeps every row in place has only its changed columns encoded. The chunks of
//! the others are copied as they are.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{filter_record_batch, not, or};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::{Result, internal_err};
use futures::TryStreamExt;
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::editor::{Editor, NewRows, send};
use super::patch::Patcher;
use crate::iceberg::{DataFile, Field, FieldId, LiveFile, Type, reserved};
use crate::ops::write::{RollingWriter, TableKey, run_of};
use crate::ops::written::Written;
use crate::parquet::OldFile;
use crate::scan::{FileRows, RowSubset, SCATTERED_READS};

pub(super) struct Rewrite<'a> {
    editor: &'a Editor,
    file: &'a LiveFile,
    patcher: Patcher,
    new_rows: &'a NewRows,
}

/// Neighbouring rows that are treated alike.
struct Section {
    rows: Range<u64>,
    /// With copied columns, it is this one row group.
    group: usize,
    copied: Vec<FieldId>,
}

impl<'a> Rewrite<'a> {
    pub(super) fn new(editor: &'a Editor, file: &'a LiveFile, patcher: Patcher, new_rows: &'a NewRows) -> Self {
        Self { editor, file, patcher, new_rows }
    }

    /// Makes new rows of the updated ones.
    pub(super) async fn send_updated(mut self, updated: RoaringTreemap) -> Result<()> {
        let supplied = self.patcher.supply_all().map(|column| self.editor.fields[column].id).collect_vec();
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
        let kept = |rows: &Range<u64>| {
            let mut kept = RoaringTreemap::new();
            kept.insert_range(rows.clone());
            kept - &deleted
        };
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
        let old = target.format.open_old(target.table.object(&file.path)?, file).await.ok();
        let sections = old.as_ref().map(|old| self.sections(old, &deleted, updated, &writer)).unwrap_or_default();
        match old.filter(|_| sections.iter().any(|section| !section.copied.is_empty())) {
            None => self.copy_rows(kept(&all_rows), &[], Some(&mut writer)).await?,
            Some(old) => {
                writer.has_page_index = old.has_page_index();
                for Section { rows, group, copied } in sections {
                    writer.start_copied_group(&copied).await?;
                    self.copy_rows(kept(&rows), &copied, Some(&mut writer)).await?;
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

    fn sections(
        &self,
        old: &OldFile,
        deleted: &RoaringTreemap,
        updated: &RoaringTreemap,
        writer: &RollingWriter,
    ) -> Vec<Section> {
        let groups = old.row_groups();
        if self.file.has_equality_deletes() || groups.last().is_none_or(|last| last.end != self.file.file.record_count)
        {
            return vec![];
        }
        let assigned = self.editor.statement.rows.assigned.iter().map(|column| self.editor.fields[*column].id);
        let changing = assigned.chain([reserved::LAST_UPDATED]).collect_vec();
        let updates_move_rows = self.assigned_keys().next().is_some();
        let sections = groups.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(|(group, rows)| {
            let touches = |set: &RoaringTreemap| {
                set.rank(rows.end - 1) > rows.start.checked_sub(1).map_or(0, |before| set.rank(before))
            };
            let is_updated = touches(updated);
            let keeps_rows = !(touches(deleted) || (is_updated && updates_move_rows));
            let mut copied =
                if keeps_rows && writer.can_copy(old.group_bytes(group)) { old.reusable(group) } else { vec![] };
            copied.retain(|id| !(is_updated && changing.contains(id)));
            Section { rows, group, copied }
        });
        let join = |a: Section, b: Section| match a.copied.is_empty() && b.copied.is_empty() {
            true => Ok(Section { rows: a.rows.start..b.rows.end, ..a }),
            false => Err((a, b)),
        };
        sections.coalesce(join).collect()
    }

    /// The `skipped` columns are not read, and come as NULL. Without a writer, all rows are new rows.
    async fn copy_rows(
        &mut self,
        positions: RoaringTreemap,
        skipped: &[FieldId],
        mut writer: Option<&mut RollingWriter>,
    ) -> Result<()> {
        let Editor { fields, schema, reader, .. } = self.editor;
        let mut wanted = fields.iter().filter(|field| !skipped.contains(&field.id)).cloned().collect_vec();
        if (wanted.is_empty() && writer.is_some()) || positions.is_empty() {
            return Ok(());
        }
        wanted.push(Field::required(reserved::POSITION, "position", Type::Long));
        let subset = RowSubset { positions: Some(positions), ..RowSubset::default() };
        let FileRows { mut batches, metrics } = reader.read(self.file, &wanted, subset).await?;
        let scattered = metrics.and_then(|metrics| metrics.clone_inner().sum_by_name(SCATTERED_READS));
        self.editor.scattered_reads.add(scattered.map_or(0, |reads| reads.as_usize()));
        let mut nulls: Vec<Option<ArrayRef>> = vec![None; fields.len()];
        while let Some(mut batch) = batches.try_next().await? {
            let positions = batch.remove_column(wanted.len() - 1).as_primitive::<Int64Type>().values().clone();
            let (mut read, rows) = (batch.columns().iter(), batch.num_rows());
            let columns = fields.iter().zip(schema.fields()).zip(&mut nulls).filter_map(|((field, arrow), nulls)| {
                if !skipped.contains(&field.id) {
                    return read.next().cloned();
                }
                nulls.take_if(|nulls| nulls.len() < rows);
                Some(nulls.get_or_insert_with(|| new_null_array(arrow.data_type(), rows)).slice(0, rows))
            });
            let batch = RecordBatch::try_new(Arc::clone(schema), columns.collect())?;
            for window in Patcher::windows(&positions).collect_vec() {
                let old = batch.slice(window.start, window.len());
                let new = self.patcher.apply(&old, &positions[window])?;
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

    /// The partition and order keys that the statement sets.
    fn assigned_keys(&self) -> impl Iterator<Item = &TableKey> {
        let statement = &self.editor.statement;
        let keys = statement.target.partitioning.iter().chain(&statement.target.order);
        keys.filter(|key| statement.rows.assigned.contains(&key.path.indexes[0]))
    }

    /// The rows whose partition, or place in the order, an update has changed. `None` if none.
    fn moved_rows(&self, old: &RecordBatch, new: &RecordBatch) -> Result<Option<BooleanArray>> {
        let mut moved: Option<BooleanArray> = None;
        for key in self.assigned_keys() {
            let differs = distinct(&key.evaluate(old)?, &key.evaluate(new)?)?;
            moved = Some(moved.map_or(Ok(differs.clone()), |moved| or(&moved, &differs))?);
        }
        Ok(moved.filter(BooleanArray::has_true))
    }
}
