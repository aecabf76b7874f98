//! Results on their way out.

use std::sync::Arc;

use datafusion_serac::datafusion::arrow::array::{RecordBatch, RecordBatchOptions, RecordBatchReader};
use datafusion_serac::datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion_serac::datafusion::arrow::datatypes::{self, DataType, Field, SchemaRef};
use datafusion_serac::datafusion::arrow::error::ArrowError;
use datafusion_serac::datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion_serac::datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_serac::datafusion::common::runtime::SpawnedTask;
use datafusion_serac::datafusion::common::{Result, exec_err};
use datafusion_serac::datafusion::prelude::DataFrame;
use datafusion_serac::shell::message_of;
use datafusion_serac::{ErrorKind, SeracDataFrame};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tokio::sync::mpsc;

use crate::call::{Call, Observer};
use crate::errors::raise;
use crate::process::{AFTER_FORK, Owned, is_fork};
use crate::schema::Schema;
use crate::values::tuples;

const BATCHES_AHEAD: usize = 2;

#[derive(Clone)]
enum Source {
    /// It runs each time that it is read.
    Query(Box<DataFrame>),
    Held(Vec<RecordBatch>),
}

#[pyclass(frozen)]
pub(crate) struct Rows {
    source: Owned<Source>,
    schema: SchemaRef,
    observer: Observer,
    /// Whether they are what a write has to say.
    #[pyo3(get)]
    has_written: bool,
}

impl Rows {
    /// A statement that writes is run now.
    pub(crate) async fn of(statement: DataFrame, observer: Observer) -> Result<Self> {
        let (schema, has_written) = (outgoing(statement.schema().as_arrow(), false), statement.writes());
        let source =
            if has_written { Source::Held(statement.collect().await?) } else { Source::Query(statement.into()) };
        Ok(Self { source: Owned::new(source), schema, observer, has_written })
    }

    fn batches(
        &self,
        call: &Call,
        schema: &SchemaRef,
        limit: Option<usize>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let batches = match Source::clone(&self.source) {
            Source::Held(batches) => stream::iter(batches).map(Ok).boxed(),
            Source::Query(query) => {
                let (state, plan) = query.into_parts();
                stream::once(DataFrame::new(call.adopt(state), plan).execute_stream()).try_flatten().boxed()
            }
        };
        let schema = Arc::clone(schema);
        let limited = stream::try_unfold((batches, limit.unwrap_or(usize::MAX)), |(mut batches, left)| async move {
            let batch = if left > 0 { batches.try_next().await? } else { None };
            let batch = batch.map(|batch| batch.slice(0, batch.num_rows().min(left)));
            Ok(batch.map(|batch| (batch.clone(), (batches, left - batch.num_rows()))))
        });
        limited.map(move |batch: Result<_>| conformed(&batch?, &schema)).boxed()
    }

    fn start(&self, plain_text: bool) -> PyResult<Reader> {
        let (call, schema) = (Call::new(&self.observer)?, outgoing(&self.schema, plain_text));
        let unstarted = Some(self.batches(&call, &schema, None));
        Ok(Reader { call, unstarted, running: None, schema })
    }
}

#[pymethods]
impl Rows {
    fn schema(&self) -> Schema {
        Schema(Arc::clone(&self.schema))
    }

    /// All rows, in memory. With `plain_text` they have no string views.
    fn collect(&self, py: Python, plain_text: bool) -> PyResult<Self> {
        let (call, schema) = (Call::new(&self.observer)?, outgoing(&self.schema, plain_text));
        let batches = self.batches(&call, &schema, None);
        let source = Owned::new(Source::Held(call.run(py, batches.try_collect())?));
        Ok(Self { source, schema, observer: Arc::clone(&self.observer), has_written: self.has_written })
    }

    /// The first rows as the shell would show them. NULL is `None`.
    fn cells(&self, py: Python, limit: usize) -> PyResult<Vec<Vec<Option<String>>>> {
        let call = Call::new(&self.observer)?;
        let cells = self.batches(&call, &self.schema, Some(limit)).map(|batch| cells_of(&batch?));
        call.run(py, cells.try_concat())
    }

    #[pyo3(signature = (plain_text = true))]
    fn capsule<'py>(&self, py: Python<'py>, plain_text: bool) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = Exported(Owned::new(Mutex::new(self.start(plain_text)?)));
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
    }

    fn reader(&self) -> PyResult<RowReader> {
        Ok(RowReader(Owned::new(Mutex::new(self.start(false)?))))
    }
}

/// Few of pyarrow's functions take string views, and DuckDB filters a stream with those functions.
fn outgoing(schema: &datatypes::Schema, plain_text: bool) -> SchemaRef {
    let field = |field: &Arc<Field>| {
        let of = if plain_text { without_views(field.data_type()) } else { field.data_type().clone() };
        Field::new(field.name(), of, true)
    };
    Arc::new(datatypes::Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()))
}

fn without_views(of: &DataType) -> DataType {
    let plain = |field: &Arc<Field>| Arc::new(Field::clone(field).with_data_type(without_views(field.data_type())));
    match of {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        DataType::List(item) => DataType::List(plain(item)),
        DataType::LargeList(item) => DataType::LargeList(plain(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(plain(entries), *is_sorted),
        other => other.clone(),
    }
}

/// A reader of the C stream trusts each batch to have just the announced types.
fn conformed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| cast_with_options(column, field.data_type(), &strict));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.collect::<Result<_, _>>()?, &options)?)
}

fn cells_of(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
    let (options, mut rows) = (FormatOptions::new().with_null("NULL"), vec![vec![]; batch.num_rows()]);
    for column in batch.columns() {
        let (formatter, nulls) = (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
        for (row, cells) in rows.iter_mut().enumerate() {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            cells.push((!is_null).then(|| formatter.value(row).try_to_string()).transpose()?);
        }
    }
    Ok(rows)
}

type Batches = mpsc::Receiver<Result<Option<RecordBatch>>>;

/// It starts at its first batch, since some readers want only the schema.
struct Reader {
    call: Call,
    unstarted: Option<BoxStream<'static, Result<RecordBatch>>>,
    running: Option<(Batches, SpawnedTask<()>)>,
    schema: SchemaRef,
}

impl Reader {
    /// Call it without the GIL. The outer error is an interrupt.
    fn next(&mut self) -> PyResult<Result<Option<RecordBatch>>> {
        if is_fork() {
            return Ok(Err(ErrorKind::Unsupported.error(AFTER_FORK)));
        }
        if let Some(mut batches) = self.unstarted.take() {
            let ((sender, receiver), _entered) = (mpsc::channel(BATCHES_AHEAD), self.call.runtime().enter());
            let produce = async move {
                let mut goes_on = true;
                while goes_on {
                    let next = batches.try_next().await;
                    goes_on = matches!(next, Ok(Some(_))) & sender.send(next).await.is_ok();
                }
            };
            self.running = Some((receiver, SpawnedTask::spawn(produce)));
        }
        let Some((batches, _)) = &mut self.running else { return Ok(Ok(None)) };
        // A result that has failed must not seem to have ended when it is asked again.
        let next = self.call.wait_for(batches.recv())?.unwrap_or_else(|| exec_err!("the query has failed"));
        if matches!(next, Ok(None)) {
            self.running = None;
        }
        Ok(next)
    }

    fn finish_at_end(&mut self, py: Python, next: &Result<Option<RecordBatch>>) -> PyResult<()> {
        if matches!(next, Ok(Some(_))) || is_fork() { Ok(()) } else { self.call.finish(py) }
    }
}

struct Exported(Owned<Mutex<Reader>>);

impl Iterator for Exported {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = &mut *self.0.lock();
        // Whoever reads may or may not hold the GIL.
        let next = match reader.call.is_on_own_thread() {
            true => Python::attach(|py| {
                let next = py.detach(|| reader.next()).and_then(|next| reader.finish_at_end(py, &next).map(|()| next));
                next.map_err(|error| error.to_string().trim_end_matches(": ").to_owned())
            }),
            false => reader.next().map_err(|_| "interrupted".to_owned()),
        };
        let next = next.and_then(|next| next.map_err(|error| message_of(&error)));
        // The C stream cannot carry a zero byte.
        next.map_err(|message| ArrowError::ExternalError(message.replace('\0', "\\0").into())).transpose()
    }
}

impl RecordBatchReader for Exported {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.lock().schema)
    }
}

#[pyclass(frozen)]
pub(crate) struct RowReader(Owned<Mutex<Reader>>);

#[pymethods]
impl RowReader {
    /// The next few rows as tuples, or `None` after the last.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        py.check_signals()?;
        let next = py.detach(|| {
            let reader = &mut *self.0.lock();
            let next = reader.next()?;
            Python::attach(|py| reader.finish_at_end(py, &next)).map(|()| next)
        })?;
        next.map_err(raise)?.map(|batch| tuples(py, &batch)).transpose()
    }
}
