//! The operator behind DELETE, UPDATE and MERGE.
//!
//! Its input says what happens to which row. It first collects that by file, and then gives each
//! file the treatment that the mode asks for. Rows that need a new place flow on to a write.

mod changes;
mod delete_files;
mod edit;
mod patch;
mod rewrite;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use itertools::Itertools;
use parking_lot::Mutex;

pub(crate) use changes::Action;
use changes::CHANGE_COLUMNS;

use self::changes::Changes;
use self::edit::{Editor, nullable_schema};
use super::commit::receive;
use super::file_changes::FileChanges;
use super::memory::writer_count;
use super::step::{Step, report};
use super::write::WriteTarget;
use crate::options::ModeChoice;
use crate::progress::Progress;
use crate::scan::TableReader;
use crate::storage::NewFiles;

#[derive(Clone)]
pub(crate) struct RowLevel {
    /// With row lineage, if the table has it.
    pub(crate) target: WriteTarget,
    pub(crate) mode: ModeChoice,
    pub(crate) mode_source: String,
    /// The table's columns that follow [`CHANGE_COLUMNS`] in the input: all, if rows are inserted.
    pub(crate) given: Vec<usize>,
    /// Those of them that an update sets.
    pub(crate) assigned: Vec<usize>,
    /// Those of them that come with their old values, which spares reading them again.
    pub(crate) carried: Vec<usize>,
    /// Whether a row may be named twice, as by the join of `DELETE … USING`.
    pub(crate) allows_repeats: bool,
}

impl Step for RowLevel {
    const NAME: &'static str = "RowLevelExec";

    fn schema() -> SchemaRef {
        FileChanges::schema()
    }

    async fn run(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let table = &self.target.table;
        let mut changes = Changes::collect(self, &inputs[0], &context, metrics).await?;
        let files = table.files_by_id(&changes.file_ids()).await?;
        let reader = TableReader::new(table, &context, files.iter())?;
        let rows_in_files: u64 = files.iter().map(|file| file.file.record_count).sum();
        Progress::of(&context).update(|report| report.rows_to_write += rows_in_files);
        let workers = writer_count(&context).min(files.len() + changes.inserts.len()).max(1);
        let fields = self.target.format.schema.fields.clone();
        let schema = nullable_schema(&fields);
        // Largest last, since the workers take from the end.
        let files =
            files.into_iter().sorted_by_key(|file| file.file.size).map(|file| (changes.take(file.id), file)).collect();
        let editor = Arc::new(Editor {
            statement: self.clone(),
            context: Arc::clone(&context),
            reader,
            fields,
            schema: Arc::clone(&schema),
            files: Mutex::new(files),
            inserts: Mutex::new(std::mem::take(&mut changes.inserts)),
            new_files: Arc::new(NewFiles::default()),
            done: Mutex::default(),
        });

        let partitions = (0..workers).map(|_| Arc::new(Worker(Arc::clone(&editor))) as _).collect();
        let new_rows = Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?);
        let written = receive(&self.target.plan(new_rows, &context)?, &context, table, &editor.new_files).await?;
        let mut done = std::mem::take(&mut *editor.done.lock());
        if !editor.files.lock().is_empty() || done.workers != workers {
            return Err(internal_datafusion_err!("a row-level statement ended before all its files were done"));
        }
        done.changes.extend(written);
        report(metrics, "files_dropped", done.changes.files_dropped);
        report(metrics, "files_rewritten", done.changes.files_rewritten);
        report(metrics, "files_given_deletes", done.changes.files_given_deletes);
        report(metrics, "column_chunks_copied", done.changes.chunks_copied);
        FileChanges { rows: changes.rows, ..done.changes }.into_batch(&editor.new_files)
    }
}

impl fmt::Display for RowLevel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "mode={}, mode_from={}", self.mode, self.mode_source)
    }
}

/// Edits files, and gives the rows that need a new place.
struct Worker(Arc<Editor>);

impl PartitionStream for Worker {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::clone(self.schema()), 2);
        let (editor, new_rows) = (Arc::clone(&self.0), stream.tx());
        stream.spawn(async move { editor.work(new_rows).await });
        stream.build()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Worker")
    }
}
