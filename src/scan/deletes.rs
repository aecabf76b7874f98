//! Loading position deletes and deletion vectors, each at most once for a scan.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use super::parquet_file::{ParquetFile, ReadOptions, Rows};
use crate::iceberg::{Content, DataFile, Field, LiveFile, TableVersion, decode_deletion_vector, reserved};
use crate::runtime::{small_files_at_once, unreadable};
use crate::storage::SMALL_FILE_BYTES;

type PositionsByPath = HashMap<String, RoaringTreemap>;

pub(super) struct PositionLoader {
    table: Arc<TableVersion>,
    context: Arc<TaskContext>,
    memory: MemoryReservation,
    /// The position delete files that several data files share, by path.
    shared_positions: HashMap<String, OnceCell<PositionsByPath>>,
}

impl PositionLoader {
    pub(super) fn new<'a>(
        table: &Arc<TableVersion>,
        context: &Arc<TaskContext>,
        files: impl Iterator<Item = &'a LiveFile>,
    ) -> Self {
        let deletes = files.flat_map(|file| &file.deletes).map(|delete| &delete.file);
        let shared = deletes.filter(|file| file.content == Content::PositionDeletes && file.only_target().is_none());
        Self {
            table: Arc::clone(table),
            context: Arc::clone(context),
            memory: MemoryConsumer::new("Iceberg delete files").register(context.memory_pool()),
            shared_positions: shared.map(|file| (file.path.clone(), OnceCell::new())).collect(),
        }
    }

    /// The rows of a file that position deletes or a deletion vector remove.
    pub(super) async fn positions(&self, data: &LiveFile) -> Result<RoaringTreemap> {
        let files = data.deletes.iter().filter(|delete| delete.file.content == Content::PositionDeletes);
        let reads = files.map(|delete| self.positions_in(&delete.file, &data.file.path)).collect_vec();
        let (mut reads, mut deleted) =
            (stream::iter(reads).buffer_unordered(delete_files_at_once(&self.context)), RoaringTreemap::new());
        while let Some(positions) = reads.try_next().await? {
            deleted |= positions;
        }
        deleted.remove_range(data.file.record_count..);
        Ok(deleted)
    }

    async fn positions_in(&self, file: &DataFile, target: &str) -> Result<RoaringTreemap> {
        if let Some(cell) = self.shared_positions.get(&file.path) {
            let load = || async {
                let by_path = self.read_positions(file).await.map_err(unreadable(&file.path))?;
                self.memory.try_grow(by_path.values().map(RoaringTreemap::serialized_size).sum()).map(|()| by_path)
            };
            return Ok(cell.get_or_try_init(load).await?.get(target).cloned().unwrap_or_default());
        }
        let (cache, part) = (self.table.storage.cache(), file.content_offset.unwrap_or(0));
        if let Some(positions) = cache.get::<RoaringTreemap>(&file.path, part) {
            return Ok(RoaringTreemap::clone(&positions));
        }
        let positions = match file.is_deletion_vector() {
            true => self.read_vector(file).await,
            false => self.read_positions(file).await.map(|mut by_path| by_path.remove(target).unwrap_or_default()),
        };
        let positions = positions.map_err(unreadable(&file.path))?;
        cache.put(&file.path, part, Arc::new(positions.clone()), positions.serialized_size());
        Ok(positions)
    }

    async fn read_vector(&self, file: &DataFile) -> Result<RoaringTreemap> {
        let (Some(offset), Some(size)) = (file.content_offset, file.content_size) else {
            return exec_err!("the manifest does not say where its deletion vector is");
        };
        let object = self.table.object(&file.path)?;
        decode_deletion_vector(&object.store.get_range(&object.path, offset..offset.saturating_add(size)).await?)
    }

    async fn read_positions(&self, file: &DataFile) -> Result<PositionsByPath> {
        let mut by_path = PositionsByPath::new();
        let mut batches =
            read_delete_file(&self.table, &self.context, file, &reserved::position_delete_columns()).await?;
        while let Some(Rows { columns, count, .. }) = batches.try_next().await? {
            let (paths, positions) = (columns[0].as_string_view(), columns[1].as_primitive::<Int64Type>().values());
            let mut start = 0;
            while start < count {
                // Equal views are equal paths, and a dictionary page gives a path one view.
                let end = (start..count).find(|row| paths.views()[*row] != paths.views()[start]).unwrap_or(count);
                let run = positions[start..end].iter().map(|position| *position as u64);
                let known = by_path.entry(paths.value(start).into()).or_default();
                if known.append(run.clone()).is_err() {
                    known.extend(run);
                }
                start = end;
            }
        }
        Ok(by_path)
    }
}

pub(super) fn delete_files_at_once(context: &TaskContext) -> usize {
    small_files_at_once(context, 1, SMALL_FILE_BYTES as usize)
}

pub(super) async fn read_delete_file(
    table: &TableVersion,
    context: &Arc<TaskContext>,
    file: &DataFile,
    fields: &[Field],
) -> Result<BoxStream<'static, Result<Rows>>> {
    let parquet = ParquetFile::open(context, table.object(&file.path)?.of_size(file.size, false), file, false).await?;
    let mapping = table.metadata.name_mapping()?;
    let sources =
        parquet.locate(fields, mapping.as_deref(), &|field, _| exec_err!("it lacks the column \"{}\"", field.name))?;
    Ok(parquet.read(sources, ReadOptions::default())?.0)
}
