//! Equality deletes: in a hash table if their keys fit in memory, and otherwise joined with the data through disk.

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::row::{RowConverter, Rows as EncodedRows, SortField};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use super::deletes::{delete_files_at_once, read_delete_file};
use crate::iceberg::{
    Content, DataFile, Field, FieldId, FileId, LiveFile, ManifestEntry, Partition, TableVersion, Type, descend,
    reserved,
};
use crate::runtime::{BucketWriter, Buckets, ErrorKind, Share, require, reserve, unreadable};

/// A map entry's size beside its key's bytes.
const KEY_OVERHEAD: usize = 64;
/// A guess, for the number of buckets.
const USUAL_KEY_BYTES: usize = 128;
const MOST_BUCKETS: usize = 4096;

/// A spec, a partition in it, and the columns that are compared.
type Scope = (i32, Partition, Vec<FieldId>);
/// Each key with the newest sequence number that deletes it.
type Newest = hashbrown::HashMap<Vec<u8>, i64>;

/// Reads a data file's columns, whatever is deleted.
#[async_trait]
pub(super) trait StoredRows: Sync {
    async fn stored(&self, file: &LiveFile, fields: &[Field]) -> Result<BoxStream<'static, Result<RecordBatch>>>;
}

pub(super) struct EqualityLoader {
    table: Arc<TableVersion>,
    context: Arc<TaskContext>,
    /// For what stays loaded.
    memory: MemoryReservation,
    groups: HashMap<Scope, Group>,
}

/// All the equality deletes of one scope, so that a row needs one look-up however many files hold them.
#[derive(Default)]
struct Group {
    deletes: BTreeMap<String, ManifestEntry>,
    /// The files that they may apply to, without their deletes.
    data: BTreeMap<FileId, LiveFile>,
    loaded: OnceCell<Loaded>,
}

enum Loaded {
    Keys(Arc<EqualityDeletes>),
    Positions(HashMap<FileId, RoaringTreemap>),
}

pub(super) struct EqualityDeletes {
    /// For each compared field, its top-level column with nothing else inside.
    pub(super) columns: Vec<Field>,
    depths: Vec<usize>,
    converter: RowConverter,
    newest_sequence_numbers: Newest,
}

impl EqualityLoader {
    pub(super) fn new<'a>(
        table: &Arc<TableVersion>,
        context: &Arc<TaskContext>,
        files: impl Iterator<Item = &'a LiveFile>,
    ) -> Self {
        let mut groups = HashMap::<_, Group>::new();
        for live in files {
            for delete in live.deletes.iter().filter(|delete| delete.file.content == Content::EqualityDeletes) {
                let group = groups.entry(scope(&delete.file)).or_default();
                group.deletes.entry(delete.file.path.clone()).or_insert_with(|| delete.clone());
                let bare = || LiveFile { deletes: vec![], file: Arc::clone(&live.file), ..*live };
                group.data.entry(live.id).or_insert_with(bare);
            }
        }
        Self {
            table: Arc::clone(table),
            context: Arc::clone(context),
            memory: reserve(context, "equality deletes"),
            groups,
        }
    }

    /// The keys to look a file's rows up in, and the rows that other keys are known to delete.
    pub(super) async fn of(
        &self,
        data: &LiveFile,
        reader: &dyn StoredRows,
    ) -> Result<(Vec<Arc<EqualityDeletes>>, RoaringTreemap)> {
        let deletes = data.deletes.iter().filter(|delete| delete.file.content == Content::EqualityDeletes);
        let (mut keys, mut deleted) = (vec![], RoaringTreemap::new());
        for scope in deletes.map(|delete| scope(&delete.file)).unique().collect_vec() {
            let group = &self.groups[&scope];
            match group.loaded.get_or_try_init(|| self.load(&scope.2, group, reader)).await? {
                Loaded::Keys(own) => keys.push(Arc::clone(own)),
                Loaded::Positions(by_file) => by_file.get(&data.id).into_iter().for_each(|own| deleted |= own),
            }
        }
        Ok((keys, deleted))
    }

    async fn load(&self, ids: &[FieldId], group: &Group, reader: &dyn StoredRows) -> Result<Loaded> {
        let mut deletes = EqualityDeletes::new(&self.table, ids)?;
        let (mut newest, mut own_bytes) = (Newest::new(), 0);
        let most_bytes = Share::DeletedKeys.bytes(&self.context, 1);
        let mut batches = self.keys_of(group, &deletes);
        while let Some((keys, sequence_number)) = batches.try_next().await? {
            let grown = keys.iter().map(|key| note(&mut newest, key.as_ref(), sequence_number)).sum::<usize>();
            if self.memory.size() + grown > most_bytes || self.memory.try_grow(grown).is_err() {
                drop((batches, newest));
                self.memory.shrink(own_bytes);
                return self.join_on_disk(group, &deletes, reader).await.map(Loaded::Positions);
            }
            own_bytes += grown;
        }
        drop(batches);
        deletes.newest_sequence_numbers = newest;
        Ok(Loaded::Keys(deletes.into()))
    }

    /// Each batch with the sequence number of its file.
    fn keys_of<'a>(&'a self, group: &'a Group, form: &'a EqualityDeletes) -> BoxStream<'a, Result<(EncodedRows, i64)>> {
        let open = |ManifestEntry { file, sequence_number, .. }: &'a ManifestEntry| {
            read_delete_file(&self.table, &self.context, file, &form.columns).map(move |batches| {
                let keys = stream::iter([batches]).try_flatten().map(|rows| form.encode(&rows?.columns));
                keys.map(|keys| keys.map(|keys| (keys, *sequence_number)).map_err(unreadable(&file.path)))
            })
        };
        let opens = stream::iter(group.deletes.values().map(open).collect_vec());
        opens.buffer_unordered(delete_files_at_once(&self.context)).flatten().boxed()
    }

    /// Divides the deleted keys, and those of all the group's data, into buckets by their hashes. Then it takes one
    /// bucket at a time, so that each file is read once however little memory there is.
    async fn join_on_disk(
        &self,
        group: &Group,
        form: &EqualityDeletes,
        reader: &dyn StoredRows,
    ) -> Result<HashMap<FileId, RoaringTreemap>> {
        let rows: u64 = group.deletes.values().map(|delete| delete.file.record_count).sum();
        let bytes = (rows as usize).saturating_mul(USUAL_KEY_BYTES + KEY_OVERHEAD);
        let count = (bytes / Share::DeletedKeys.bytes(&self.context, 2).max(1)).clamp(4, MOST_BUCKETS) as u64;
        let (hasher, metrics) = (hashbrown::DefaultHashBuilder::default(), ExecutionPlanMetricsSet::new());
        let new_writer = || BucketWriter::new(&self.context, 2, SpillMetrics::new(&metrics, 0)).on_disk();
        let push = |writer: &mut BucketWriter<u64>, keys: EncodedRows, numbers: Vec<ArrayRef>| {
            let buckets = keys.iter().map(|key| hasher.hash_one(key.as_ref()) % count).collect_vec();
            let columns = [Arc::new(keys.try_into_binary()?) as ArrayRef].into_iter().chain(numbers);
            writer.push(RecordBatch::try_from_iter(columns.map(|column| ("", column)))?, buckets)
        };
        let repeated = |number: i64, rows: usize| Arc::new(Int64Array::from_value(number, rows)) as ArrayRef;

        let (mut writer, mut batches) = (new_writer(), self.keys_of(group, form));
        while let Some((keys, sequence_number)) = batches.try_next().await? {
            let numbers = vec![repeated(sequence_number, keys.num_rows())];
            push(&mut writer, keys, numbers)?;
        }
        let deletes = writer.finish()?;

        let (files, mut writer) = (group.data.values().collect_vec(), new_writer());
        let fields = [&form.columns[..], &[Field::required(reserved::POSITION, "position", Type::Long)]].concat();
        for (index, file) in files.iter().enumerate() {
            let mut batches = reader.stored(file, &fields).await?;
            while let Some(mut batch) = batches.try_next().await? {
                let numbers = vec![repeated(index as i64, batch.num_rows()), batch.remove_column(fields.len() - 1)];
                push(&mut writer, form.encode(batch.columns())?, numbers)?;
            }
        }
        let deleted = self.join(deletes, writer.finish()?, &files).await?;
        self.memory.try_grow(deleted.iter().map(RoaringTreemap::serialized_size).sum())?;
        Ok(files.iter().map(|file| file.id).zip(deleted).collect())
    }

    /// `deletes` have a key and a sequence number; `data` a key, an index in `files` and a position.
    async fn join(
        &self,
        deletes: Buckets<u64>,
        mut data: Buckets<u64>,
        files: &[&LiveFile],
    ) -> Result<Vec<RoaringTreemap>> {
        let (memory, mut deleted) = (self.memory.new_empty(), vec![RoaringTreemap::new(); files.len()]);
        let numbers = |batch: &RecordBatch, at: usize| batch.column(at).as_primitive::<Int64Type>().values().clone();
        for (bucket, pieces) in deletes {
            let (mut newest, mut bytes) = (Newest::new(), 0);
            for piece in pieces {
                let batch = piece.load_in_turn().await?;
                let keys = batch.column(0).as_binary::<i32>().iter().flatten().zip(numbers(&batch, 1).to_vec());
                bytes += keys.map(|(key, sequence_number)| note(&mut newest, key, sequence_number)).sum::<usize>();
                require(&memory, bytes)?;
            }
            for piece in data.remove(&bucket).unwrap_or_default() {
                let batch = piece.load_in_turn().await?;
                let (keys, indexes, positions) =
                    (batch.column(0).as_binary::<i32>(), numbers(&batch, 1), numbers(&batch, 2));
                for row in 0..keys.len() {
                    let index = indexes[row] as usize;
                    if newest.get(keys.value(row)).is_some_and(|newest| *newest > files[index].sequence_number) {
                        deleted[index].insert(positions[row] as u64);
                    }
                }
            }
        }
        Ok(deleted)
    }
}

/// Returns the bytes that the map has grown by.
fn note(newest: &mut Newest, key: &[u8], sequence_number: i64) -> usize {
    let mut grown = 0;
    let known = newest.entry_ref(key).or_insert_with(|| {
        grown = key.len() + KEY_OVERHEAD;
        sequence_number
    });
    *known = (*known).max(sequence_number);
    grown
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
