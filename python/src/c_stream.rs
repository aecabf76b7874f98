//! Reads Arrow's C stream. Arrow's own reader refuses Polars' columns of NULL, and names no column in its errors.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use datafusion_serac::datafusion::arrow::array::{RecordBatch, RecordBatchOptions, StructArray};
use datafusion_serac::datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_serac::datafusion::arrow::error::ArrowError;
use datafusion_serac::datafusion::arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use datafusion_serac::datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;

pub(crate) struct CStream {
    stream: FFI_ArrowArrayStream,
    layout: FFI_ArrowSchema,
    pub(crate) schema: SchemaRef,
}

impl CStream {
    pub(crate) fn new(mut stream: FFI_ArrowArrayStream) -> Result<Self, ArrowError> {
        let get_schema = stream.release.and(stream.get_schema).ok_or_else(|| fault("it has been read already"))?;
        let mut layout = FFI_ArrowSchema::empty();
        // SAFETY: the stream is not released, and `layout` is empty.
        let code = unsafe { get_schema(&mut stream, &mut layout) };
        check(&mut stream, code)?;
        if layout.format() != "+s" {
            return Err(fault("it is a single column, not a table"));
        }
        let field = |column: &FFI_ArrowSchema| {
            let (name, format) = (column.name().unwrap_or_default(), column.format());
            Field::try_from(column).map_err(|_| {
                fault(format!("column \"{name}\" has a type that is not Arrow's ({format}); convert it first"))
            })
        };
        let fields = layout.children().map(field).collect::<Result<Vec<Field>, ArrowError>>()?;
        Ok(Self { stream, layout, schema: Arc::new(Schema::new(fields)) })
    }

    pub(crate) fn read(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        let get_next = self.stream.get_next.ok_or_else(|| fault("it gives no rows"))?;
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: the stream is not released, and `array` is empty.
        let code = unsafe { get_next(&mut self.stream, &mut array) };
        check(&mut self.stream, code)?;
        if array.is_released() {
            return Ok(None);
        }
        // SAFETY: each array of a stream has the stream's schema.
        let data = unsafe {
            hide_null_buffers(&mut array, &self.layout);
            from_ffi_and_data_type(array, DataType::Struct(self.schema.fields().clone()))?
        };
        let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
        let (_, columns, _) = StructArray::from(data).into_parts();
        RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options).map(Some)
    }
}

fn fault(text: impl Into<String>) -> ArrowError {
    ArrowError::CDataInterface(text.into())
}

fn check(stream: &mut FFI_ArrowArrayStream, code: c_int) -> Result<(), ArrowError> {
    if code == 0 {
        return Ok(());
    }
    let Some(get_last_error) = stream.get_last_error else { return Err(fault(format!("error {code}"))) };
    // SAFETY: the last call has failed, and its text lives until the next one.
    let text = unsafe {
        let text = get_last_error(stream);
        if text.is_null() { format!("error {code}") } else { CStr::from_ptr(text).to_string_lossy().into_owned() }
    };
    Err(fault(text))
}

/// Polars gives an array of the type Null a buffer, though the format has none for it.
///
/// # Safety
///
/// `array` must not be released.
unsafe fn hide_null_buffers(array: &mut FFI_ArrowArray, layout: &FFI_ArrowSchema) {
    if layout.format() == "n" {
        array.n_buffers = 0;
    }
    for (place, part) in layout.children().enumerate().take(array.num_children()) {
        // SAFETY: the array has so many children, and owns them.
        unsafe { hide_null_buffers(&mut **array.children.add(place), part) }
    }
}
