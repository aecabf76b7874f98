//! Writing a sequence of files, each ended by the caller or by its size.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use uuid::Uuid;

use super::memory::{Share, require, reserve, writer_count};
use super::parquet_writer::ParquetWriter;
use crate::distribution::data_size;
use crate::storage::NewFiles;
use crate::table::{DataFile, FileFormat, Table};

/// Larger row groups would leave a scan too few to share out.
const MOST_ROWS_PER_GROUP: usize = 1 << 20;
/// Rows gather up to this size, so that encoding them is worth a task for each column.
const ENCODING_STEP_BYTES: usize = 4 << 20;
/// A file that has reached this share of its limit is not worth another row group.
const FULL_SHARE: f64 = 0.9;

pub(super) struct RollingWriter {
    table: Arc<Table>,
    format: Arc<FileFormat>,
    new_files: Arc<NewFiles>,
    /// What the next files have in common. Its path is the start of their names.
    template: DataFile,
    most_bytes: usize,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    open: Option<(ParquetWriter, String)>,
    /// The true size of the last row group, over its estimate.
    shrinkage: f64,
    memory: MemoryReservation,
    most_memory: usize,
    finished: Vec<DataFile>,
}

impl RollingWriter {
    pub(super) fn new(
        table: &Arc<Table>,
        format: &Arc<FileFormat>,
        new_files: &Arc<NewFiles>,
        context: &TaskContext,
        most_bytes: u64,
    ) -> Self {
        Self {
            table: Arc::clone(table),
            format: Arc::clone(format),
            new_files: Arc::clone(new_files),
            template: DataFile::default(),
            most_bytes: most_bytes as usize,
            pending: vec![],
            pending_bytes: 0,
            open: None,
            shrinkage: 1.0,
            memory: reserve(context, "writing a Parquet file"),
            most_memory: Share::Encoding.bytes(context, writer_count(context)),
            finished: vec![],
        }
    }

    /// Ends the open file. The next ones are described by `template`.
    pub(super) async fn start(&mut self, template: DataFile) -> Result<()> {
        self.encode_pending().await?;
        self.close_file().await?;
        self.template = template;
        Ok(())
    }

    pub(super) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, bytes) = (batch.num_rows(), data_size(batch));
        // Small steps let a small file or row group end near its limit.
        let step_bytes = ENCODING_STEP_BYTES
            .min(self.most_bytes.min(self.format.row_group_bytes) / 4)
            .min(self.most_memory / 4)
            .max(1);
        let step = (rows / bytes.div_ceil(step_bytes).max(1)).max(1);
        for start in (0..rows).step_by(step) {
            let part = batch.slice(start, step.min(rows - start));
            self.pending_bytes += (bytes * part.num_rows()).div_ceil(rows);
            self.pending.push(part);
            if self.pending_bytes >= step_bytes {
                self.encode_pending().await?;
            }
        }
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.start(DataFile::default()).await?;
        Ok(self.finished)
    }

    async fn encode_pending(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let Some(first) = pending.first() else { return Ok(()) };
        let (writer, _) = match &mut self.open {
            Some(open) => open,
            None => {
                let path =
                    format!("{}/{}{}.parquet", self.table.metadata.data_folder(), self.template.path, Uuid::new_v4());
                let object = self.new_files.add(self.table.object(&path)?);
                let sample = if first.num_rows() >= 4096 {
                    first.clone()
                } else {
                    concat_batches(first.schema_ref(), &pending)?
                };
                self.open.insert((ParquetWriter::new(&self.format, object, &sample)?, path))
            }
        };
        writer.write(&pending).await?;
        let step_bytes = std::mem::take(&mut self.pending_bytes);

        let (flushed, estimate) = (writer.flushed_bytes(), writer.open_bytes());
        let open_bytes = (estimate as f64 * self.shrinkage) as usize;
        // Closing a row group copies it once.
        let has_room = estimate <= self.most_memory
            && self.memory.try_resize(writer.memory_size() + estimate + step_bytes).is_ok();
        let is_full = flushed + open_bytes >= self.most_bytes || open_bytes >= self.format.row_group_bytes;
        if is_full || !has_room || writer.rows_in_group >= MOST_ROWS_PER_GROUP {
            writer.close_row_group().await?;
            require(&self.memory, step_bytes)?;
            self.shrinkage = (writer.flushed_bytes() - flushed) as f64 / estimate.max(1) as f64;
            if writer.flushed_bytes() as f64 >= FULL_SHARE * self.most_bytes as f64 {
                self.close_file().await?;
            }
        }
        Ok(())
    }

    async fn close_file(&mut self) -> Result<()> {
        if let Some((writer, path)) = self.open.take() {
            self.finished.push(writer.finish(DataFile { path, ..self.template.clone() }).await?);
            self.memory.free();
        }
        Ok(())
    }
}
