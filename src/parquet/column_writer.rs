//! The writer of one column chunk: ours where it applies, else the `parquet` crate's.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowLeafColumn, compute_leaves};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::writer::{SerializedRowGroupWriter, TrackedWrite};
use datafusion::parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::checksums::with_checksums;
use super::encoding::ChunkEncoder;

/// Holds the values that it is given until [`Self::encode`], which can run as a task of its own.
pub(super) enum ColumnWriter {
    Own(Box<ChunkEncoder>, Vec<ArrayRef>),
    /// With the schema of its file.
    Library(Box<ArrowColumnWriter>, Vec<ArrowLeafColumn>, TypePtr),
}

impl ColumnWriter {
    /// Hands a top-level column to the next writers, one for each of its leaves.
    pub(super) fn feed<'a>(
        writers: &mut impl Iterator<Item = &'a mut Self>,
        field: &FieldRef,
        column: &ArrayRef,
    ) -> Result<()> {
        let mut leaves = None;
        for writer in writers {
            match writer {
                Self::Own(_, waiting) => waiting.push(cast(column, field.data_type())?),
                Self::Library(_, waiting, _) => match &mut leaves {
                    None => waiting.extend(leaves.insert(compute_leaves(field, column)?.into_iter()).next()),
                    Some(leaves) => waiting.extend(leaves.next()),
                },
            }
            if leaves.as_ref().is_none_or(|leaves| leaves.len() == 0) {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn encode(mut self) -> Result<Self> {
        match &mut self {
            Self::Own(encoder, waiting) => waiting.drain(..).try_for_each(|array| encoder.write(&array))?,
            Self::Library(writer, waiting, _) => waiting.drain(..).try_for_each(|leaf| writer.write(&leaf))?,
        }
        Ok(self)
    }

    pub(super) fn estimated_bytes(&self) -> usize {
        match self {
            Self::Own(encoder, _) => encoder.estimated_bytes(),
            Self::Library(writer, ..) => writer.get_estimated_total_bytes(),
        }
    }

    pub(super) fn memory_size(&self) -> usize {
        match self {
            Self::Own(encoder, _) => encoder.memory_size(),
            Self::Library(writer, ..) => writer.memory_size(),
        }
    }

    /// The chunk, and its description with offsets from its start.
    pub(super) fn close(self) -> Result<(Bytes, ColumnCloseResult)> {
        let (pages, description) = match self {
            Self::Own(encoder, _) => encoder.close()?,
            Self::Library(writer, _, schema) => pages_of(writer.close()?, &schema)?,
        };
        with_checksums(&pages, description)
    }
}

/// The crate hands over a chunk's bytes only by writing them, so it writes them into a row group of their own.
fn pages_of(chunk: ArrowColumnChunk, schema: &TypePtr) -> Result<(Bytes, ColumnCloseResult)> {
    let description = chunk.close().clone();
    let alone = Arc::new(SchemaDescriptor::new(only_leaf(schema, description.metadata.column_path().parts())));
    let mut sink = TrackedWrite::new(Vec::with_capacity(description.metadata.compressed_size() as usize));
    chunk.append_to_row_group(&mut SerializedRowGroupWriter::new(alone, Arc::default(), &mut sink, 0, None))?;
    Ok((sink.into_inner()?.into(), description))
}

fn only_leaf(of: &TypePtr, path: &[String]) -> TypePtr {
    let Some((name, rest)) = path.split_first() else { return Arc::clone(of) };
    let fields = of.get_fields().iter().filter(|field| field.name() == name).map(|field| only_leaf(field, rest));
    Arc::new(Type::GroupType { basic_info: of.get_basic_info().clone(), fields: fields.collect() })
}
