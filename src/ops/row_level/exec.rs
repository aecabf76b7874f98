//! The operator that collects the changed rows by file, and has each file edited.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use itertools::Itertools;
use parking_lot::Mutex;

use super::editor::Editor;
use super::marks::Marks;
use super::statement::RowLevel;
use crate::ops::cluster::cluster_of;
use crate::ops::one_shot::OneShot;
use crate::ops::reread::Rereader;
use crate::ops::written::{Written, receive};
use crate::runtime::{Progress, report_metric, writer_count};
use crate::scan::{SCATTERED_READS, TableReader};
use crate::storage::NewFiles;

impl OneShot for RowLevel {
    fn name(&self) -> &str {
        "RowLevelExec"
    }

    fn schema(&self) -> SchemaRef {
        Written::schema()
    }

    async fn run(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let new_files = Arc::new(NewFiles::default());
        let changes = self.change_files(&inputs[0], &context, &new_files, metrics).await?;
        changes.check_no_row_is_lost()?;
        report_metric(metrics, "columns_carried", self.rows.carried.len());
        report_metric(metrics, "files_dropped", changes.files_dropped);
        report_metric(metrics, "files_rewritten", changes.files_rewritten);
        report_metric(metrics, "files_given_deletes", changes.files_given_deletes);
        report_metric(metrics, "column_chunks_copied", changes.chunks_copied);
        changes.into_batch(&new_files)
    }
}

/// The edits of a statement's files, which are made as `new_rows` is read.
pub(crate) struct Edits {
    /// The rows that need a new place.
    pub(crate) new_rows: Arc<dyn ExecutionPlan>,
    editor: Arc<Editor>,
    changes: Marks,
}

impl RowLevel {
    async fn change_files(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        new_files: &Arc<NewFiles>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Written> {
        if let Some(cluster) = cluster_of(context) {
            return cluster.run(self, input, context, new_files).await;
        }
        let edits = self.edits(input, context, new_files, metrics).await?;
        let write = self.target.plan(Arc::clone(&edits.new_rows), context)?;
        let written = receive(&write, context, &self.target.table, new_files).await?;
        let mut changes = edits.finish()?;
        changes.added.extend(written.added);
        Ok(changes)
    }

    pub(crate) async fn edits(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        new_files: &Arc<NewFiles>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Edits> {
        let table = &self.target.table;
        let mut changes = Marks::collect(self, input, context, metrics).await?;
        let files = table.files_by_id(&changes.file_ids()).await?;
        let reader = TableReader::new(table, context, files.iter())?;
        let rows_in_files: u64 = files.iter().map(|file| file.file.record_count).sum();
        Progress::of(context).update(|report| report.rows_to_write += rows_in_files);
        let workers = writer_count(context).min(files.len() + changes.inserts.len()).max(1);
        let own_share = files.len().div_ceil(workers);
        let fields = self.target.format.schema.fields.clone();
        let old = Rereader::new(reader, fields, MetricBuilder::new(metrics).global_counter(SCATTERED_READS));
        let schema = Arc::clone(&old.schema);
        // Largest last, since the workers take from the end.
        let files =
            files.into_iter().sorted_by_key(|file| file.file.size).map(|file| (changes.take(file.id), file)).collect();
        let editor = Arc::new(Editor {
            statement: self.clone(),
            context: Arc::clone(context),
            old,
            files: Mutex::new(files),
            inserts: Mutex::new(std::mem::take(&mut changes.inserts)),
            new_files: Arc::clone(new_files),
            done: Mutex::default(),
            chunks_found_unchanged: MetricBuilder::new(metrics).global_counter("chunks_found_unchanged"),
        });

        let partitions =
            (0..workers).map(|_| Arc::new(Worker { editor: Arc::clone(&editor), workers, own_share }) as _).collect();
        let new_rows = Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?);
        Ok(Edits { new_rows, editor, changes })
    }
}

impl Edits {
    pub(crate) fn finish(self) -> Result<Written> {
        let done = std::mem::take(&mut *self.editor.done.lock());
        if !self.editor.files.lock().is_empty()
            || done.workers != self.new_rows.properties().partitioning.partition_count()
        {
            return Err(internal_datafusion_err!("a row-level statement ended before all its files were done"));
        }
        Ok(Written {
            rows_inserted: self.changes.inserted,
            rows_updated: self.changes.updated,
            rows_deleted: self.changes.deleted,
            rows_due: done.changes.rows_due + self.changes.inserted,
            ..done.changes
        })
    }
}

impl fmt::Display for RowLevel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "mode={}, mode_from={}", self.mode, self.mode_source)
    }
}

/// Edits files, and gives the rows that need a new place.
#[derive(Clone)]
struct Worker {
    editor: Arc<Editor>,
    workers: usize,
    own_share: usize,
}

impl PartitionStream for Worker {
    fn schema(&self) -> &SchemaRef {
        &self.editor.old.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::clone(self.schema()), 2);
        let (Self { editor, workers, own_share }, new_rows) = (self.clone(), stream.tx());
        stream.spawn(editor.work(new_rows, workers, own_share));
        stream.build()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Worker")
    }
}
