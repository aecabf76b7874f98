//! Rows that wait in the table's storage, from one job to the next.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::shipping::pack_rows;
use crate::iceberg::TableVersion;
use crate::ops::SMALL_INPUT_BYTES;
use crate::runtime::{clean_up, data_size};
use crate::storage::{Object, Storage, delete_all};

const BYTES_PER_FILE: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct StagedFile {
    pub(super) location: String,
    /// In memory.
    bytes: usize,
}

/// One statement's folder of staged files. Dropping it deletes them.
pub(super) struct StagingFolder {
    pub(super) location: String,
    folder: Option<Object>,
}

impl StagingFolder {
    pub(super) fn new(table: &TableVersion) -> Result<Self> {
        let location = format!("{}/staging-{}", table.metadata.data_folder(), Uuid::new_v4());
        Ok(Self { folder: Some(table.object(&location)?), location })
    }

    pub(super) async fn remove(mut self) {
        if let Some(folder) = self.folder.take() {
            remove(folder)
                .await
                .unwrap_or_else(|error| log::warn!("could not remove staged rows, which VACUUM will: {error}"));
        }
    }
}

impl Drop for StagingFolder {
    fn drop(&mut self) {
        if let Some(folder) = self.folder.take() {
            clean_up(remove(folder));
        }
    }
}

async fn remove(folder: Object) -> Result<()> {
    delete_all(folder.inventory().await?.into_iter().map(|file| folder.with_path(file.location)).collect()).await?;
    folder.remove_if_empty_folder();
    Ok(())
}

/// Writes the rows to files in `folder`, in order.
pub(super) async fn stage(
    mut rows: SendableRecordBatchStream,
    storage: Storage,
    folder: String,
) -> Result<Vec<StagedFile>> {
    let (mut files, mut held, mut bytes) = (vec![], Vec::<RecordBatch>::new(), 0);
    loop {
        let batch = rows.try_next().await?;
        let is_last = batch.is_none();
        bytes += batch.as_ref().map_or(0, data_size);
        held.extend(batch.filter(|batch| batch.num_rows() > 0));
        if !held.is_empty() && (is_last || bytes >= BYTES_PER_FILE) {
            let location = format!("{folder}/{}.arrows", Uuid::new_v4());
            let object = storage.object(&location)?;
            object.store.put(&object.path, pack_rows(&rows.schema(), &std::mem::take(&mut held))?.into()).await?;
            files.push(StagedFile { location, bytes: std::mem::take(&mut bytes) });
        }
        if is_last {
            return Ok(files);
        }
    }
}

/// The same files in the same order, in at most `most` partitions that are each worth a writer.
pub(super) fn evenly(partitions: Vec<Vec<StagedFile>>, most: usize) -> Vec<Vec<StagedFile>> {
    let total: usize = partitions.iter().flatten().map(|file| file.bytes).sum();
    let mut even = (0..(total / SMALL_INPUT_BYTES).clamp(1, most)).map(|_| vec![]).collect_vec();
    let mut before = 0;
    for file in partitions.into_iter().flatten() {
        let place = (before + file.bytes / 2) as u128 * even.len() as u128 / (total as u128 + 1);
        before += file.bytes;
        even[place as usize].push(file);
    }
    even
}
