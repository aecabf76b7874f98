//! Parquet files as a table, with the guards that a table's scan has.
//!
//! DataFusion skips rows by any statistics that it finds, and answers from them. Here it sees only those that can be
//! trusted, and none as exact.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Constraints, Result, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl, PartitionedFile,
};
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::basic::{LogicalType, Type as PhysicalType};
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::schema::types::ColumnDescPtr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use object_store::ObjectMeta;

use super::hive::FolderColumns;
use super::naming::ParquetFilesExec;
use super::widening::widen;
use crate::parquet::{check_places, has_sound_statistics, unless_corrupt};
use crate::runtime::{scan_by_plan_scan, unreadable};
use crate::storage::{CONCURRENT_REQUESTS, Found};

/// Around a `ListingTable` of Parquet files.
#[derive(Debug)]
pub(crate) struct ParquetFiles {
    listing: Arc<dyn TableProvider>,
    path: String,
}

impl ParquetFiles {
    pub(super) async fn open(
        state: &SessionState,
        path: &str,
        Found { files, .. }: Found,
        folders: FolderColumns,
    ) -> Result<Self> {
        let urls: Vec<_> = files.iter().map(|(file, _)| ListingTableUrl::try_new(file.url()?, None)).try_collect()?;
        let mut settings = state.default_table_options().parquet;
        // In nanoseconds, a date such as 9999-12-31 would wrap around.
        settings.global.coerce_int96.get_or_insert_with(|| "us".into());
        let format = ParquetFormat::new().with_options(settings);
        let options = ListingOptions::new(Arc::new(format)).with_file_extension("");
        let metas = files.iter().map(|(_, meta)| meta.clone()).collect_vec();
        let infer = |meta| {
            AssertUnwindSafe(options.format.infer_schema(state, &files[0].0.store, std::slice::from_ref(meta)))
                .catch_unwind()
        };
        let schemas: Vec<_> =
            stream::iter(metas.iter().map(infer).collect_vec()).buffered(CONCURRENT_REQUESTS).collect().await;
        let schemas: Vec<_> = schemas.into_iter().map(unless_corrupt).try_collect().map_err(unreadable(path))?;
        let mut fields = vec![];
        schemas.iter().try_for_each(|own| widen(&mut fields, own.fields()))?;
        let is_partly_in_folders =
            |name: &&String| folders.has(name) && schemas.iter().any(|own| own.column_with_name(name).is_none());
        if let Some(shared) = fields.iter().map(|field| field.name()).find(is_partly_in_folders) {
            return plan_err!(
                "some files at '{path}' have the column \"{shared}\", and others only a folder of that name; read them apart"
            );
        }
        let schema = Arc::new(Schema::new(fields));
        let (more, values) = folders.typed(schema.fields(), &[])?;
        if !more.is_empty() {
            let file = |(meta, values)| PartitionedFile::new_from_meta(meta).with_partition_values(values);
            let listing = PartitionedFiles {
                store: files[0].0.store_url.clone(),
                files: FileGroup::new(metas.into_iter().zip(values).map(file).collect()),
                schema: TableSchema::builder(schema).with_table_partition_cols(more).build(),
                format: options.format,
            };
            return Ok(Self { listing: Arc::new(listing), path: path.into() });
        }
        let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
        Ok(Self { listing: Arc::new(ListingTable::try_new(config)?), path: path.into() })
    }

    /// `None` unless `table` is DataFusion's own for Parquet files.
    pub(crate) fn guarding(table: &Arc<dyn TableProvider>) -> Option<Self> {
        let own = table.downcast_ref::<ListingTable>().filter(|own| own.options().format.is::<ParquetFormat>())?;
        Some(Self { listing: Arc::clone(table), path: own.table_paths().iter().join(", ") })
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = self.listing.scan(session, projection, filters, None).await?;
        let scan =
            plan.downcast_ref::<DataSourceExec>().and_then(DataSourceExec::downcast_to_file_source::<ParquetSource>);
        let Some((config, source)) = scan else { return Ok(plan) };
        let Some(readers) = source.parquet_file_reader_factory() else { return Ok(plan) };
        let source = source.clone().with_parquet_file_reader_factory(Arc::new(Readers(Arc::clone(readers))));
        let bare = |file: &PartitionedFile| PartitionedFile { statistics: None, ordering: None, ..file.clone() };
        let groups = config.file_groups.iter().map(|group| FileGroup::new(group.iter().map(bare).collect()));
        let guarded = FileScanConfigBuilder::from(config.clone())
            .with_source(Arc::new(source))
            .with_file_groups(groups.collect())
            .with_statistics(config.statistics().to_inexact())
            .with_constraints(Constraints::default())
            .with_output_ordering(vec![]);
        Ok(Arc::new(ParquetFilesExec {
            scan: DataSourceExec::from_data_source(guarded.build()),
            path: self.path.clone(),
        }))
    }
}

impl TableProvider for ParquetFiles {
    fn schema(&self) -> SchemaRef {
        self.listing.schema()
    }

    fn table_type(&self) -> TableType {
        self.listing.table_type()
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        self.listing.supports_filters_pushdown(filters)
    }

    scan_by_plan_scan!(ParquetFiles);
}

/// A `ListingTable` takes columns from folders only if it does the listing itself, by other rules than ours.
#[derive(Debug)]
struct PartitionedFiles {
    store: ObjectStoreUrl,
    files: FileGroup,
    schema: TableSchema,
    format: Arc<dyn FileFormat>,
}

impl PartitionedFiles {
    /// Filters reach it in the physical plan, and skip files by their folders.
    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = FileScanConfigBuilder::new(self.store.clone(), self.format.file_source(self.schema.clone()))
            .with_file_groups(self.files.clone().split_files(session.config().target_partitions()))
            .with_projection_indices(projection.cloned())?;
        self.format.create_physical_plan(session, scan.build()).await
    }
}

impl TableProvider for PartitionedFiles {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    scan_by_plan_scan!(PartitionedFiles);
}

#[derive(Debug)]
struct Readers(Arc<dyn ParquetFileReaderFactory>);

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        footer_size: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(Reader {
            file: file.object_meta.clone(),
            inner: self.0.create_reader(partition, file, footer_size, metrics)?,
        }))
    }
}

struct Reader {
    file: ObjectMeta,
    inner: Box<dyn AsyncFileReader + Send>,
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.inner.get_bytes(range)
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.inner.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        Box::pin(async move {
            let footer = AssertUnwindSafe(self.inner.get_metadata(options)).catch_unwind().await;
            let footer = unless_corrupt(footer.map(|footer| Ok(footer?)));
            let trusted =
                footer.and_then(|footer| check_places(&footer, self.file.size).and_then(|()| trusted(footer)));
            trusted.map_err(|error| ParquetError::External(unreadable(self.file.location.as_ref())(error).into()))
        })
    }
}

/// The footer without the bounds, page indexes and bloom filters that could hide a row.
fn trusted(footer: Arc<ParquetMetaData>) -> Result<Arc<ParquetMetaData>> {
    let is_unsound = |(leaf, column): (usize, &ColumnDescPtr)| {
        // The bounds of floats leave NaN out, or are NaN.
        let is_float = matches!(column.physical_type(), PhysicalType::FLOAT | PhysicalType::DOUBLE)
            || column.logical_type_ref() == Some(&LogicalType::Float16);
        is_float || !has_sound_statistics(&footer, leaf)
    };
    let unsound = footer.file_metadata().schema_descr().columns().iter().enumerate().map(is_unsound).collect_vec();
    if !unsound.contains(&true) {
        return Ok(footer);
    }
    let mut builder = ParquetMetaData::clone(&footer).into_builder();
    let mut groups = builder.take_row_groups();
    for (chunk, _) in
        groups.iter_mut().flat_map(|group| group.columns_mut().iter_mut().zip(&unsound)).filter(|(_, own)| **own)
    {
        let bare = chunk.clone().into_builder().clear_statistics().set_bloom_filter_offset(None);
        *chunk = bare.set_column_index_offset(None).set_column_index_length(None).build()?;
    }
    Ok(Arc::new(builder.set_row_groups(groups).set_column_index(None).build()))
}
