//! Giving each changed file its treatment.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch, new_null_array};
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{filter_record_batch, not, or};
use datafusion::arrow::datatypes::{Int64Type, Schema, SchemaRef};
use datafusion::common::{Result, exec_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use itertools::Itertools;
use parking_lot::Mutex;
use roaring::RoaringTreemap;
use tokio::sync::mpsc::Sender;

use super::changes::RowChanges;
use super::delete_files::DeleteWriter;
use super::patch::Patcher;
use super::{CHANGE_COLUMNS, RowLevel};
use crate::exec::Key;
use crate::exec::file_changes::FileChanges;
use crate::exec::rolling_writer::RollingWriter;
use crate::exec::spill::Parked;
use crate::exec::write::run_of;
use crate::options::ModeChoice;
use crate::scan::{RowSubset, TableReader};
use crate::storage::NewFiles;
use crate::table::{Content, DataFile, Field, LiveFile, Type, reserved};

type NewRows = Sender<Result<RecordBatch>>;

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
            let mut kept = RoaringTreemap::new();
            kept.insert_range(0..total);
            let written = self.copy(file, kept - deleted, patcher, self.can_stay(&file.file), new_rows).await?;
            changes.files_rewritten += 1;
            changes.removed.push(file.file.key());
            changes.added.extend(written);
        } else {
            deletes.write(&file.file, deleted | &rows.updated).await?;
            if !rows.updated.is_empty() {
                self.copy(file, rows.updated, patcher, false, new_rows).await?;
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

    /// Whether a file's rows are partitioned and sorted as new rows would be.
    fn can_stay(&self, file: &DataFile) -> bool {
        let target = &self.statement.target;
        file.spec_id == target.table.metadata.default_spec_id
            && target.sort_order_id.is_none_or(|id| id == 0 || Some(id) == file.sort_order_id)
    }

    /// Copies some rows of a file with their new values. With `in_place` they go to a file that
    /// takes its place, except those whose keys have changed. The rest are new rows.
    async fn copy(
        &self,
        file: &LiveFile,
        positions: RoaringTreemap,
        mut patcher: Patcher,
        in_place: bool,
        new_rows: &NewRows,
    ) -> Result<Vec<DataFile>> {
        let target = &self.statement.target;
        let DataFile { spec_id, partition, sort_order_id, .. } = DataFile::clone(&file.file);
        // Only the current order's keys are watched, so no other order can be promised.
        let sort_order_id = sort_order_id.filter(|id| Some(*id) == target.sort_order_id);
        let template = DataFile {
            path: run_of(&file.file).unwrap_or_default().into(),
            spec_id,
            partition,
            sort_order_id,
            ..DataFile::default()
        };
        let most_bytes = 2 * target.table.metadata.target_file_size()?.max(file.file.size);
        let mut writer = RollingWriter::new(&target.table, &target.format, &self.new_files, &self.context, most_bytes);
        writer.start(template).await?;

        let fields = [&self.fields[..], &[Field::required(reserved::POSITION, "position", Type::Long)]].concat();
        let mut batches = self
            .reader
            .read(file, &fields, RowSubset { positions: Some(positions), ..RowSubset::default() })
            .await?
            .batches;
        while let Some(mut batch) = batches.try_next().await? {
            let positions = batch.remove_column(self.fields.len()).as_primitive::<Int64Type>().values().clone();
            for window in Patcher::windows(&positions).collect_vec() {
                let old = RecordBatch::try_new(
                    Arc::clone(&self.schema),
                    batch.slice(window.start, window.len()).columns().into(),
                )?;
                let new = patcher.apply(&old, &positions[window])?;
                let moved =
                    new.as_ref().filter(|_| in_place).map(|new| self.moved_rows(&old, new)).transpose()?.flatten();
                match (new.unwrap_or(old), moved) {
                    (rows, _) if !in_place => send(new_rows, rows).await?,
                    (rows, None) => writer.write(&rows).await?,
                    (rows, Some(moved)) => {
                        send(new_rows, filter_record_batch(&rows, &moved)?).await?;
                        writer.write(&filter_record_batch(&rows, &not(&moved)?)?).await?;
                    }
                }
            }
        }
        if !patcher.is_done() {
            return internal_err!("an updated row was not found again in {}", file.file.path);
        }
        writer.finish().await
    }

    /// The rows whose partition, or place in the order, an update has changed. `None` if none.
    fn moved_rows(&self, old: &RecordBatch, new: &RecordBatch) -> Result<Option<BooleanArray>> {
        let layout = &self.statement.target.layout;
        let is_assigned =
            |key: &&Key| matches!(key, Key::Field(path, _) if self.statement.assigned.contains(&path.indexes[0]));
        let mut moved: Option<BooleanArray> = None;
        for key in layout.partitioning.iter().chain(layout.order.keys()).filter(is_assigned) {
            let differs = distinct(&key.evaluate(old)?, &key.evaluate(new)?)?;
            moved = Some(moved.map_or(Ok(differs.clone()), |moved| or(&moved, &differs))?);
        }
        Ok(moved.filter(BooleanArray::has_true))
    }
}

/// Every column is nullable on the way to the writer, whose error names the column.
pub(super) fn nullable_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(|field| field.to_arrow().with_nullable(true)).collect_vec()))
}

fn pop<T>(queue: &Mutex<Vec<T>>) -> Option<T> {
    queue.lock().pop()
}

async fn send(new_rows: &NewRows, rows: RecordBatch) -> Result<()> {
    new_rows.send(Ok(rows)).await.map_err(|_| exec_datafusion_err!("the statement was cancelled"))
}
