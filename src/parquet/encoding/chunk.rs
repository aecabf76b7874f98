//! Cutting a column into pages, and the pages into a chunk.

use std::cell::RefCell;

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullBufferBuilder};
use datafusion::arrow::compute::filter;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::parquet::basic::{Compression, Encoding, EncodingMask, Type as Physical};
use datafusion::parquet::column::page::{CompressedPage, Page, PageWriter};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterPropertiesPtr, WriterVersion};
use datafusion::parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use datafusion::parquet::schema::types::ColumnDescPtr;
use itertools::Itertools;

use super::hybrid;
use super::numbers::Numbers;
use super::page_index::{PageSummary, chunk_bounds, column_index};
use super::text::Text;
use super::values::{Buffers, Values};

/// The sizes of the page and the dictionary are checked after this many rows.
const ROWS_PER_STEP: usize = 2048;
/// A page's header counts its bytes in 31 bits, and zstd can add a little.
const MOST_PAGE_BYTES: usize = 2000 << 20;

pub(crate) struct ChunkEncoder {
    column: ColumnDescPtr,
    properties: WriterPropertiesPtr,
    level: i32,
    values: Box<dyn Values>,
    buffers: Buffers,
    /// Until the dictionary outgrows its limit. Later pages are plain.
    fills_dictionary: bool,
    has_dictionary: bool,
    /// Of the open page.
    validity: NullBufferBuilder,
    pages: Vec<CompressedPage>,
    summaries: Vec<PageSummary>,
    page_bytes: usize,
}

impl ChunkEncoder {
    /// `None` for a column or a setting that is left to the `parquet` crate.
    pub(crate) fn new(column: &ColumnDescPtr, of: &DataType, properties: &WriterPropertiesPtr) -> Option<Self> {
        let values: Box<dyn Values> = match column.physical_type() {
            physical if !super::values::is_stored_as(of, physical) => return None,
            Physical::INT32 => Box::new(Numbers::<i32>::new()),
            Physical::INT64 => Box::new(Numbers::<i64>::new()),
            Physical::FLOAT => Box::new(Numbers::<f32>::new()),
            Physical::DOUBLE => Box::new(Numbers::<f64>::new()),
            _ => Box::new(Text::default()),
        };
        let Compression::ZSTD(level) = properties.compression(column.path()) else { return None };
        let is_covered = properties.writer_version() == WriterVersion::PARQUET_1_0
            && properties.statistics_enabled(column.path()) == EnabledStatistics::Page
            && properties.bloom_filter_properties(column.path()).is_none();
        let has_dictionary = properties.dictionary_enabled(column.path());
        is_covered.then(|| Self {
            column: column.clone(),
            properties: properties.clone(),
            level: level.compression_level(),
            values,
            buffers: Buffers::default(),
            fills_dictionary: has_dictionary,
            has_dictionary,
            validity: NullBufferBuilder::new(0),
            pages: vec![],
            summaries: vec![],
            page_bytes: 0,
        })
    }

    /// A required column's array has no NULL.
    pub(crate) fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let (most_rows, most_bytes) =
            (self.properties.data_page_row_count_limit(), self.properties.data_page_size_limit());
        let row_bytes = match array.as_string_view_opt() {
            Some(text) => 16 + text.total_buffer_bytes_used() / text.len().max(1),
            None => 8,
        };
        let (step, mut start) = ((most_bytes / row_bytes).clamp(1, ROWS_PER_STEP), 0);
        while start < array.len() {
            let part = array.slice(start, step.min(array.len() - start).min(most_rows - self.validity.len()));
            start += part.len();
            self.push(part)?;
            let is_overgrown =
                self.fills_dictionary && self.buffers.dictionary.len() >= self.properties.dictionary_page_size_limit();
            if is_overgrown || self.validity.len() >= most_rows || self.open_page_bytes() >= most_bytes {
                self.close_page()?;
            }
            if is_overgrown {
                (self.fills_dictionary, self.buffers.indexes) = (false, vec![]);
                self.values.forget_dictionary();
            }
        }
        Ok(())
    }

    /// The open page and the dictionary count uncompressed.
    pub(crate) fn estimated_bytes(&self) -> usize {
        self.page_bytes + self.open_page_bytes() + self.buffers.dictionary.len()
    }

    pub(crate) fn memory_size(&self) -> usize {
        let Buffers { plain, indexes, dictionary, .. } = &self.buffers;
        self.page_bytes + plain.capacity() + 4 * indexes.capacity() + dictionary.capacity() + self.values.memory_size()
    }

    /// The chunk, and its description with offsets from its start.
    pub(crate) fn close(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        if !self.validity.is_empty() {
            self.close_page()?;
        }
        if self.has_dictionary {
            let Buffers { dictionary, entries, .. } = &self.buffers;
            let (buf, encoding) = (self.compress(dictionary)?, Encoding::PLAIN);
            self.page_bytes += buf.len();
            let page = Page::DictionaryPage { buf, num_values: *entries, encoding, is_sorted: false };
            self.pages.insert(0, CompressedPage::new(page, dictionary.len()));
        }
        let kinds = self.pages.iter().map(|page| (page.page_type(), page.encoding())).dedup_with_count();
        let kinds = kinds
            .map(|(count, (page_type, encoding))| PageEncodingStats { page_type, encoding, count: count as i32 })
            .collect_vec();

        let mut sink = TrackedWrite::new(Vec::with_capacity(self.page_bytes + 32 * self.pages.len()));
        let (mut writer, mut offsets) = (SerializedPageWriter::new(&mut sink), OffsetIndexBuilder::new());
        let written: Vec<_> = self.pages.into_iter().map(|page| writer.write_page(page)).try_collect()?;
        let data_pages = &written[usize::from(self.has_dictionary)..];
        for page in data_pages {
            offsets.append_offset_and_size(page.offset as i64, page.compressed_size as i32);
            offsets.append_row_count(page.num_values.into());
        }
        let bytes = Bytes::from(sink.into_inner()?);

        let (values, pages) = (self.values.as_ref(), &self.summaries);
        let total = |count: fn(&PageSummary) -> usize| pages.iter().map(count).sum::<usize>() as u64;
        let (rows, nulls) = (total(|page| page.rows), total(|page| page.nulls));
        let statistics =
            values.statistics(chunk_bounds(pages, values), nulls, self.properties.statistics_truncate_length());
        let column_index =
            column_index(pages, values, self.column.physical_type(), self.properties.column_index_truncate_length())?;
        let encodings = kinds.iter().map(|kind| &kind.encoding).chain([&Encoding::RLE]);
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.properties.compression(self.column.path()))
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings))
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(written.iter().map(|page| page.uncompressed_size as i64).sum())
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(self.has_dictionary.then_some(0))
            .set_data_page_offset(data_pages.first().map_or(0, |page| page.offset as i64))
            .set_statistics(statistics)
            .build()?;
        let (bytes_written, offset_index) = (bytes.len() as u64, Some(offsets.build()));
        Ok((
            bytes,
            ColumnCloseResult {
                bytes_written,
                rows_written: rows,
                metadata,
                bloom_filter: None,
                column_index,
                offset_index,
            },
        ))
    }

    fn push(&mut self, mut part: ArrayRef) -> Result<()> {
        match part.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => self.validity.append_n_non_nulls(part.len()),
            Some(nulls) => {
                self.validity.append_buffer(nulls);
                part = filter(&part, &BooleanArray::new(nulls.inner().clone(), None))?;
            }
        }
        match self.fills_dictionary {
            true => self.values.push_indexes(&part, &mut self.buffers),
            false => self.values.push_plain(&part, &mut self.buffers),
        }
        Ok(())
    }

    fn index_width(&self) -> u32 {
        (self.buffers.entries.max(2) - 1).ilog2() + 1
    }

    fn open_page_bytes(&self) -> usize {
        self.buffers.plain.len() + self.buffers.indexes.len() * self.index_width() as usize / 8
    }

    fn close_page(&mut self) -> Result<()> {
        let (rows, nulls) = (self.validity.len(), self.validity.finish());
        let mut levels = Vec::new();
        match &nulls {
            None => hybrid::repeat(1, rows, 1, &mut levels),
            Some(nulls) => hybrid::encode(&nulls.iter().map(u32::from).collect_vec(), 1, &mut levels),
        }
        let mut raw = Vec::with_capacity(levels.len() + self.open_page_bytes() + 8);
        if self.column.max_def_level() > 0 {
            raw.extend_from_slice(&(levels.len() as u32).to_le_bytes());
            raw.extend_from_slice(&levels);
        }
        if self.fills_dictionary {
            raw.push(self.index_width() as u8);
            hybrid::encode(&self.buffers.indexes, self.index_width(), &mut raw);
            self.buffers.indexes.clear();
        }
        raw.append(&mut self.buffers.plain);

        let page = Page::DataPage {
            buf: self.compress(&raw)?,
            num_values: rows as u32,
            encoding: if self.fills_dictionary { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.page_bytes += page.buffer().len();
        self.pages.push(CompressedPage::new(page, raw.len()));
        let nulls = nulls.map_or(0, |nulls| nulls.null_count());
        self.summaries.push(PageSummary { rows, nulls, bounds: self.values.take_bounds() });
        Ok(())
    }

    fn compress(&self, raw: &[u8]) -> Result<Bytes> {
        thread_local! {
            // One for all columns keeps its tables in the processor's cache.
            static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
        }
        if raw.len() > MOST_PAGE_BYTES {
            return exec_err!(
                "a few neighbouring values of column {} hold more than a Parquet page can",
                self.column.path()
            );
        }
        COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(self.level)?;
            Ok(Bytes::copy_from_slice(&compressor.compress(raw)?))
        })
    }
}
