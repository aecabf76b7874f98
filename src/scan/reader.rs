//! The live rows of a data file, in the table's columns.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch, RecordBatchOptions,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{DataType, Int64Type, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::deletes::PositionLoader;
use super::equality::{EqualityDeletes, EqualityLoader, StoredRows};
use super::join_keys::JoinKeys;
use super::open_files::{OpenFile, OpenFiles};
use super::parquet_file::{ParquetFile, ROWS_PRUNED_BY_KEYS, ReadOptions, Rows};
use crate::iceberg::{
    Field, FieldId, FileId, LiveFile, MappedField, Pruner, TableVersion, Transform, Type, default_value, reserved,
};
use crate::runtime::{Window, unreadable};

/// Their mask has 8 MB.
const MOST_UNCHECKED_ROWS: u64 = 1 << 26;

pub(crate) struct TableReader {
    table: Arc<TableVersion>,
    context: Arc<TaskContext>,
    deletes: PositionLoader,
    equality: EqualityLoader,
    open: OpenFiles,
    mapping: Option<Vec<MappedField>>,
    keeps_nanos: bool,
}

/// Which of a file's live rows to read.
#[derive(Default)]
pub(crate) struct RowSubset {
    /// Only those in the row groups that start in these bytes.
    pub(crate) bytes: Option<Range<u64>>,
    /// Only these positions, which the caller knows not to be position-deleted.
    pub(crate) positions: Option<RoaringTreemap>,
    /// Conditions on the requested columns. Rows that fail one may be left out.
    pub(crate) hints: Vec<Arc<dyn PhysicalExpr>>,
    /// Likewise.
    pub(crate) join_keys: Arc<[JoinKeys]>,
}

pub(crate) struct FileRows {
    pub(crate) batches: BoxStream<'static, Result<RecordBatch>>,
    /// `None` if metadata gave the rows, and the file was not opened.
    pub(crate) metrics: Option<ExecutionPlanMetricsSet>,
}

impl TableReader {
    /// A reader for any of `files`.
    pub(crate) fn new<'a>(
        table: &Arc<TableVersion>,
        context: &Arc<TaskContext>,
        files: impl Iterator<Item = &'a LiveFile> + Clone,
    ) -> Result<Self> {
        let fields = table.metadata.schema().all_fields();
        Ok(Self {
            table: Arc::clone(table),
            context: Arc::clone(context),
            deletes: PositionLoader::new(table, context, files.clone()),
            equality: EqualityLoader::new(table, context, files),
            open: OpenFiles::default(),
            mapping: table.metadata.name_mapping()?,
            keeps_nanos: fields.iter().any(|field| matches!(field.field_type, Type::Timestamp { nanos: true, .. })),
        })
    }

    /// While the result is held, the reads of a remote file share what they fetch.
    pub(crate) fn open(&self, file: &LiveFile, is_all_needed: bool) -> Result<Arc<OpenFile>> {
        self.open.open(&self.table, file, is_all_needed)
    }

    pub(crate) async fn deleted_positions(&self, file: &LiveFile) -> Result<RoaringTreemap> {
        self.deletes.positions(file).await
    }

    /// The live rows of a file. Only equality deletes make it open the file.
    pub(crate) async fn count_rows(&self, file: &LiveFile) -> Result<u64> {
        if !file.has_equality_deletes() {
            self.check_large_count(file).await?;
            return Ok(file.file.record_count - self.deleted_positions(file).await?.len());
        }
        let batches = self.read(file, &[], RowSubset::default()).await?.batches;
        batches.try_fold(0, |rows, batch| std::future::ready(Ok(rows + batch.num_rows() as u64))).await
    }

    /// The rows of a file that no kind of delete removes.
    pub(crate) async fn live_positions(&self, file: &LiveFile) -> Result<RoaringTreemap> {
        let mut live = RoaringTreemap::new();
        if !file.has_equality_deletes() {
            self.check_large_count(file).await?;
            live.insert_range(0..file.file.record_count);
            return Ok(live - self.deleted_positions(file).await?);
        }
        let position = [Field::required(reserved::POSITION, "position", Type::Long)];
        let mut batches = self.read(file, &position, RowSubset::default()).await?.batches;
        while let Some(batch) = batches.try_next().await? {
            live.extend(batch.column(0).as_primitive::<Int64Type>().values().iter().map(|at| *at as u64));
        }
        Ok(live)
    }

    /// Reads `fields`, which may include metadata columns, in the file's own order.
    pub(crate) async fn read(&self, file: &LiveFile, fields: &[Field], subset: RowSubset) -> Result<FileRows> {
        self.check_large_count(file).await?;
        let rows = file.file.record_count as usize;
        let (path, is_from_metadata) = (file.file.path.clone(), !needs_file(file, fields));
        let open = (!is_from_metadata).then(|| self.open(file, false)).transpose().map_err(unreadable(&path))?;
        if let Some(open) = open.as_ref().filter(|_| fields.iter().any(|field| field.id == reserved::FILE_ID)) {
            self.table.kept_files.offer(&path, &open.object, file.file.size);
        }
        let undeleted = || async {
            let deleted = self.deleted_positions(file).await?;
            Result::<_>::Ok((!deleted.is_empty()).then(|| !&to_mask(&deleted, rows)))
        };
        let wanted = async {
            match (&subset.positions, &open) {
                (Some(positions), _) => Ok(Some(to_mask(positions, rows))),
                (None, Some(open)) => open.undeleted.get_or_try_init(undeleted).await.cloned(),
                (None, None) => undeleted().await,
            }
        };
        let parquet = async {
            let Some(open) = &open else { return Ok(None) };
            let opened = ParquetFile::open(&self.context, open.object.clone(), &file.file, self.keeps_nanos).await;
            opened.map(Some).map_err(unreadable(&path))
        };
        let (mut wanted, (equality, deleted), parquet) =
            futures::future::try_join3(wanted, self.equality.of(file, self), parquet).await?;
        if !deleted.is_empty() {
            let kept = !&to_mask(&deleted, rows);
            wanted = Some(wanted.map_or(kept.clone(), |wanted| &wanted & &kept));
        }
        let keys = equality.iter().flat_map(|deletes| &deletes.columns);
        let to_read = fields.iter().chain(keys).cloned().collect_vec();

        let (batches, metrics) = if let Some(parquet) = parquet {
            let mut options = ReadOptions {
                bytes: subset.bytes,
                wanted: wanted.clone(),
                hints: self.safe_hints(subset.hints, file, fields),
                with_positions: wanted.is_some()
                    || fields.iter().any(|field| matches!(field.id, reserved::POSITION | reserved::ROW_ID)),
            };
            let start = async {
                let sources = parquet
                    .locate(&to_read, self.mapping.as_deref(), &|field, to| self.absent_value(file, field, to))?;
                let pruned = parquet.narrow(&mut options, &sources, &subset.join_keys).await?;
                let (batches, metrics) = parquet.read(sources, options)?;
                if pruned > 0 {
                    MetricBuilder::new(&metrics).global_counter(ROWS_PRUNED_BY_KEYS).add(pruned);
                }
                Result::<_>::Ok((batches, metrics))
            };
            let (batches, metrics) = start.await.map_err(unreadable(&path))?;
            (batches, Some(metrics))
        } else {
            let owns_rows = subset.bytes.is_none_or(|bytes| bytes.start == 0);
            (self.positions_only(file, fields, if owns_rows { rows } else { 0 })?, None)
        };
        let finisher = Finisher {
            schema: Arc::new(Schema::new(fields.iter().map(Field::to_arrow).collect_vec())),
            ids: fields.iter().map(|field| field.id).collect(),
            first_row_id: file.file.first_row_id,
            sequence_number: file.sequence_number,
            wanted,
            equality,
            _open: open,
        };
        let batches = batches.map(move |rows| rows.and_then(|rows| finisher.finish(rows)).map_err(unreadable(&path)));
        Ok(FileRows { batches: batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed(), metrics })
    }

    /// A manifest's count sizes masks and loops before the file is opened, or without that.
    async fn check_large_count(&self, file: &LiveFile) -> Result<()> {
        if file.file.record_count > MOST_UNCHECKED_ROWS {
            let opened =
                ParquetFile::open(&self.context, self.table.object(&file.file.path)?, &file.file, self.keeps_nanos);
            opened.await.map_err(unreadable(&file.file.path))?;
        }
        Ok(())
    }

    fn positions_only(
        &self,
        file: &LiveFile,
        fields: &[Field],
        rows: usize,
    ) -> Result<BoxStream<'static, Result<Rows>>> {
        let step = self.context.session_config().batch_size();
        let constant = |field: &Field| {
            self.absent_value(file, field, field.to_arrow().data_type())?.to_array_of_size(step.min(rows))
        };
        let constants: Vec<_> = fields.iter().map(constant).try_collect()?;
        let batches = (0..rows).step_by(step).map(move |start| {
            let count = step.min(rows - start);
            let positions = Some(Int64Array::from_iter_values(start as i64..(start + count) as i64));
            Ok(Rows { count, columns: constants.iter().map(|column| column.slice(0, count)).collect(), positions })
        });
        Ok(stream::iter(batches).boxed())
    }

    /// The value of a field that is not stored in the file.
    fn absent_value(&self, file: &LiveFile, field: &Field, to: &DataType) -> Result<ScalarValue> {
        let spec = self.table.metadata.spec_by_id(file.file.spec_id)?;
        let identity = spec
            .fields
            .iter()
            .position(|source| source.source_id == field.id && source.transform == Transform::Identity);
        match (field.id, identity.map(|index| &file.file.partition[index])) {
            (reserved::FILE, _) => ScalarValue::from(file.file.path.as_str()).cast_to(to),
            (reserved::FILE_ID, _) => Ok((file.id as i64).into()),
            (reserved::POSITION, _) => Ok(0i64.into()),
            (_, Some(Some(value))) => value.to_scalar(to),
            (_, Some(None)) => ScalarValue::try_from(to),
            _ if field.required && field.initial_default.is_none() => {
                exec_err!("it lacks the NOT NULL column \"{}\"", field.name)
            }
            _ => default_value(field.initial_default.as_ref(), &field.field_type, to),
        }
    }

    /// A footer's bounds leave NaN out, and know nothing of inherited row lineage.
    fn safe_hints(
        &self,
        mut hints: Vec<Arc<dyn PhysicalExpr>>,
        file: &LiveFile,
        fields: &[Field],
    ) -> Vec<Arc<dyn PhysicalExpr>> {
        if hints.is_empty() {
            return hints;
        }
        let pruner = Pruner::new(&self.table.metadata);
        let mut is_safe = HashMap::new();
        hints.retain(|hint| {
            collect_columns(hint).iter().all(|column| {
                let check = || {
                    fields
                        .get(column.index())
                        .is_some_and(|field| !pruner.range_in_file(field.id, &file.file).may_be_nan)
                };
                *is_safe.entry(column.index()).or_insert_with(check)
            })
        });
        hints
    }
}

#[async_trait]
impl StoredRows for TableReader {
    async fn stored(&self, file: &LiveFile, fields: &[Field]) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        // Not the shared one, whose mask has the file's position deletes.
        let (file, subset) = (LiveFile { id: FileId::MAX, ..file.clone() }, RowSubset::default());
        Ok(self.read(&file, fields, subset).await?.batches)
    }
}

/// Whether reading `fields` takes more than the table's metadata and its position deletes.
fn needs_file(file: &LiveFile, fields: &[Field]) -> bool {
    let is_from_metadata = |field: &Field| matches!(field.id, reserved::FILE | reserved::FILE_ID | reserved::POSITION);
    file.has_equality_deletes() || !fields.iter().all(is_from_metadata)
}

/// Fills in the columns that depend on positions, and drops deleted rows.
struct Finisher {
    schema: SchemaRef,
    ids: Vec<FieldId>,
    first_row_id: Option<i64>,
    sequence_number: i64,
    wanted: Option<BooleanBuffer>,
    equality: Vec<Arc<EqualityDeletes>>,
    _open: Option<Arc<OpenFile>>,
}

impl Finisher {
    fn finish(&self, Rows { count, mut columns, positions }: Rows) -> Result<RecordBatch> {
        let mut keep =
            self.wanted.as_ref().zip(positions.as_ref()).map(|(wanted, positions)| match positions.values().as_ref() {
                [first, .., last] if (last - first) as usize == count - 1 => wanted.slice(*first as usize, count),
                scattered => BooleanBuffer::collect_bool(count, |row| wanted.value(scattered[row] as usize)),
            });
        let mut keys = columns.split_off(self.ids.len());
        for deletes in &self.equality {
            let survivors =
                deletes.survivors(&keys.drain(..deletes.columns.len()).collect_vec(), self.sequence_number)?;
            keep = Some(keep.map_or(survivors.clone(), |keep| &keep & &survivors));
        }
        for (column, id) in columns.iter_mut().zip(&self.ids) {
            *column = match (*id, &positions, self.first_row_id) {
                (reserved::POSITION, Some(positions), _) => Arc::new(positions.clone()),
                (reserved::ROW_ID, Some(positions), Some(first)) => {
                    or_inherited(column, |row| first + positions.value(row))
                }
                (reserved::LAST_UPDATED, _, Some(_)) => or_inherited(column, |_| self.sequence_number),
                _ => continue,
            };
        }
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(count)),
        )?;
        match keep.filter(|keep| keep.count_set_bits() < count) {
            Some(keep) => Ok(filter_record_batch(&batch, &BooleanArray::new(keep, None))?),
            None => Ok(batch),
        }
    }
}

fn or_inherited(stored: &ArrayRef, inherited: impl Fn(usize) -> i64) -> ArrayRef {
    let stored = stored.as_primitive::<Int64Type>();
    Arc::new(Int64Array::from_iter_values(
        (0..stored.len()).map(|row| if stored.is_null(row) { inherited(row) } else { stored.value(row) }),
    ))
}

fn to_mask(positions: &RoaringTreemap, rows: usize) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(rows);
    for (high, bitmap) in positions.bitmaps() {
        let mut runs = bitmap.iter();
        while let Some(run) = runs.next_range() {
            let start = ((u64::from(high) << 32) + u64::from(*run.start())) as usize;
            mask.append_n(start - mask.len(), false);
            mask.append_n((run.end() - run.start()) as usize + 1, true);
        }
    }
    mask.append_n(rows - mask.len(), false);
    mask.finish()
}

/// The rows of `files` that are not deleted.
pub(crate) async fn count_live_rows(
    table: &Arc<TableVersion>,
    files: &[LiveFile],
    context: &Arc<TaskContext>,
) -> Result<u64> {
    let (reader, mut counts) = (Arc::new(TableReader::new(table, context, files.iter())?), vec![]);
    let mut window = Window::new(context, 1, table.is_remote());
    for file in files {
        if file.deletes.is_empty() {
            counts.push(reader.count_rows(file).await?);
            continue;
        }
        // The bits of its rows, or the file itself.
        let bytes = if file.has_equality_deletes() { file.file.size } else { file.file.record_count / 4 };
        let bytes = window.most_bytes.min(bytes as usize);
        counts.extend(window.make_room(bytes).await?);
        let (reader, file) = (Arc::clone(&reader), file.clone());
        window.start(bytes, async move { reader.count_rows(&file).await });
    }
    Ok(counts.into_iter().chain(window.finish().await?).sum())
}
