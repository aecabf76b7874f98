//! CSV or JSON files as DataFusion sees them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use itertools::Itertools;

use super::csv::Rows;
use super::hive::FolderColumns;
use super::json;
use super::options::{FileOptions, Format};
use super::text::TextFile;
use super::values::Kind;
use crate::runtime::{Progress, on_own_thread};

#[derive(Clone, Debug)]
pub(crate) struct TextTable {
    /// Each with the values of its folders.
    files: Vec<(TextFile, Vec<ScalarValue>)>,
    format: Format,
    options: FileOptions,
    /// The files' own columns.
    stored: SchemaRef,
    /// Those, and then the folders'.
    schema: SchemaRef,
    /// For each CSV column.
    kinds: Vec<Option<Kind>>,
}

impl TextTable {
    /// `files` are at least one.
    pub(super) async fn open(
        files: Vec<TextFile>,
        folders: FolderColumns,
        format: Format,
        options: FileOptions,
    ) -> Result<Self> {
        let infer = move || {
            let (fields, kinds): (Vec<_>, _) = match format {
                Format::Json => (json::infer(&files, &options)?, vec![]),
                _ => super::csv::infer(&files, format, &options)?.into_iter().unzip(),
            };
            let is_unknown = |name: &str| {
                !folders.has(name) && fields.iter().all(|field| field.name().to_lowercase() != name.to_lowercase())
            };
            if let Some((name, _)) = options.types.iter().find(|(name, _)| is_unknown(name)) {
                let known = fields.iter().map(|field| field.name()).join(", ");
                return plan_err!("types names the column \"{name}\", but the file's columns are {known}");
            }
            let stored = Arc::new(Schema::new(fields));
            let (more, values) = folders.typed(stored.fields(), &options.types)?;
            let schema = Arc::new(Schema::new([&stored.fields()[..], &more].concat()));
            Ok(Self { files: files.into_iter().zip(values).collect(), format, options, stored, schema, kinds })
        };
        on_own_thread(infer).await
    }
}

#[async_trait]
impl TableProvider for TextTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&projection)?);
        let parts = self.files.chunks(self.files.len().div_ceil(session.config().target_partitions())).map(|files| {
            let table = Self { files: files.into(), ..self.clone() };
            Arc::new(Part { table, projection: projection.clone(), schema: Arc::clone(&schema) }) as _
        });
        Ok(Arc::new(StreamingTableExec::try_new(Arc::clone(&schema), parts.collect(), None, [], false, limit)?))
    }
}

#[derive(Clone, Debug)]
struct Part {
    table: TextTable,
    projection: Vec<usize>,
    schema: SchemaRef,
}

impl Part {
    /// `send` says whether to go on.
    fn read(&self, file: &TextFile, batch_size: usize, send: &dyn Fn(RecordBatch) -> bool) -> Result<()> {
        let TextTable { format, options, stored, kinds, .. } = &self.table;
        let projection = self.projection.iter().copied().filter(|index| *index < stored.fields().len()).collect_vec();
        let schema = Arc::new(stored.project(&projection)?);
        if *format == Format::Json {
            return json::read(file, &schema, batch_size, send);
        }
        let mut rows = Rows::open(file, *format, options)?;
        let places = rows.places_of(&stored.fields().iter().map(|field| field.name().clone()).collect_vec())?;
        let columns = projection.iter().map(|index| (places[*index], kinds[*index])).collect_vec();
        let mut records = vec![csv::StringRecord::new(); batch_size];
        while rows.next_batch(&mut records, &schema, &columns)?.is_some_and(send) {}
        Ok(())
    }

    fn with_folders(&self, batch: RecordBatch, values: &[ScalarValue]) -> Result<RecordBatch> {
        let (_, stored, rows) = batch.into_parts();
        let (mut stored, width) = (stored.into_iter(), self.table.stored.fields().len());
        let column = |index: &usize| {
            index.checked_sub(width).map_or_else(|| stored.next().map(Ok), |at| Some(values[at].to_array_of_size(rows)))
        };
        let (columns, options) = (
            self.projection.iter().filter_map(column).try_collect()?,
            RecordBatchOptions::new().with_row_count(Some(rows)),
        );
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }
}

impl PartitionStream for Part {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::clone(&self.schema), 2);
        let (part, batches, progress) = (self.clone(), stream.tx(), Progress::of(&context));
        stream.spawn(on_own_thread(move || {
            let send = |batch: RecordBatch, values: &[ScalarValue]| {
                progress.update(|report| report.rows_read += batch.num_rows() as u64);
                batches.blocking_send(part.with_folders(batch, values)).is_ok()
            };
            let mut files = part.table.files.iter().take_while(|_| !batches.is_closed());
            files.try_for_each(|(file, values)| {
                part.read(file, context.session_config().batch_size(), &|batch| send(batch, values))
            })
        }));
        stream.build()
    }
}
