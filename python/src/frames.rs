//! Frames on their way in, through Arrow's C stream.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion_serac::ErrorKind;
use datafusion_serac::datafusion::arrow::array::RecordBatch;
use datafusion_serac::datafusion::arrow::compute::cast;
use datafusion_serac::datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_serac::datafusion::arrow::error::ArrowError;
use datafusion_serac::datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion_serac::datafusion::arrow::ipc::writer::FileWriter;
use datafusion_serac::datafusion::catalog::streaming::StreamingTable;
use datafusion_serac::datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion_serac::datafusion::datasource::MemTable;
use datafusion_serac::datafusion::execution::options::ArrowReadOptions;
use datafusion_serac::datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion_serac::datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_serac::datafusion::physical_plan::streaming::PartitionStream;
use datafusion_serac::datafusion::prelude::{DataFrame, SessionContext};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tempfile::NamedTempFile;
use tokio::sync::oneshot;

use crate::c_stream::CStream;
use crate::call::{Call, Caller};
use crate::errors::{exception, raise};
use crate::fitting::{check_fit, field_named};

/// A larger batch is handed on in slices.
const MOST_BATCH_ROWS: usize = 64 << 10;
/// So many batches are asked for before the engine wants them.
const BATCHES_AHEAD: usize = 2;
/// Their stored form alone does not say what their values are.
const OPAQUE_EXTENSIONS: [&str; 4] = ["pandas.period", "pandas.interval", "arrow.opaque", "arrow.bool8"];

/// The table's columns that a frame's go to.
pub(crate) struct Destination {
    pub(crate) columns: SchemaRef,
    pub(crate) evolves: bool,
}

/// Gives plain types, and the table's spelling of each name.
pub(crate) struct FrameReader {
    stream: CStream,
    pub(crate) schema: SchemaRef,
    destination: Option<Destination>,
    /// What is left of a large batch.
    rest: Option<RecordBatch>,
}

/// A frame as the engine has it.
pub(crate) enum Frame {
    Held(SchemaRef, Vec<RecordBatch>),
    Spooled(SchemaRef, NamedTempFile),
    Streamed(Stream),
}

impl FrameReader {
    pub(crate) fn new(capsule: &Bound<PyCapsule>, destination: Option<Destination>) -> PyResult<Self> {
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds this type. The stream is moved out, and marked there as released.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
        let stream = capsule.py().detach(|| CStream::new(stream)).map_err(unreadable)?;
        let schema = plain_schema(&stream.schema, destination.as_ref()).map_err(raise)?;
        Ok(Self { stream, schema, destination, rest: None })
    }

    /// Call it without the GIL.
    fn next(&mut self) -> PyResult<Option<RecordBatch>> {
        let batch = if self.rest.is_some() { self.rest.take() } else { self.stream.read().map_err(unreadable)? };
        let Some(batch) = batch else { return Ok(None) };
        let rows = batch.num_rows().min(MOST_BATCH_ROWS);
        self.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        self.fitted(&batch.slice(0, rows)).map(Some).map_err(raise)
    }

    fn fitted(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = vec![];
        for (column, field) in batch.columns().iter().zip(self.schema.fields()) {
            let column = cast(column, &plain_type(column.data_type()))?;
            if let Some(Destination { columns, evolves }) = &self.destination
                && let Ok(own) = columns.field_with_name(field.name())
            {
                check_fit(field.name(), &column, own.data_type(), *evolves)?;
            }
            columns.push(cast(&column, field.data_type())?);
        }
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }

    /// A frame of at most `most_bytes` is held. Of a larger one, the rest is read when it is needed, unless it must be
    /// readable more than once. Call it without the GIL.
    pub(crate) fn take_in(mut self, most_bytes: usize, is_read_again: bool, call: &mut Call) -> PyResult<Frame> {
        let (mut batches, mut bytes) = (vec![], 0usize);
        while bytes <= most_bytes {
            let Some(batch) = self.next()? else { return Ok(Frame::Held(self.schema, batches)) };
            bytes = bytes.saturating_add(batch.get_array_memory_size());
            batches.push(batch);
            call.tick(false)?;
        }
        if !is_read_again {
            return Ok(Frame::Streamed(Stream {
                schema: Arc::clone(&self.schema),
                unread: Mutex::new(Some((batches, self))),
            }));
        }
        let file = tempfile::Builder::new().prefix("serac-").suffix(".arrow").tempfile().map_err(raise)?;
        let mut writer = FileWriter::try_new_buffered(file.as_file(), &self.schema).map_err(raise)?;
        let mut batches = batches.into_iter();
        while let Some(batch) = batches.next().map_or_else(|| self.next(), |batch| Ok(Some(batch)))? {
            writer.write(&without_unused_text(&batch).map_err(raise)?).map_err(raise)?;
            call.tick(false)?;
        }
        writer.finish().map_err(raise)?;
        drop(writer);
        Ok(Frame::Spooled(self.schema, file))
    }
}

/// A slice of string views would be written with all the text of its batch.
fn without_unused_text(batch: &RecordBatch) -> Result<RecordBatch> {
    use datafusion_serac::datafusion::arrow::array::AsArray;
    let columns = batch.columns().iter().map(|column| match column.as_string_view_opt() {
        Some(views) => Arc::new(views.gc()),
        None => Arc::clone(column),
    });
    Ok(RecordBatch::try_new(batch.schema(), columns.collect())?)
}

/// The C stream passes on only the text of an exception.
fn unreadable(error: ArrowError) -> PyErr {
    let text = match error {
        ArrowError::CDataInterface(text) => text,
        other => other.to_string(),
    };
    match text.trim_end().ends_with("KeyboardInterrupt") {
        true => PyKeyboardInterrupt::new_err(()),
        false => exception(ErrorKind::Invalid, format!("cannot read the frame: {}", text.trim_end())),
    }
}

fn plain_schema(schema: &Schema, destination: Option<&Destination>) -> Result<SchemaRef> {
    let (mut fields, mut names) = (vec![], HashSet::new());
    for field in schema.fields() {
        let own = destination.and_then(|table| field_named(table.columns.fields(), field.name()));
        let name = own.unwrap_or(field).name();
        if !names.insert(name) {
            return plan_err!("the frame has the column \"{name}\" twice");
        }
        if let Some(kind) = field.extension_type_name().filter(|kind| OPAQUE_EXTENSIONS.contains(kind)) {
            return plan_err!("column \"{name}\" has the type {kind}, which Iceberg lacks; convert it first");
        }
        let plain = plain_type(field.data_type());
        fields.push(Field::new(name, own.map_or(plain.clone(), |own| with_units_of(&plain, own.data_type())), true));
    }
    if fields.is_empty() { plan_err!("the frame has no columns") } else { Ok(Arc::new(Schema::new(fields))) }
}

fn plain_type(of: &DataType) -> DataType {
    let plain = |field: &Arc<Field>| Arc::new(Field::clone(field).with_data_type(plain_type(field.data_type())));
    match of {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::RunEndEncoded(_, values) => plain_type(values.data_type()),
        DataType::Float16 => DataType::Float32,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        DataType::List(item) | DataType::ListView(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(plain(item))
        }
        DataType::LargeList(item) | DataType::LargeListView(item) => DataType::LargeList(plain(item)),
        other => other.clone(),
    }
}

/// Gives times the units of the table's column `own`. Two units cannot be compared, or only within the finer one's range.
fn with_units_of(of: &DataType, own: &DataType) -> DataType {
    let like = |field: &Arc<Field>, own: &Arc<Field>| {
        Arc::new(Field::clone(field).with_data_type(with_units_of(field.data_type(), own.data_type())))
    };
    match (of, own) {
        (DataType::Time32(_) | DataType::Time64(_), DataType::Time64(_)) => own.clone(),
        (DataType::Timestamp(_, zone), DataType::Timestamp(unit, _)) => DataType::Timestamp(*unit, zone.clone()),
        (DataType::Struct(fields), DataType::Struct(own)) => {
            let each = |field: &Arc<Field>| like(field, field_named(own, field.name()).unwrap_or(field));
            DataType::Struct(fields.iter().map(each).collect())
        }
        (DataType::List(item), DataType::List(own)) => DataType::List(like(item, own)),
        (DataType::LargeList(item), DataType::List(own)) => DataType::LargeList(like(item, own)),
        (DataType::Map(entries, is_sorted), DataType::Map(own, _)) => DataType::Map(like(entries, own), *is_sorted),
        _ => of.clone(),
    }
}

impl Frame {
    /// Also gives the file that the rows are in, if they are.
    pub(crate) async fn open(self, context: &SessionContext) -> Result<(DataFrame, Option<NamedTempFile>)> {
        Ok(match self {
            Self::Held(schema, batches) => {
                (context.read_table(Arc::new(MemTable::try_new(schema, vec![batches])?))?, None)
            }
            Self::Streamed(stream) => {
                let table = StreamingTable::try_new(Arc::clone(&stream.schema), vec![Arc::new(stream)])?;
                (context.read_table(Arc::new(table))?, None)
            }
            Self::Spooled(schema, file) => {
                let url = url::Url::from_file_path(file.path());
                let url = url.map_err(|()| exec_datafusion_err!("{} is no absolute path", file.path().display()))?;
                (context.read_arrow(url.as_str(), ArrowReadOptions::default().schema(&schema)).await?, Some(file))
            }
        })
    }
}

/// A frame that the calling thread reads while the statement runs.
pub(crate) struct Stream {
    schema: SchemaRef,
    unread: Mutex<Option<(Vec<RecordBatch>, FrameReader)>>,
}

impl PartitionStream for Stream {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let unread = self.unread.lock().take().zip(context.session_config().get_extension::<Caller>());
        let batches = unread.map(|((first, reader), caller)| {
            // A source need not expect to be asked again after its end.
            let reader = Arc::new(Mutex::new(Some(reader)));
            let later = stream::repeat_with(move || ask(&caller, Arc::clone(&reader))).buffered(BATCHES_AHEAD);
            let later = later.map(Result::transpose).take_while(|batch| std::future::ready(batch.is_some()));
            stream::iter(first).map(Ok).chain(later.filter_map(std::future::ready))
        });
        let batches = batches.ok_or_else(|| exec_datafusion_err!("the frame is a stream, which can be read only once"));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), stream::iter([batches]).try_flatten()))
    }
}

/// If the frame fails, its exception is the caller's, and the engine is left without a reply.
fn ask(
    caller: &Caller,
    reader: Arc<Mutex<Option<FrameReader>>>,
) -> impl Future<Output = Result<Option<RecordBatch>>> + use<> {
    let (reply, answer) = oneshot::channel();
    let _ = caller.0.send(Box::new(move || {
        let mut slot = reader.lock();
        let Some(mut reader) = slot.take().filter(|_| !reply.is_closed()) else { return Ok(()) };
        let batch = reader.next()?;
        *slot = batch.is_some().then_some(reader);
        let _ = reply.send(batch);
        Ok(())
    }));
    async { answer.await.map_err(|_| exec_datafusion_err!("the frame has failed")) }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("frame")
    }
}
