//! Writing a sequence of files, each ended by the caller or by its size.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use uuid::Uuid;

use crate::iceberg::{DataFile, DataFileWriter, Field, FieldId, FileFormat, TableVersion};
use crate::parquet::OldFile;
use crate::runtime::{Share, Window, data_size, require, reserve, unreadable, writer_count};
use crate::storage::{NewFiles, Upload};

/// Larger row groups would leave a scan too few to share out.
const MOST_ROWS_PER_GROUP: usize = 1 << 20;
/// Rows gather up to this size, so that encoding them is worth a task for each column.
const ENCODING_STEP_BYTES: usize = 4 << 20;
/// A file that has reached this share of its limit is not worth another row group.
const FULL_SHARE: f64 = 0.9;
/// What the footer holds in memory for a column chunk. A file of many columns in small row groups ends early for that.
const BYTES_PER_CHUNK: usize = 1 << 10;
const CHUNKS_THAT_ALWAYS_FIT: usize = 1 << 14;

pub(crate) struct RollingWriter {
    table: Arc<TableVersion>,
    format: Arc<FileFormat>,
    new_files: Arc<NewFiles>,
    /// What the next files have in common. Its path is the start of their names.
    template: DataFile,
    most_bytes: usize,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    open: Option<(DataFileWriter, String)>,
    /// The true size of the last row group, over its estimate.
    shrinkage: f64,
    memory: MemoryReservation,
    most_memory: usize,
    finished: Vec<DataFile>,
    /// Of a remote table's finished files.
    uploads: Option<Window<()>>,
    /// The columns that the open row group will get by copying.
    skipped: Vec<FieldId>,
    pub(crate) has_page_index: bool,
}

impl RollingWriter {
    pub(crate) fn new(
        table: &Arc<TableVersion>,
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
            uploads: table.is_remote().then(|| Window::new(context, writer_count(context), true)),
            skipped: vec![],
            has_page_index: true,
        }
    }

    /// Ends the open file. The next ones are described by `template`.
    pub(crate) async fn start(&mut self, template: DataFile) -> Result<()> {
        self.encode_pending().await?;
        self.close_file().await?;
        self.template = template;
        Ok(())
    }

    pub(crate) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, bytes) = (batch.num_rows(), data_size(batch));
        // Small steps let a small file or row group end near its limit.
        let step_bytes = ENCODING_STEP_BYTES
            .min(self.most_bytes.min(self.format.row_group_bytes) / 4)
            .min(self.most_memory / 4)
            .max(1);
        let least_step = if self.most_bytes < self.format.row_group_bytes { 1 } else { self.format.least_group_rows };
        let step = (rows / bytes.div_ceil(step_bytes).max(1)).max(least_step);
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

    /// The largest row group that can be put together in memory.
    pub(crate) fn most_copied_bytes(&self) -> usize {
        2 * self.most_memory
    }

    /// Starts a row group whose `columns` are ignored in the rows that are written.
    pub(crate) async fn start_copied_group(&mut self, columns: &[FieldId]) -> Result<()> {
        self.encode_pending().await?;
        if let Some((writer, _)) = &mut self.open {
            writer.parquet.close_row_group().await?;
        }
        self.skipped = columns.into();
        Ok(())
    }

    /// Ends that row group with the chunks that the columns have in `group` of `old`.
    pub(crate) async fn finish_copied_group(&mut self, old: &OldFile, group: usize) -> Result<()> {
        self.encode_pending().await?;
        require(&self.memory, self.memory.size() + 2 * old.group_bytes(group))?;
        let chunks =
            old.chunks(group, &std::mem::take(&mut self.skipped)).await.map_err(unreadable(&old.object.location()))?;
        let fields = self.format.schema.fields.iter().map(Field::to_arrow).collect::<Vec<_>>();
        let no_rows = RecordBatch::new_empty(Arc::new(Schema::new(fields)));
        self.writer(&[no_rows])?.parquet.close_row_group_with(chunks).await?;
        self.memory.free();
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.start(DataFile::default()).await?;
        if let Some(uploads) = &mut self.uploads {
            uploads.finish().await?;
        }
        Ok(self.finished)
    }

    /// `first` are the next rows, at least one batch.
    fn writer(&mut self, first: &[RecordBatch]) -> Result<&mut DataFileWriter> {
        let (writer, _) = match &mut self.open {
            Some(open) => open,
            closed => {
                let path =
                    format!("{}/{}{}.parquet", self.table.metadata.data_folder(), self.template.path, Uuid::new_v4());
                let upload = Upload::new(self.new_files.add(self.table.object(&path)?), self.most_memory / 2);
                let sample = if first[0].num_rows() >= 4096 {
                    first[0].clone()
                } else {
                    concat_batches(first[0].schema_ref(), first)?
                };
                closed.insert((DataFileWriter::new(&self.format, upload, &sample)?, path))
            }
        };
        writer.parquet.skipped.clone_from(&self.skipped);
        writer.parquet.has_page_index = self.has_page_index;
        Ok(writer)
    }

    async fn encode_pending(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        if pending.is_empty() {
            return Ok(());
        }
        self.writer(&pending)?.write(&pending).await?;
        let Some((writer, _)) = &mut self.open else { return Ok(()) };
        if !self.skipped.is_empty() {
            self.pending_bytes = 0;
            return require(&self.memory, writer.parquet.memory_size());
        }
        let step_bytes = std::mem::take(&mut self.pending_bytes);

        let (flushed, estimate) = (writer.parquet.flushed_bytes(), writer.parquet.open_bytes());
        let open_bytes = (estimate as f64 * self.shrinkage) as usize;
        // Closing a row group copies it once.
        let has_room = estimate <= self.most_memory
            && self.memory.try_resize(writer.parquet.memory_size() + estimate + step_bytes).is_ok();
        let is_full = flushed + open_bytes >= self.most_bytes
            || (open_bytes >= self.format.row_group_bytes
                && writer.parquet.rows_in_group >= self.format.least_group_rows);
        if is_full || !has_room || writer.parquet.rows_in_group >= MOST_ROWS_PER_GROUP {
            writer.parquet.close_row_group().await?;
            require(&self.memory, step_bytes)?;
            self.shrinkage = (writer.parquet.flushed_bytes() - flushed) as f64 / estimate.max(1) as f64;
            if writer.parquet.flushed_bytes() as f64 >= FULL_SHARE * self.most_bytes as f64
                || writer.parquet.flushed_chunks() >= CHUNKS_THAT_ALWAYS_FIT.max(self.most_memory / BYTES_PER_CHUNK)
            {
                self.close_file().await?;
            }
        }
        Ok(())
    }

    async fn close_file(&mut self) -> Result<()> {
        if let Some((writer, path)) = self.open.take() {
            let (file, mut upload) = writer.close(DataFile { path, ..self.template.clone() }).await?;
            self.memory.free();
            match &mut self.uploads {
                None => upload.finish().await?,
                Some(uploads) => {
                    let bytes = upload.bytes_under_way().min(file.size as usize);
                    uploads.make_room(bytes).await?;
                    let new_files = Arc::clone(&self.new_files);
                    uploads.start(bytes, async move {
                        // A cancelled task may still run, and its file must not be deleted before it is written.
                        let _held = new_files;
                        upload.finish().await
                    });
                    // The request must leave before this thread turns to the next file.
                    tokio::task::yield_now().await;
                }
            }
            self.finished.push(file);
        }
        Ok(())
    }
}
