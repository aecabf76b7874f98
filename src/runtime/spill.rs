//! Batches that wait: in memory while there is room, and in a temporary file after that.

use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::spill::get_record_batch_memory_size;

use super::batches::compact;
use super::error::ErrorKind;
use super::memory::reserve;

const COMPRESSION_LEVEL: i32 = 1;

/// A waiting batch. Dropping it frees its memory, or its part in keeping the file alive.
#[derive(Clone)]
pub(crate) enum Parked {
    Memory {
        batch: RecordBatch,
        reservation: Arc<MemoryReservation>,
    },
    /// Without a `compressed_length`, it is not compressed.
    Disk {
        file: Arc<dyn SpillFile>,
        offset: u64,
        compressed_length: Option<usize>,
        length: usize,
    },
}

impl Parked {
    /// The memory that [`Self::load`] takes beyond what is reserved already.
    pub(super) fn load_size(&self) -> usize {
        match self {
            Self::Memory { .. } => 0,
            Self::Disk { length, .. } => *length,
        }
    }

    /// The memory that the batch takes once it is loaded.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Memory { reservation, .. } => reservation.size(),
            Self::Disk { length, .. } => *length,
        }
    }

    pub(crate) fn load(&self) -> Result<RecordBatch> {
        let (file, offset, compressed_length, length) = match self {
            Self::Memory { batch, .. } => return Ok(batch.clone()),
            Self::Disk { file, offset, compressed_length, length } => (file, *offset, *compressed_length, *length),
        };
        let mut file = std::fs::File::open(
            file.path().ok_or_else(|| ErrorKind::Unsupported.error("Serac spills only to local files"))?,
        )?;
        file.seek(SeekFrom::Start(offset))?;
        let Some(compressed_length) = compressed_length else { return decode(file) };
        let mut compressed = vec![0; compressed_length];
        file.read_exact(&mut compressed)?;
        decode(zstd::bulk::decompress(&compressed, length)?.as_slice())
    }

    /// Yields first, so that a cancelled query stops here.
    pub(crate) async fn load_in_turn(&self) -> Result<RecordBatch> {
        tokio::task::yield_now().await;
        self.load()
    }
}

fn decode(stream: impl Read) -> Result<RecordBatch> {
    // SAFETY: this process wrote the stream from a valid batch, into a temporary file of its own.
    let mut batches = unsafe { StreamReader::try_new(stream, None)?.with_skip_validation(true) };
    Ok(batches.next().ok_or_else(|| ErrorKind::Other.error("a spill file is truncated"))??)
}

pub(crate) struct Parking {
    context: Arc<TaskContext>,
    reservation: MemoryReservation,
    bytes_left: usize,
    compresses: bool,
    disk: Option<Disk>,
    metrics: SpillMetrics,
}

struct Disk {
    file: Arc<dyn SpillFile>,
    writer: Box<dyn SpillWriter>,
    compressor: zstd::bulk::Compressor<'static>,
    length: u64,
}

impl Parking {
    pub(crate) fn new(context: &Arc<TaskContext>, most_bytes: usize, metrics: SpillMetrics) -> Self {
        Self {
            context: Arc::clone(context),
            reservation: reserve(context, "waiting rows"),
            bytes_left: most_bytes,
            compresses: true,
            disk: None,
            metrics,
        }
    }

    /// For narrow rows that are read several times.
    pub(crate) fn uncompressed(self) -> Self {
        Self { compresses: false, ..self }
    }

    pub(super) fn on_disk(self) -> Self {
        Self { bytes_left: 0, ..self }
    }

    /// `None` if there is no room in memory.
    pub(crate) fn in_memory(&mut self, batch: &RecordBatch) -> Option<Parked> {
        let size = get_record_batch_memory_size(batch);
        let reservation = self.reservation.new_empty();
        self.bytes_left = self.bytes_left.checked_sub(size).filter(|_| reservation.try_grow(size).is_ok())?;
        Some(Parked::Memory { batch: batch.clone(), reservation: reservation.into() })
    }

    pub(crate) fn park(&mut self, batch: &RecordBatch) -> Result<Parked> {
        let batch = compact(batch)?;
        if let Some(parked) = self.in_memory(&batch) {
            return Ok(parked);
        }
        let disk = match &mut self.disk {
            Some(disk) => disk,
            None => {
                let file = self.context.runtime_env().disk_manager.create_tmp_file("spilling rows")?;
                self.metrics.spill_file_count.add(1);
                let compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
                self.disk.insert(Disk { writer: file.open_writer()?, file, compressor, length: 0 })
            }
        };
        let mut encoder = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        encoder.write(&batch)?;
        let raw = encoder.into_inner()?;
        let compressed = self.compresses.then(|| disk.compressor.compress(&raw)).transpose()?;
        let stored = compressed.as_ref().unwrap_or(&raw);
        disk.writer.write_all(stored)?;
        disk.writer.flush()?;
        self.metrics.spilled_bytes.add(stored.len());
        self.metrics.spilled_rows.add(batch.num_rows());
        let offset = disk.length;
        disk.length += stored.len() as u64;
        let compressed_length = compressed.as_ref().map(Vec::len);
        Ok(Parked::Disk { file: Arc::clone(&disk.file), offset, compressed_length, length: raw.len() })
    }
}
