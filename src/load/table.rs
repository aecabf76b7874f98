//! CSV or JSON files as DataFusion sees them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use itertools::Itertools;

use super::csv::Rows;
use super::json;
use super::options::{FileOptions, Format};
use super::text::TextFile;
use super::values::Kind;
use crate::runtime::{Progress, on_own_thread};

#[derive(Clone, Debug)]
pub(crate) struct TextTable {
    files: Vec<TextFile>,
    format: Format,
    options: FileOptions,
    schema: SchemaRef,
    /// For each CSV column.
    kinds: Vec<Option<Kind>>,
}

impl TextTable {
    /// `files` are at least one.
    pub(super) async fn open(files: Vec<TextFile>, format: Format, options: FileOptions) -> Result<Self> {
        let infer = move || {
            let (fields, kinds): (Vec<_>, _) = match format {
                Format::Json => (json::infer(&files, &options)?, vec![]),
                _ => super::csv::infer(&files, format, &options)?.into_iter().unzip(),
            };
            let is_unknown = |name: &str| fields.iter().all(|field| field.name().to_lowercase() != name.to_lowercase());
            if let Some((name, _)) = options.types.iter().find(|(name, _)| is_unknown(name)) {
                let known = fields.iter().map(|field| field.name()).join(", ");
                return plan_err!("types names the column \"{name}\", but the file's columns are {known}");
            }
            Ok(Self { files, format, options, schema: Arc::new(Schema::new(fields)), kinds })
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
        let TextTable { format, options, schema, kinds, .. } = &self.table;
        if *format == Format::Json {
            return json::read(file, &self.schema, batch_size, send);
        }
        let mut rows = Rows::open(file, *format, options)?;
        let places = rows.places_of(&schema.fields().iter().map(|field| field.name().clone()).collect_vec())?;
        let columns = self.projection.iter().map(|index| (places[*index], kinds[*index])).collect_vec();
        let mut records = vec![csv::StringRecord::new(); batch_size];
        while rows.next_batch(&mut records, &self.schema, &columns)?.is_some_and(send) {}
        Ok(())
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
            let send = |batch: RecordBatch| {
                progress.update(|report| report.rows_read += batch.num_rows() as u64);
                batches.blocking_send(Ok(batch)).is_ok()
            };
            let mut files = part.table.files.iter().take_while(|_| !batches.is_closed());
            files.try_for_each(|file| part.read(file, context.session_config().batch_size(), &send))
        }));
        stream.build()
    }
}
