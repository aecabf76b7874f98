//! Writing one of a table's Parquet files, with what its manifest entry will say of it.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use itertools::Itertools;

use super::data_file::DataFile;
use super::file_format::FileFormat;
use super::metrics::MetricsCollector;
use super::reserved;
use super::schema::Field;
use crate::parquet::{Copyable, OldFile, ParquetWriter};
use crate::storage::{Object, Upload};

pub(crate) struct DataFileWriter {
    pub(crate) parquet: ParquetWriter,
    format: Arc<FileFormat>,
    metrics: MetricsCollector,
}

impl DataFileWriter {
    /// `first` are the first rows that will be written.
    pub(crate) fn new(format: &Arc<FileFormat>, upload: Upload, first: &RecordBatch) -> Result<Self> {
        let first = format.schema.stored_columns().map(|(index, _)| Arc::clone(first.column(index))).collect_vec();
        let parquet = ParquetWriter::new(&format.parquet, upload, &first)?;
        Ok(Self { parquet, format: Arc::clone(format), metrics: MetricsCollector::new(format) })
    }

    pub(crate) async fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let (schema, mut prepared) = (&self.format.schema, vec![]);
        for batch in batches {
            self.metrics.observe(&self.format, batch)?;
            let written =
                schema.stored_columns().filter(|(index, _)| !self.parquet.skipped.contains(&schema.fields[*index].id));
            prepared.push(written.map(|(index, field)| schema.prepare_column(batch, index, field)).try_collect()?);
        }
        self.parquet.write(prepared, batches.iter().map(RecordBatch::num_rows).sum()).await
    }

    /// Completes `description` with what is in the file. It is stored once the upload is finished.
    pub(crate) async fn close(self, description: DataFile) -> Result<(DataFile, Upload)> {
        let (footer, size, upload) = self.parquet.close().await?;
        let groups = footer.row_groups();
        let file = DataFile {
            format: DataFile::PARQUET.into(),
            record_count: footer.file_metadata().num_rows() as u64,
            size,
            metrics: self.metrics.finish(&self.format, groups),
            split_offsets: Some(groups.iter().map(|group| group.column(0).byte_range().0 as i64).collect()),
            ..description
        };
        Ok((file, upload))
    }
}

impl FileFormat {
    /// The size of a file that holds `rows`.
    pub(crate) fn encoded_size(&self, rows: &RecordBatch) -> Result<usize> {
        self.parquet.encoded_size(self.schema.prepare(rows)?)
    }

    /// Opens `file`, to copy chunks of it into a file of this format.
    pub(crate) async fn open_old(&self, object: Object, file: &DataFile) -> Result<OldFile> {
        // A footer does not count NaNs, and the manifest only for the whole file.
        let has_no_nan = |field: &&Field| {
            !field.field_type.is_floating()
                || file.metrics.get(&field.id).is_some_and(|metrics| metrics.nans == Some(0))
        };
        let fields = self.schema.fields.iter().filter(|field| field.with_descendants().iter().all(has_no_nan));
        // NULL row lineage is inherited, and would come to mean the new file's.
        let columns = fields.map(|field| Copyable {
            id: field.id,
            may_have_nulls: !matches!(field.id, reserved::ROW_ID | reserved::LAST_UPDATED),
        });
        OldFile::open(object, file.size, &self.parquet, &columns.collect_vec()).await
    }
}
