//! Part of a file, for the `parquet` crate's page reader.

use std::io::Cursor;

use bytes::Bytes;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::reader::{ChunkReader, Length};

/// Some bytes of a file, addressed as in the whole.
pub(crate) struct FilePart {
    pub(crate) start: u64,
    pub(crate) bytes: Bytes,
}

impl Length for FilePart {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for FilePart {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.get_bytes(start, self.len().saturating_sub(start) as usize).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let offset = start
            .checked_sub(self.start)
            .ok_or_else(|| ParquetError::General("a page lies outside its chunk".into()))?;
        self.bytes.get_bytes(offset, length)
    }
}
