//! CSV or JSON files as DataFusion sees them.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use itertools::Itertools;

use super::column::Column;
use super::csv::{self, Layout};
use super::delivery::{Delivery, rejects_schema};
use super::hive::FolderColumns;
use super::json;
use super::options::{FileOptions, Format, Rejected};
use super::text::TextFile;
use crate::runtime::{Progress, on_own_thread};

#[derive(Clone, Debug)]
struct Member {
    file: TextFile,
    /// For CSV.
    layout: Option<Layout>,
    folder_values: Vec<ScalarValue>,
}

#[derive(Clone, Debug)]
pub(crate) struct TextTable {
    files: Arc<[Member]>,
    options: FileOptions,
    /// The files' own columns.
    columns: Vec<Column>,
    /// Those, and then the folders'.
    schema: SchemaRef,
    /// What was found out with the types. Each scan says it.
    notes: Vec<String>,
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
            let mut notes = vec![];
            let (mut columns, layouts) = match format {
                Format::Json => (json::infer(&files, &options, &mut notes)?, vec![]),
                _ => csv::infer(&files, format, &options, &mut notes)?,
            };
            if columns.is_empty() {
                columns = columns_of_empty(&files[0], &folders, &options)?;
                notes.push(format!("{} is empty", files[0].name));
            }
            let mut fields: Vec<FieldRef> = columns.iter().map(|column| column.field.clone().into()).collect();
            let is_unknown = |name: &str| {
                !folders.has(name) && fields.iter().all(|field| field.name().to_lowercase() != name.to_lowercase())
            };
            if let Some((name, _)) = options.types.iter().find(|(name, _)| is_unknown(name)) {
                let known = fields.iter().map(|field| field.name()).join(", ");
                return plan_err!("types names the column \"{name}\", but the file's columns are {known}");
            }
            let (more, values) = folders.typed(&fields, &options.types)?;
            fields.extend(more);
            let schema = if options.rejects == Some(Rejected::AreShown) {
                rejects_schema()
            } else {
                Arc::new(Schema::new(fields))
            };
            let mut layouts = layouts.into_iter();
            let member = |(file, folder_values)| Member { file, layout: layouts.next(), folder_values };
            Ok(Self { files: files.into_iter().zip(values).map(member).collect(), options, columns, schema, notes })
        };
        on_own_thread(infer).await
    }
}

/// A failed export leaves an empty file too, so it passes for no rows only where that can take none away.
fn columns_of_empty(file: &TextFile, folders: &FolderColumns, options: &FileOptions) -> Result<Vec<Column>> {
    if options.types.is_empty() && options.columns_if_empty.is_none() {
        return Err(file.error_in_line(
            1,
            "the file is empty; to read it as no rows, name its columns with (types => 'id BIGINT, …')",
        ));
    }
    let wanted = options.columns_if_empty.iter().flatten().map(|name| (name.clone(), DataType::Null));
    let all = options.types.iter().cloned().chain(wanted).unique_by(|(name, _)| name.to_lowercase());
    Ok(all.filter(|(name, _)| !folders.has(name)).map(|(name, of)| Column::plain(Field::new(name, of, true))).collect())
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
        let (table, per_part) =
            (Arc::new(self.clone()), self.files.len().div_ceil(session.config().target_partitions()));
        let parts = (0..self.files.len()).step_by(per_part).map(|first| {
            let files = first..self.files.len().min(first + per_part);
            Arc::new(Part {
                table: Arc::clone(&table),
                files,
                projection: projection.clone(),
                schema: Arc::clone(&schema),
            }) as _
        });
        Ok(Arc::new(StreamingTableExec::try_new(Arc::clone(&schema), parts.collect(), None, [], false, limit)?))
    }
}

#[derive(Clone, Debug)]
struct Part {
    table: Arc<TextTable>,
    files: Range<usize>,
    projection: Vec<usize>,
    schema: SchemaRef,
}

impl Part {
    /// Gives notes on what it has left out. `send` says whether to go on.
    fn read(
        &self,
        member: &Member,
        batch_size: usize,
        send: &dyn Fn(Result<RecordBatch>) -> bool,
    ) -> Result<Vec<String>> {
        let TextTable { options, columns, .. } = &*self.table;
        // Whether a row is rejected must not depend on the columns that a query asks for.
        let is_read = |index: &usize| options.rejects.is_some() || self.projection.contains(index);
        let read = (0..columns.len()).filter(is_read).collect_vec();
        let project = |batch: RecordBatch| {
            let column = |index: &usize| match read.binary_search(index) {
                _ if options.rejects == Some(Rejected::AreShown) => Ok(Arc::clone(batch.column(*index))),
                Ok(at) => Ok(Arc::clone(batch.column(at))),
                Err(_) => member.folder_values[index - columns.len()].to_array_of_size(batch.num_rows()),
            };
            let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                Arc::clone(&self.schema),
                self.projection.iter().map(column).try_collect()?,
                &rows,
            )?)
        };
        let (send, columns) = (|batch| send(project(batch)), read.iter().map(|index| &columns[*index]).collect_vec());
        let delivery = Delivery::new(&member.file, options.rejects, &send);
        match &member.layout {
            Some(layout) => csv::read(&member.file, layout, &columns, options, batch_size, delivery),
            None => json::read(&member.file, &columns, options, batch_size, delivery),
        }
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
            let send = |batch: Result<RecordBatch>| {
                progress.update(|report| report.rows_read += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64);
                batches.blocking_send(batch).is_ok()
            };
            let note = |note: &String| Progress::note(&context, note.clone());
            part.table.notes.iter().filter(|_| part.files.start == 0).for_each(note);
            for member in part.table.files[part.files.clone()].iter().take_while(|_| !batches.is_closed()) {
                part.read(member, context.session_config().batch_size(), &send)?.iter().for_each(note);
            }
            Ok(())
        }));
        stream.build()
    }
}
