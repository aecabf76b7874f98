//! Writing one Parquet file, with its columns encoded in parallel.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::{ColumnPath, SchemaDescriptor};
use hashbrown::HashSet;
use itertools::Itertools;

use super::chunk_copy::CopiedChunk;
use super::column_writer::{Chunk, ColumnWriter};
use super::encoding::ChunkEncoder;
use crate::iceberg::{DataFile, FieldId, FileFormat, MetricsCollector};
use crate::runtime::in_parallel;
use crate::storage::{Object, Upload};

/// A column gets no dictionary if this share of the runs in its first values are of a new value.
const MOST_DISTINCT_SHARE: f64 = 0.9;
/// Longer runs of a number, and any runs of text, are cheaper to store as dictionary indexes.
const LONGEST_PLAIN_RUN: usize = 8;
const DISTINCT_SAMPLE: usize = 8192;
const SMALLEST_DISTINCT_SAMPLE: usize = 128;
/// Fewer values than this are not worth a task of their own.
const SMALLEST_TASK: usize = 2048;

pub(crate) struct ParquetWriter {
    format: Arc<FileFormat>,
    upload: Upload,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// Those of the open row group, if there is one.
    columns: Vec<ColumnWriter>,
    /// The columns that the open row group leaves to copied chunks.
    pub(crate) skipped: Vec<FieldId>,
    /// A file has one for every chunk or for none, and a copied chunk may come without.
    pub(crate) has_page_index: bool,
    pub(crate) rows_in_group: usize,
    metrics: MetricsCollector,
}

impl ParquetWriter {
    /// `first` are the first rows that will be written.
    pub(crate) fn new(format: &Arc<FileFormat>, object: Object, first: &RecordBatch) -> Result<Self> {
        let (file, factory) = arrow_writer(format, first)?.into_serialized_writer()?;
        let metrics = MetricsCollector::new(format);
        Ok(Self {
            format: Arc::clone(format),
            upload: Upload::new(object),
            file,
            factory,
            columns: vec![],
            skipped: vec![],
            has_page_index: true,
            rows_in_group: 0,
            metrics,
        })
    }

    pub(crate) async fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        if self.columns.is_empty() {
            self.columns = self.column_writers()?;
        }
        let schema = &self.format.schema;
        for batch in batches {
            self.metrics.observe(&self.format, batch)?;
            let mut writers = self.columns.iter_mut();
            for (index, field) in
                schema.stored_columns().filter(|(index, _)| !self.skipped.contains(&schema.fields[*index].id))
            {
                ColumnWriter::feed(&mut writers, field, &schema.prepare_column(batch, index, field)?)?;
            }
        }
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        self.rows_in_group += rows;
        self.columns = for_each_column(std::mem::take(&mut self.columns), rows, ColumnWriter::encode).await?;
        Ok(())
    }

    pub(crate) fn flushed_bytes(&self) -> usize {
        self.file.bytes_written()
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
            chunks.insert(leaf.min(chunks.len()), Chunk::Bytes(bytes, description));
        }
        let sizes = chunks.iter_mut().map(|chunk| chunk.description().metadata.compressed_size() as usize);
        self.file.inner_mut().reserve(sizes.sum());
        let mut group = self.file.next_row_group()?;
        for mut chunk in chunks {
            if !self.has_page_index {
                (chunk.description().column_index, chunk.description().offset_index) = (None, None);
            }
            chunk.append_to(&mut group)?;
        }
        group.close()?;
        self.send().await
    }

    /// Syncs the file, and completes `description` with what is in it.
    pub(crate) async fn finish(mut self, description: DataFile) -> Result<DataFile> {
        self.close_row_group().await?;
        let footer = self.file.finish()?;
        self.send().await?;
        self.upload.finish().await?;
        let groups = footer.row_groups();
        Ok(DataFile {
            format: DataFile::PARQUET.into(),
            record_count: footer.file_metadata().num_rows() as u64,
            size: self.file.bytes_written() as u64,
            metrics: self.metrics.finish(&self.format, groups),
            split_offsets: Some(groups.iter().map(|group| group.column(0).byte_range().0 as i64).collect()),
            ..description
        })
    }

    fn column_writers(&self) -> Result<Vec<ColumnWriter>> {
        let (parquet, arrow) = (&self.format.schema.parquet, &self.format.schema.arrow);
        let all = self.factory.create_column_writers(self.file.flushed_row_groups().len())?.into_iter().enumerate();
        let wanted =
            all.filter(|(leaf, _)| !self.skipped.contains(&parquet.get_column_root(*leaf).get_basic_info().id()));
        let writers = wanted.map(|(leaf, library)| {
            let of = arrow.field(parquet.get_column_root_idx(leaf)).data_type();
            match ChunkEncoder::new(&parquet.column(leaf), of, self.file.properties()) {
                Some(own) => ColumnWriter::Own(own.into(), vec![]),
                None => ColumnWriter::Library(library.into(), vec![]),
            }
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

/// The size of a file that holds `rows`.
pub(crate) fn encoded_size(format: &FileFormat, rows: &RecordBatch) -> Result<usize> {
    let mut writer = arrow_writer(format, rows)?;
    writer.write(&RecordBatch::try_new(Arc::clone(&format.schema.arrow), format.schema.prepare(rows)?)?)?;
    Ok(writer.into_inner()?.len())
}

fn arrow_writer(format: &FileFormat, first: &RecordBatch) -> Result<ArrowWriter<Vec<u8>>> {
    let options = ArrowWriterOptions::new()
        .with_properties(without_useless_dictionaries(format, first)?)
        .with_parquet_schema(SchemaDescriptor::clone(&format.schema.parquet))
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&format.schema.arrow), options)?)
}

fn without_useless_dictionaries(format: &FileFormat, first: &RecordBatch) -> Result<WriterProperties> {
    let mut properties = format.properties.clone().into_builder();
    for (field, column) in format.schema.stored_columns().map(|(index, field)| (field, first.column(index))) {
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
