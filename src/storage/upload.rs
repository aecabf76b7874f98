//! Sending a file to a store as it is written.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::object::Object;
use crate::runtime::clean_up;

/// S3 takes no part under 5 MiB, and no more than 10,000.
const PART_BYTES: RangeInclusive<usize> = 10 << 20..=16 << 20;
const PARTS_AT_ONCE: RangeInclusive<usize> = 2..=8;

/// A file on its way to a store, in parts if it is large. Dropping it abandons the parts.
pub(crate) struct Upload {
    object: Object,
    writer: Option<BufWriter>,
    most_bytes: usize,
}

impl Upload {
    /// A remote one may have about `spare_bytes` under way, beyond the least that it needs.
    pub(crate) fn new(object: Object, spare_bytes: usize) -> Self {
        let within = |value: usize, range: RangeInclusive<usize>| value.clamp(*range.start(), *range.end());
        let spare_bytes = if object.is_remote() { spare_bytes } else { 0 };
        let part_bytes = within(spare_bytes / PARTS_AT_ONCE.end(), PART_BYTES);
        let writer = BufWriter::with_capacity(Arc::clone(&object.store), object.path.clone(), part_bytes);
        let at_once = within(spare_bytes / part_bytes, PARTS_AT_ONCE);
        Self { object, writer: Some(writer.with_max_concurrency(at_once)), most_bytes: at_once * part_bytes }
    }

    /// About the most that it holds.
    pub(crate) fn bytes_under_way(&self) -> usize {
        self.most_bytes
    }

    pub(crate) async fn write(&mut self, bytes: Bytes) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            writer.put(bytes).await?;
        }
        Ok(())
    }

    /// Makes the file whole and durable.
    pub(crate) async fn finish(&mut self) -> Result<()> {
        if let Some(mut writer) = self.writer.take() {
            writer.shutdown().await?;
        }
        self.object.sync().await
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer.take().filter(|_| self.object.local_path().is_none()) {
            clean_up(async move { Ok(writer.abort().await?) });
        }
    }
}
