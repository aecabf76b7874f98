//! Writing one Parquet file, with its columns encoded in parallel.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::{ColumnPath, SchemaDescriptor};
use hashbrown::HashSet;
use itertools::Itertools;

use super::chunk_copy::CopiedChunk;
use super::column_writer::ColumnWriter;
use super::encoding::ChunkEncoder;
use super::format::ParquetFormat;
use crate::runtime::in_parallel;
use crate::storage::Upload;

/// A column gets no dictionary if this share of the runs in its first values are of a new value.
const MOST_DISTINCT_SHARE: f64 = 0.9;
/// Longer runs of a number, and any runs of text, are cheaper to store as dictionary indexes.
const LONGEST_PLAIN_RUN: usize = 8;
const DISTINCT_SAMPLE: usize = 8192;
const SMALLEST_DISTINCT_SAMPLE: usize = 128;
/// Fewer values than this are not worth a task of their own.
const SMALLEST_TASK: usize = 2048;

pub(crate) struct ParquetWriter {
    format: Arc<ParquetFormat>,
    upload: Upload,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// Those of the open row group, if there is one.
    columns: Vec<ColumnWriter>,
    /// The columns that the open row group leaves to copied chunks.
    pub(crate) skipped: Vec<i32>,
    /// A file has one for every chunk or for none, and a copied chunk may come without.
    pub(crate) has_page_index: bool,
    pub(crate) rows_in_group: usize,
}

impl ParquetWriter {
    /// `first` are the first values of each column.
    pub(crate) fn new(format: &Arc<ParquetFormat>, upload: Upload, first: &[ArrayRef]) -> Result<Self> {
        let (file, factory) = arrow_writer(format, first)?.into_serialized_writer()?;
        Ok(Self {
            format: Arc::clone(format),
            upload,
            file,
            factory,
            columns: vec![],
            skipped: vec![],
            has_page_index: true,
            rows_in_group: 0,
        })
    }

    /// The batches have `rows` in all, and only the columns that are not skipped.
    pub(crate) async fn write(&mut self, batches: Vec<Vec<ArrayRef>>, rows: usize) -> Result<()> {
        if self.columns.is_empty() {
            self.columns = self.column_writers()?;
        }
        let ids = self.format.parquet.root_schema().get_fields().iter().map(|column| column.get_basic_info().id());
        let fields = self.format.arrow.fields().iter().zip(ids).filter(|(_, id)| !self.skipped.contains(id));
        for columns in batches {
            let mut writers = self.columns.iter_mut();
            fields
                .clone()
                .zip(columns)
                .try_for_each(|((field, _), column)| ColumnWriter::feed(&mut writers, field, &column))?;
        }
        self.rows_in_group += rows;
        self.columns = for_each_column(std::mem::take(&mut self.columns), rows, ColumnWriter::encode).await?;
        Ok(())
    }

    pub(crate) fn flushed_bytes(&self) -> usize {
        self.file.bytes_written()
    }

    pub(crate) fn flushed_chunks(&self) -> usize {
        self.file.flushed_row_groups().len() * self.format.parquet.num_columns()
    }

    /// An upper estimate: open pages and dictionaries count uncompressed.
    pub(crate) fn open_bytes(&self) -> usize {
        self.columns.iter().map(ColumnWriter::estimated_bytes).sum()
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.columns.iter().map(ColumnWriter::memory_size).sum()
    }

    pub(crate) async fn close_row_group(&mut self) -> Result<()> {
        self.close_row_group_with(vec![]).await
    }

    /// `copied` fill the places of the skipped columns.
    pub(crate) async fn close_row_group_with(&mut self, copied: Vec<CopiedChunk>) -> Result<()> {
        if self.columns.is_empty() && copied.is_empty() {
            return Ok(());
        }
        let rows = std::mem::take(&mut self.rows_in_group);
        let mut chunks = for_each_column(std::mem::take(&mut self.columns), rows, ColumnWriter::close).await?;
        for CopiedChunk { leaf, bytes, description } in copied {
            chunks.insert(leaf.min(chunks.len()), (bytes, description));
        }
        self.file.inner_mut().reserve(chunks.iter().map(|(bytes, _)| bytes.len()).sum());
        let mut group = self.file.next_row_group()?;
        for (bytes, mut description) in chunks {
            if !self.has_page_index {
                (description.column_index, description.offset_index) = (None, None);
            }
            group.append_column(&bytes, description)?;
        }
        group.close()?;
        self.send().await
    }

    /// Gives the file's footer, its size, and the upload, which is left to finish.
    pub(crate) async fn close(mut self) -> Result<(ParquetMetaData, u64, Upload)> {
        self.close_row_group().await?;
        let footer = self.file.finish()?;
        self.send().await?;
        Ok((footer, self.file.bytes_written() as u64, self.upload))
    }

    fn column_writers(&self) -> Result<Vec<ColumnWriter>> {
        let (parquet, arrow) = (&self.format.parquet, &self.format.arrow);
        let is_wanted = |leaf: &usize| !self.skipped.contains(&parquet.get_column_root(*leaf).get_basic_info().id());
        let own = |leaf| {
            let of = arrow.field(parquet.get_column_root_idx(leaf)).data_type();
            Some(ColumnWriter::Own(
                ChunkEncoder::new(&parquet.column(leaf), of, self.file.properties())?.into(),
                vec![],
            ))
        };
        // The crate's writers take long to make, for a small file.
        if let Some(writers) = (0..parquet.num_columns()).filter(is_wanted).map(own).collect() {
            return Ok(writers);
        }
        let all = self.factory.create_column_writers(self.file.flushed_row_groups().len())?.into_iter().enumerate();
        let writers = all.filter(|(leaf, _)| is_wanted(leaf)).map(|(leaf, library)| {
            own(leaf).unwrap_or_else(|| ColumnWriter::Library(library.into(), vec![], parquet.root_schema_ptr()))
        });
        Ok(writers.collect())
    }

    async fn send(&mut self) -> Result<()> {
        self.upload.write(std::mem::take(self.file.inner_mut()).into()).await
    }
}

async fn for_each_column<T: Send + 'static, U: Send + 'static>(
    columns: Vec<T>,
    rows: usize,
    work: fn(T) -> Result<U>,
) -> Result<Vec<U>> {
    match rows < SMALLEST_TASK {
        true => columns.into_iter().map(work).collect(),
        false => in_parallel(columns.into_iter().map(|column| async move { work(column) })).await,
    }
}

impl ParquetFormat {
    /// The size of a file that holds these columns.
    pub(crate) fn encoded_size(&self, columns: Vec<ArrayRef>) -> Result<usize> {
        let mut writer = arrow_writer(self, &columns)?;
        writer.write(&RecordBatch::try_new(Arc::clone(&self.arrow), columns)?)?;
        Ok(writer.into_inner()?.len())
    }
}

fn arrow_writer(format: &ParquetFormat, first: &[ArrayRef]) -> Result<ArrowWriter<Vec<u8>>> {
    let options = ArrowWriterOptions::new()
        .with_properties(without_useless_dictionaries(format, first)?)
        .with_parquet_schema(SchemaDescriptor::clone(&format.parquet))
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&format.arrow), options)?)
}

fn without_useless_dictionaries(format: &ParquetFormat, first: &[ArrayRef]) -> Result<WriterProperties> {
    let mut properties = format.properties.clone().into_builder();
    for (field, column) in format.arrow.fields().iter().zip(first) {
        if !field.data_type().is_nested() && column.len() >= SMALLEST_DISTINCT_SAMPLE {
            let mut hashes = vec![0; column.len().min(DISTINCT_SAMPLE)];
            create_hashes([column.slice(0, hashes.len())], &RandomState::default(), &mut hashes)?;
            let runs = if column.data_type().is_primitive() { hashes.iter().dedup().count() } else { hashes.len() };
            let distinct = hashes.iter().collect::<HashSet<_>>().len();
            if distinct as f64 > MOST_DISTINCT_SHARE * runs.max(hashes.len() / LONGEST_PLAIN_RUN) as f64 {
                properties =
                    properties.set_column_dictionary_enabled(ColumnPath::new(vec![field.name().clone()]), false);
            }
        }
    }
    Ok(properties.build())
}
