//! Reading scattered rows of a column chunk, without decoding the rows between them.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{
    ArrayData, ArrayRef, BinaryViewBuilder, BooleanBufferBuilder, NullBufferBuilder, make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, MutableBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::parquet::basic::{Encoding, Type as Physical};
use datafusion::parquet::column::page::{Page, PageReader};
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use super::hybrid;
use super::hybrid::Run;
use crate::parquet::footer::FilePart;

/// Whether [`pick`] reads this chunk of a top-level column as `to`.
pub(crate) fn can_pick(chunk: &ColumnChunkMetaData, to: &DataType) -> bool {
    use Encoding::*;
    let is_known = |encoding| matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE);
    // Java lists this encoding for the levels that a column lacks.
    let has_known_levels = chunk.column_descr().max_def_level() == 0 || chunk.encodings().any(|other| other == RLE);
    #[expect(deprecated)]
    let is_unused = |encoding| encoding == BIT_PACKED && has_known_levels;
    super::values::is_stored_as(to, chunk.column_type())
        && chunk.column_descr().max_rep_level() == 0
        && chunk.encodings().all(|encoding| is_known(encoding) || is_unused(encoding))
}

/// `rows` ascend, and count from the start of the row group. `bytes` are the chunk's.
pub(crate) fn pick(chunk: &ColumnChunkMetaData, bytes: Bytes, to: &DataType, mut rows: &[usize]) -> Result<ArrayRef> {
    let part = Arc::new(FilePart { start: chunk.byte_range().0, bytes });
    let mut pages = SerializedPageReader::new(part, chunk, chunk.num_values() as usize, None)?;
    let mut picker = Picker {
        is_optional: chunk.column_descr().max_def_level() > 0,
        width: match chunk.column_type() {
            Physical::BYTE_ARRAY => None,
            Physical::INT32 | Physical::FLOAT => Some(4),
            _ => Some(8),
        },
        dictionary: Bytes::new(),
        entries: vec![],
        output: Output::new(to, rows.len()),
    };
    let (corrupt, mut first) = (
        || {
            exec_datafusion_err!(
                "a page of column {} is corrupt, or not encoded as the footer says",
                chunk.column_path()
            )
        },
        0,
    );
    while !rows.is_empty() {
        let page = pages.get_next_page()?.ok_or_else(corrupt)?;
        let end = first + if page.is_data_page() { page.num_values() as usize } else { 0 };
        let inside;
        (inside, rows) = rows.split_at(rows.partition_point(|row| *row < end));
        picker.read(&page, inside.iter().map(|row| row - first).collect()).ok_or_else(corrupt)?;
        first = end;
    }
    picker.output.finish(to)
}

struct Picker {
    is_optional: bool,
    /// `None` for text, in which each value follows its length.
    width: Option<usize>,
    dictionary: Bytes,
    /// Where each entry of a dictionary of text starts.
    entries: Vec<usize>,
    output: Output,
}

impl Picker {
    /// `None` if the page is corrupt.
    fn read(&mut self, page: &Page, rows: Vec<usize>) -> Option<()> {
        let (levels, values) = match page {
            Page::DictionaryPage { buf, num_values, .. } => {
                let count = if self.width.is_none() { *num_values as usize } else { 0 };
                (self.dictionary, self.entries) = (buf.clone(), text_starts(buf, 0..count)?);
                return Some(());
            }
            Page::DataPage { buf, .. } if !self.is_optional => (&buf[..0], &buf[..]),
            Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
                let levels = with_length(buf)?;
                (levels, &buf[4 + levels.len()..])
            }
            Page::DataPage { .. } => return None,
            Page::DataPageV2 { buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
                buf.get(*rep_levels_byte_len as usize..)?.split_at_checked(*def_levels_byte_len as usize)?
            }
        };
        let Some(last) = rows.last() else { return Some(()) };
        let validity = if self.is_optional { validity(levels, last + 1)? } else { BooleanBuffer::new_set(last + 1) };
        let (has_null, mut passed, mut rank) = (validity.count_set_bits() < validity.len(), 0, 0);
        let ranks = rows.iter().filter(|row| validity.value(**row)).map(|row| {
            rank += if has_null { validity.inner().count_set_bits_offset(passed, row - passed) } else { row - passed };
            passed = *row;
            rank
        });
        let (source, starts): (&[u8], Vec<usize>) = match (page.encoding(), self.width) {
            (Encoding::PLAIN, Some(width)) => (values, ranks.map(|rank| rank * width).collect()),
            (Encoding::PLAIN, None) => (values, text_starts(values, ranks)?),
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, width) => {
                let start =
                    |index: usize| width.map(|width| index * width).or_else(|| self.entries.get(index).copied());
                (&self.dictionary, indexes(values, ranks)?.into_iter().map(start).collect::<Option<_>>()?)
            }
            _ => return None,
        };
        let mut starts = starts.into_iter();
        for row in rows {
            let value = match (validity.value(row), self.width) {
                (false, _) => None,
                (true, Some(width)) => Some(source.get(starts.next()?..)?.get(..width)?),
                (true, None) => Some(with_length(&source[starts.next()?..])?),
            };
            self.output.push(value);
        }
        Some(())
    }
}

fn with_length(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.get(..u32::from_le_bytes(*length) as usize)
}

fn text_starts(plain: &[u8], ranks: impl Iterator<Item = usize>) -> Option<Vec<usize>> {
    let (mut passed, mut start) = (0, 0);
    let starts = ranks.map(|rank| {
        for _ in std::mem::replace(&mut passed, rank)..rank {
            start += 4 + with_length(&plain[start..])?.len();
        }
        Some(start)
    });
    starts.collect()
}

/// Of at least the first `rows` rows.
fn validity(mut levels: &[u8], rows: usize) -> Option<BooleanBuffer> {
    let mut validity = BooleanBufferBuilder::new(rows);
    while validity.len() < rows {
        match hybrid::next_run(&mut levels, 1)? {
            (length, Run::Repeated(level)) => validity.append_n(length.min(rows), level == 1),
            (length, Run::Packed(bits)) => validity.append_packed_range(0..length, bits),
        }
    }
    Some(validity.finish())
}

fn indexes(encoded: &[u8], ranks: impl Iterator<Item = usize>) -> Option<Vec<usize>> {
    // A page of NULLs may lack even the width.
    let (width, mut runs) = encoded.split_first().map_or((0, encoded), |(width, runs)| (u32::from(*width), runs));
    let (mut start, mut length, mut run) = (0, 0, Run::Repeated(0));
    let indexes = ranks.map(|rank| {
        while rank - start >= length {
            start += length;
            (length, run) = hybrid::next_run(&mut runs, width)?;
        }
        Some(run.value(rank - start, width) as usize)
    });
    indexes.collect()
}

enum Output {
    Text(BinaryViewBuilder),
    /// The width is Arrow's, which for a decimal is more than the stored one.
    Numbers {
        values: MutableBuffer,
        width: usize,
        validity: NullBufferBuilder,
    },
}

impl Output {
    fn new(to: &DataType, rows: usize) -> Self {
        match to.primitive_width() {
            None => Self::Text(BinaryViewBuilder::with_capacity(rows)),
            Some(width) => Self::Numbers {
                values: MutableBuffer::new(rows * width),
                width,
                validity: NullBufferBuilder::new(rows),
            },
        }
    }

    fn push(&mut self, value: Option<&[u8]>) {
        match self {
            Self::Text(text) => text.append_option(value),
            Self::Numbers { values, width, validity } => {
                let (end, stored) = (values.len() + *width, value.unwrap_or_default());
                values.extend_from_slice(stored);
                values.resize(end, if stored.last().is_some_and(|top| *top >= 0x80) { 0xff } else { 0 });
                validity.append(value.is_some());
            }
        }
    }

    fn finish(self, to: &DataType) -> Result<ArrayRef> {
        Ok(match self {
            Self::Text(mut text) => Arc::new(text.finish().to_string_view()?),
            Self::Numbers { values, mut validity, .. } => {
                let data = ArrayData::builder(to.clone()).len(validity.len()).add_buffer(values.into());
                make_array(data.nulls(validity.finish()).build()?)
            }
        })
    }
}
