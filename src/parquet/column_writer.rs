//! The writer of one column chunk: ours where it applies, else the `parquet` crate's.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowLeafColumn, compute_leaves};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::writer::SerializedRowGroupWriter;

use super::encoding::ChunkEncoder;

/// Holds the values that it is given until [`Self::encode`], which can run as a task of its own.
pub(super) enum ColumnWriter {
    Own(Box<ChunkEncoder>, Vec<ArrayRef>),
    Library(Box<ArrowColumnWriter>, Vec<ArrowLeafColumn>),
}

pub(super) enum Chunk {
    /// With offsets from the start of the bytes.
    Bytes(bytes::Bytes, ColumnCloseResult),
    Library(ArrowColumnChunk),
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
                Self::Library(_, waiting) => match &mut leaves {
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
            Self::Library(writer, waiting) => waiting.drain(..).try_for_each(|leaf| writer.write(&leaf))?,
        }
        Ok(self)
    }

    pub(super) fn estimated_bytes(&self) -> usize {
        match self {
            Self::Own(encoder, _) => encoder.estimated_bytes(),
            Self::Library(writer, _) => writer.get_estimated_total_bytes(),
        }
    }

    pub(super) fn memory_size(&self) -> usize {
        match self {
            Self::Own(encoder, _) => encoder.memory_size(),
            Self::Library(writer, _) => writer.memory_size(),
        }
    }

    pub(super) fn close(self) -> Result<Chunk> {
        match self {
            Self::Own(encoder, _) => encoder.close().map(|(bytes, description)| Chunk::Bytes(bytes, description)),
            Self::Library(writer, _) => Ok(Chunk::Library(writer.close()?)),
        }
    }
}

impl Chunk {
    pub(super) fn description(&mut self) -> &mut ColumnCloseResult {
        match self {
            Self::Bytes(_, description) => description,
            Self::Library(chunk) => chunk.close_mut(),
        }
    }

    pub(super) fn append_to(self, group: &mut SerializedRowGroupWriter<Vec<u8>>) -> Result<()> {
        Ok(match self {
            Self::Bytes(bytes, description) => group.append_column(&bytes, description),
            Self::Library(chunk) => chunk.append_to_row_group(group),
        }?)
    }
}
