//! Loading delete files, each at most once for a scan.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::row::{RowConverter, Rows as EncodedRows, SortField};
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use super::parquet_file::{ParquetFile, ReadOptions, Rows};
use crate::iceberg::{
    Content, DataFile, Field, FieldId, LiveFile, ManifestEntry, Partition, TableVersion, Type, decode_deletion_vector,
    descend, reserved,
};
use crate::runtime::{ErrorKind, unreadable};
use crate::storage::CONCURRENT_REQUESTS;

/// A map entry's size beside its key's bytes.
const KEY_OVERHEAD: usize = 48;

type PositionsByPath = HashMap<String, RoaringTreemap>;
type FilesByPath = HashMap<String, ManifestEntry>;
/// A spec, a partition in it, and the columns that are compared.
type Scope = (i32, Partition, Vec<FieldId>);

pub(super) struct DeleteLoader {
    table: Arc<TableVersion>,
    context: Arc<TaskContext>,
    memory: MemoryReservation,
    /// The position delete files that several data files share, by path.
    shared_positions: HashMap<String, OnceCell<PositionsByPath>>,
    equality: HashMap<Scope, (FilesByPath, OnceCell<Arc<EqualityDeletes>>)>,
}

/// All the equality deletes of one scope, so that a row needs one look-up however many files hold them.
pub(super) struct EqualityDeletes {
    /// For each compared field, its top-level column with nothing else inside.
    pub(super) columns: Vec<Field>,
    depths: Vec<usize>,
    converter: RowConverter,
    newest_sequence_numbers: hashbrown::HashMap<Vec<u8>, i64>,
}

impl DeleteLoader {
    pub(super) fn new<'a>(
        table: &Arc<TableVersion>,
        context: &Arc<TaskContext>,
        files: impl Iterator<Item = &'a LiveFile>,
    ) -> Self {
        let mut loader = Self {
            table: Arc::clone(table),
            context: Arc::clone(context),
            memory: MemoryConsumer::new("Iceberg delete files").register(context.memory_pool()),
            shared_positions: HashMap::new(),
            equality: HashMap::new(),
        };
        for delete in files.flat_map(|file| &file.deletes) {
            if delete.file.content == Content::EqualityDeletes {
                loader
                    .equality
                    .entry(scope(&delete.file))
                    .or_default()
                    .0
                    .insert(delete.file.path.clone(), delete.clone());
            } else if delete.file.only_target().is_none() {
                loader.shared_positions.entry(delete.file.path.clone()).or_default();
            }
        }
        loader
    }

    /// The rows of a file that position deletes or a deletion vector remove.
    pub(super) async fn positions(&self, data: &LiveFile) -> Result<RoaringTreemap> {
        let files = data.deletes.iter().filter(|delete| delete.file.content == Content::PositionDeletes);
        let reads = files.map(|delete| self.positions_in(&delete.file, &data.file.path)).collect_vec();
        let (mut reads, mut deleted) =
            (stream::iter(reads).buffer_unordered(CONCURRENT_REQUESTS), RoaringTreemap::new());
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

    pub(super) async fn equality(&self, data: &LiveFile) -> Result<Vec<Arc<EqualityDeletes>>> {
        let deletes = data.deletes.iter().filter(|delete| delete.file.content == Content::EqualityDeletes);
        let scopes = deletes.map(|delete| scope(&delete.file)).unique().collect_vec();
        let mut loaded = Vec::new();
        for scope in scopes {
            let (files, cell) = &self.equality[&scope];
            loaded.push(Arc::clone(cell.get_or_try_init(|| self.read_keys(&scope.2, files)).await?));
        }
        Ok(loaded)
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
        let mut batches = self.read(file, &reserved::position_delete_columns()).await?;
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

    async fn read_keys(&self, ids: &[FieldId], files: &FilesByPath) -> Result<Arc<EqualityDeletes>> {
        let mut deletes = EqualityDeletes::new(&self.table, ids)?;
        let columns = deletes.columns.clone();
        let opens =
            files.values().map(|entry| self.read(&entry.file, &columns).map(move |rows| (entry, rows))).collect_vec();
        let mut opens = stream::iter(opens).buffer_unordered(CONCURRENT_REQUESTS);
        while let Some((ManifestEntry { file, sequence_number, .. }, batches)) = opens.next().await {
            let mut batches = batches.map_err(unreadable(&file.path))?;
            while let Some(rows) = batches.try_next().await.map_err(unreadable(&file.path))? {
                let (keys, mut grown) = (deletes.encode(&rows.columns)?, 0);
                for key in &keys {
                    let newest = deletes.newest_sequence_numbers.entry_ref(key.as_ref()).or_insert_with(|| {
                        grown += key.as_ref().len() + KEY_OVERHEAD;
                        *sequence_number
                    });
                    *newest = (*newest).max(*sequence_number);
                }
                self.memory.try_grow(grown)?;
            }
        }
        Ok(Arc::new(deletes))
    }

    async fn read(&self, file: &DataFile, fields: &[Field]) -> Result<BoxStream<'static, Result<Rows>>> {
        let parquet = ParquetFile::open(&self.context, self.table.object(&file.path)?, file, false).await?;
        let mapping = self.table.metadata.name_mapping()?;
        let sources = parquet
            .locate(fields, mapping.as_deref(), &|field, _| exec_err!("it lacks the column \"{}\"", field.name))?;
        Ok(parquet.read(sources, ReadOptions::default())?.0)
    }
}

fn scope(file: &DataFile) -> Scope {
    (file.spec_id, file.partition.clone(), file.equality_ids.iter().flatten().copied().sorted().collect())
}

impl EqualityDeletes {
    fn new(table: &TableVersion, ids: &[FieldId]) -> Result<Self> {
        if ids.is_empty() {
            return ErrorKind::Corrupt.fail("an equality delete file names no column");
        }
        let (mut columns, mut depths, mut types) = (vec![], vec![], vec![]);
        for id in ids {
            let unknown = || {
                ErrorKind::Corrupt
                    .error(format!("an equality delete file compares field {id}, which no schema of the table has"))
            };
            let schema = table.metadata.schema_with(*id).ok_or_else(unknown)?;
            let path = schema.path_of(*id).ok_or_else(unknown)?;
            columns.push(only_path(&schema.fields[path.indexes[0]], &path.indexes[1..]));
            depths.push(path.indexes.len() - 1);
            types.push(SortField::new(path.data_type()));
        }
        Ok(Self { columns, depths, converter: RowConverter::new(types)?, newest_sequence_numbers: Default::default() })
    }

    /// Which rows are still live, given the values of [`Self::columns`].
    pub(super) fn survivors(&self, columns: &[ArrayRef], data_sequence_number: i64) -> Result<BooleanBuffer> {
        let keys = self.encode(columns)?;
        let newest = |row| self.newest_sequence_numbers.get(keys.row(row).as_ref());
        Ok(BooleanBuffer::collect_bool(keys.num_rows(), |row| {
            newest(row).is_none_or(|newest| *newest <= data_sequence_number)
        }))
    }

    fn encode(&self, columns: &[ArrayRef]) -> Result<EncodedRows> {
        let leaves: Vec<_> =
            columns.iter().zip(&self.depths).map(|(column, depth)| descend(column, &vec![0; *depth])).try_collect()?;
        Ok(self.converter.convert_columns(&leaves)?)
    }
}

/// Optional throughout, since a dropped column is missing from newer files.
fn only_path(field: &Field, indexes: &[usize]) -> Field {
    let field_type = match indexes {
        [] => field.field_type.clone(),
        [index, rest @ ..] => Type::Struct(vec![only_path(&field.field_type.children()[*index], rest)]),
    };
    Field { field_type, required: false, ..field.clone() }
}
