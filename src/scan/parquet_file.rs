//! One Parquet file of a table, read through DataFusion's Parquet source.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::parquet::{CachedParquetFileReaderFactory, ParquetRowSelection};
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, FileSource, ParquetSource};
use datafusion::datasource::source::DataSource;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::arrow::{RowNumber, parquet_to_arrow_schema};
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, RowGroupMetaData};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::ObjectMeta;

use super::conversion::{Conversion, Missing, Source, field_id};
use super::join_keys::JoinKeys;
use super::predicate::unwrapped;
use crate::iceberg::{DataFile, Field, MappedField};
use crate::parquet::{ScatteredRows, check_places, has_sound_statistics, rows_that_may_hold, unless_corrupt};
use crate::storage::Object;

/// A shorter run of unwanted rows is cheaper to decode and mask than to skip.
const SHORTEST_SKIP: usize = 32;
/// The metric of the reads that decoded only a few scattered rows.
pub(crate) const SCATTERED_READS: &str = "scattered_reads";
pub(super) const ROWS_PRUNED_BY_KEYS: &str = "rows_pruned_by_join_keys";

pub(super) struct ParquetFile {
    context: Arc<TaskContext>,
    object: Object,
    meta: ObjectMeta,
    footer: Arc<ParquetMetaData>,
    /// The file's own columns, in the Arrow types that they are decoded to.
    schema: SchemaRef,
}

/// What to read of a file.
#[derive(Default)]
pub(super) struct ReadOptions {
    /// Only the row groups that start in these bytes.
    pub(super) bytes: Option<Range<u64>>,
    /// The rows that must come. Others may.
    pub(super) wanted: Option<BooleanBuffer>,
    /// Conditions on the requested columns. They skip row groups and pages, not single rows.
    pub(super) hints: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) with_positions: bool,
}

pub(super) struct Rows {
    pub(super) count: usize,
    pub(super) columns: Vec<ArrayRef>,
    pub(super) positions: Option<Int64Array>,
}

impl ParquetFile {
    pub(super) async fn open(
        context: &Arc<TaskContext>,
        object: Object,
        file: &DataFile,
        keeps_nanos: bool,
    ) -> Result<Self> {
        // A table never reuses a file's name, so the path and size identify it in the cache.
        let meta = ObjectMeta {
            location: object.path.clone(),
            last_modified: Default::default(),
            size: file.size,
            e_tag: None,
            version: None,
        };
        let footer = read_footer(context, &object, &meta, PageIndexPolicy::Skip).await?;
        check_footer(&footer, file)?;
        let descriptor = footer.file_metadata().schema_descr();
        let mut is_int96 =
            descriptor.columns().iter().map(|column| column.physical_type() == PhysicalType::INT96 && !keeps_nanos);
        let stored = parquet_to_arrow_schema(descriptor, None)?;
        let fields = stored.fields().iter().map(|field| decoded_as(field, true, &mut is_int96)).collect_vec();
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { context: Arc::clone(context), object, meta, footer, schema })
    }

    pub(super) fn locate(
        &self,
        fields: &[Field],
        mapping: Option<&[MappedField]>,
        missing: Missing,
    ) -> Result<Vec<Source>> {
        let has_ids = self.schema.fields().iter().any(|field| field_id(field).is_some());
        let mapping = match (has_ids, mapping) {
            (true, _) => &[],
            (false, Some(mapping)) => mapping,
            (false, None) => return exec_err!("its columns have no field ids, and the table has no name mapping"),
        };
        fields
            .iter()
            .map(|field| Source::find(field, field.to_arrow().data_type(), self.schema.fields(), mapping, missing))
            .collect()
    }

    /// Leaves out the row groups and pages that hold none of a join's keys. Returns how many rows that is.
    pub(super) async fn narrow(
        &self,
        options: &mut ReadOptions,
        sources: &[Source],
        keys: &[JoinKeys],
    ) -> Result<usize> {
        let settings = &self.context.session_config().options().execution.parquet;
        if keys.is_empty() || !settings.pruning {
            return Ok(0);
        }
        let footer = match settings.enable_page_index {
            true => read_footer(&self.context, &self.object, &self.meta, PageIndexPolicy::Optional).await?,
            false => Arc::clone(&self.footer),
        };
        let mut kept = BooleanBuffer::new_set(self.rows_in(None));
        for keys in keys {
            let Source::Stored(index, Conversion::Cast(to)) = &sources[keys.column] else { continue };
            let Some(leaf) = self.leaf_with_sound_statistics(*index, to) else { continue };
            kept = &kept & &rows_that_may_hold(&footer, leaf, self.schema.field(*index), &keys.values)?;
            let has_bloom_filter =
                footer.row_groups().iter().any(|group| group.column(leaf).bloom_filter_offset().is_some());
            options.hints.extend(keys.list.clone().filter(|_| has_bloom_filter));
        }
        let pruned = kept.len() - kept.count_set_bits();
        if pruned > 0 {
            options.wanted = Some(options.wanted.as_ref().map_or(kept.clone(), |wanted| wanted & &kept));
        }
        // Each part of a file that is read in parts comes here.
        Ok(if options.bytes.as_ref().is_none_or(|bytes| bytes.start == 0) { pruned } else { 0 })
    }

    /// Reads one column for each source. Also returns the Parquet source's metrics.
    pub(super) fn read(
        &self,
        mut sources: Vec<Source>,
        options: ReadOptions,
    ) -> Result<(BoxStream<'static, Result<Rows>>, ExecutionPlanMetricsSet)> {
        let hint = conjunction_opt(options.hints.iter().filter_map(|hint| self.in_own_columns(hint, &sources)));
        let mut projection = Vec::new();
        for source in &mut sources {
            if let Source::Stored(index, _) = source {
                let slot = projection.iter().position(|stored| stored == index).unwrap_or(projection.len());
                projection.extend((slot == projection.len()).then_some(*index));
                *index = slot;
            }
        }
        let with_positions = options.with_positions;
        let wanted = options.wanted.as_ref().filter(|_| options.bytes.is_none() && with_positions);
        let plan = |rows| ScatteredRows::plan(&self.object, &self.footer, &self.schema, &projection, rows);
        let is_whole = hint.is_none() && options.wanted.is_none();
        let (batches, metrics) = match wanted.and_then(plan) {
            Some(rows) => {
                let metrics = ExecutionPlanMetricsSet::new();
                MetricBuilder::new(&metrics).global_counter(SCATTERED_READS).add(1);
                (rows.read(self.context.session_config().batch_size()), metrics)
            }
            None if is_whole => {
                let due = self.rows_in(options.bytes.as_ref());
                self.scan(projection, hint, options).map(|(batches, metrics)| (counted(batches, due), metrics))?
            }
            None => self.scan(projection, hint, options)?,
        };
        let rows = AssertUnwindSafe(batches).catch_unwind().map(move |batch| {
            let batch = unless_corrupt(batch)?;
            let positions =
                batch.columns().last().filter(|_| with_positions).map(|column| column.as_primitive().clone());
            let columns =
                sources.iter().map(|source| source.values(batch.columns(), batch.num_rows())).try_collect()?;
            Ok(Rows { count: batch.num_rows(), columns, positions })
        });
        Ok((rows.boxed(), metrics))
    }

    /// The rows of the groups that start in `bytes`.
    fn rows_in(&self, bytes: Option<&Range<u64>>) -> usize {
        let start =
            |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
        let is_inside = |group: &&RowGroupMetaData| {
            bytes.zip(group.columns().first()).is_none_or(|(bytes, chunk)| bytes.contains(&start(chunk)))
        };
        self.footer.row_groups().iter().filter(is_inside).map(|group| group.num_rows() as usize).sum()
    }

    fn scan(
        &self,
        mut projection: Vec<usize>,
        hint: Option<Arc<dyn PhysicalExpr>>,
        options: ReadOptions,
    ) -> Result<(BoxStream<'static, Result<RecordBatch>>, ExecutionPlanMetricsSet)> {
        let mut schema = TableSchema::builder(Arc::clone(&self.schema));
        if options.with_positions {
            let longest = self.schema.fields().iter().map(|field| field.name().len()).max().unwrap_or(0);
            let unused_name = "#".repeat(longest + 1);
            let position = ArrowField::new(unused_name, DataType::Int64, false).with_extension_type(RowNumber);
            schema = schema.with_virtual_columns(vec![Arc::new(position)]);
            projection.push(self.schema.fields().len());
        }

        let cache = self.context.runtime_env().cache_manager.get_file_metadata_cache();
        let readers = CachedParquetFileReaderFactory::new(Arc::clone(&self.object.store), cache);
        let settings = &self.context.session_config().options().execution.parquet;
        let mut source = ParquetSource::new(schema.build())
            .with_parquet_file_reader_factory(Arc::new(readers))
            .with_enable_page_index(settings.enable_page_index);
        if let Some(hint) = hint.filter(|_| settings.pruning) {
            // A bloom filter tells -0.0 from 0.0.
            let has_float = hint.exists(|part| Ok(part.data_type(&self.schema).is_ok_and(|of| of.is_floating())))?;
            source = source.with_predicate(hint).with_bloom_filter_on_read(settings.bloom_filter_on_read && !has_float);
        }
        let metrics = source.metrics().clone();
        let mut file = PartitionedFile::new_from_meta(self.meta.clone()).with_arrow_schema(Arc::clone(&self.schema));
        if let Some(bytes) = options.bytes {
            file = file.with_range(bytes.start as i64, bytes.end as i64);
        }
        if let Some(selection) = options.wanted.as_ref().and_then(skip_long_gaps) {
            file = file.with_extension(ParquetRowSelection::new(selection));
        }
        // The readers bring their store, which the session's registry need not know.
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
            .with_file(file)
            .with_projection_indices(Some(projection))?
            .build();
        Ok((scan.open(0, Arc::clone(&self.context))?.boxed(), metrics))
    }

    /// A hint in terms of the file's columns, if the footer's statistics can be trusted with it.
    fn in_own_columns(&self, hint: &Arc<dyn PhysicalExpr>, sources: &[Source]) -> Option<Arc<dyn PhysicalExpr>> {
        let rewritten = Arc::clone(hint).transform_up(|part| {
            if let Some(inner) = unwrapped(&part) {
                return Ok(Transformed::yes(Arc::clone(inner)));
            }
            let Some(column) = part.downcast_ref::<Column>() else { return Ok(Transformed::no(part)) };
            match sources.get(column.index()) {
                Some(Source::Stored(index, Conversion::Cast(to)))
                    if self.leaf_with_sound_statistics(*index, to).is_some() =>
                {
                    Ok(Transformed::yes(Arc::new(Column::new(self.schema.field(*index).name(), *index)) as _))
                }
                _ => exec_err!("no usable statistics"),
            }
        });
        rewritten.ok().map(|rewritten| rewritten.data)
    }

    fn leaf_with_sound_statistics(&self, index: usize, data_type: &DataType) -> Option<usize> {
        let descriptor = self.footer.file_metadata().schema_descr();
        let leaf = (0..descriptor.num_columns()).find(|leaf| descriptor.get_column_root_idx(*leaf) == index)?;
        (self.schema.field(index).data_type() == data_type && has_sound_statistics(&self.footer, leaf)).then_some(leaf)
    }
}

async fn read_footer(
    context: &TaskContext,
    object: &Object,
    meta: &ObjectMeta,
    page_index: PageIndexPolicy,
) -> Result<Arc<ParquetMetaData>> {
    let footer = DFParquetMetadata::new(object.store.as_ref(), meta)
        .with_metadata_size_hint(context.session_config().options().execution.parquet.metadata_size_hint)
        .with_file_metadata_cache(Some(context.runtime_env().cache_manager.get_file_metadata_cache()))
        .with_page_index_policy(Some(page_index));
    unless_corrupt(AssertUnwindSafe(footer.fetch_metadata()).catch_unwind().await)
}

/// No checksum covers a page's header, and the reader ends without a word at a page that claims too few rows.
fn counted(batches: BoxStream<'static, Result<RecordBatch>>, due: usize) -> BoxStream<'static, Result<RecordBatch>> {
    let checked = stream::try_unfold((batches, 0), move |(mut batches, seen)| async move {
        match batches.try_next().await? {
            Some(batch) => Ok(Some((batch.clone(), (batches, seen + batch.num_rows())))),
            None if seen == due => Ok(None),
            None => exec_err!("its pages hold {seen} rows, where its footer says {due}"),
        }
    });
    checked.boxed()
}

fn skip_long_gaps(wanted: &BooleanBuffer) -> Option<RowSelection> {
    let runs = wanted.set_slices().map(|(start, end)| start..end);
    let joined = runs
        .coalesce(|a, b| if b.start - a.end < SHORTEST_SKIP { Ok(a.start..b.end) } else { Err((a, b)) })
        .collect_vec();
    let selected: usize = joined.iter().map(Range::len).sum();
    // Skipping has a price of its own, which a few skipped rows do not repay.
    (selected < wanted.len() - wanted.len() / 10)
        .then(|| RowSelection::from_consecutive_ranges(joined.into_iter(), wanted.len()))
}

fn check_footer(footer: &ParquetMetaData, file: &DataFile) -> Result<()> {
    let rows: u128 = footer.row_groups().iter().map(|group| u128::from(group.num_rows() as u64)).sum();
    if rows != file.record_count.into() {
        return exec_err!("it has {rows} rows, but its manifest says {}", file.record_count);
    }
    check_places(footer, file.size)
}

/// Top-level text is decoded to views, and INT96 to microseconds, which hold every year.
fn decoded_as(field: &FieldRef, is_top: bool, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| decoded_as(field, false, is_int96)).collect())
        }
        DataType::List(element) => DataType::List(decoded_as(element, false, is_int96)),
        DataType::Map(entries, sorted) => DataType::Map(decoded_as(entries, false, is_int96), *sorted),
        _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Utf8 if is_top => DataType::Utf8View,
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
