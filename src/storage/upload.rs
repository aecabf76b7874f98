//! Sending a file to a store as it is written.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::object::Object;
use crate::runtime::clean_up;

/// A file on its way to a store, in parts if it is large. Dropping it abandons the parts.
pub(crate) struct Upload {
    object: Object,
    writer: Option<BufWriter>,
}

impl Upload {
    pub(crate) fn new(object: Object) -> Self {
        let writer = BufWriter::new(Arc::clone(&object.store), object.path.clone()).with_max_concurrency(2);
        Self { object, writer: Some(writer) }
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
