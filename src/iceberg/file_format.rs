//! How a table's Parquet files are written, by its properties.

use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::parquet::basic::{BrotliLevel, Compression, GzipLevel, LogicalType, ZstdLevel};
use datafusion::parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion,
};

use super::metadata::{CREATED_BY, TableMetadata};
use super::parquet_schema::FileSchema;
use super::properties::{COLUMN_PREFIXES, COMPRESSION_CODEC};
use super::reserved;
use super::schema::{Field, FieldPath, Schema};
use crate::parquet::ParquetFormat;

/// Bounds in a footer are cut to this, unless a manifest needs longer ones.
const FOOTER_BOUND_BYTES: usize = 64;
const MAX_CHAR_BYTES: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct FileFormat {
    pub(crate) schema: FileSchema,
    pub(crate) parquet: Arc<ParquetFormat>,
    pub(crate) row_group_bytes: usize,
    pub(crate) least_group_rows: usize,
    pub(super) tracked: Vec<TrackedColumn>,
}

impl FileFormat {
    pub(crate) fn for_data(metadata: &TableMetadata, with_lineage: bool, clustering: &[FieldPath]) -> Result<Self> {
        let mut fields = metadata.schema().fields.clone();
        fields.extend(reserved::lineage_columns().into_iter().filter(|_| with_lineage));
        let [metrics_prefix, ..] = COLUMN_PREFIXES;
        let mode_of = |key: &str| metadata.property(key).map(|text| MetricsMode::parse(key, text)).transpose();
        let default = mode_of("write.metadata.metrics.default")?;
        let inferred =
            metadata.number("write.metadata.metrics.max-inferred-column-defaults", 100, 0..=i32::MAX as usize)?;
        Self::new(metadata, fields, |index, name, field| {
            let is_sorted = metadata.sort_fields().iter().any(|sort| sort.source_id == field.id);
            Ok(match (mode_of(&format!("{metrics_prefix}{name}"))?, default) {
                (Some(own), _) => own,
                _ if clustering.iter().any(|path| path.field.id == field.id) => MetricsMode::Full,
                (_, None | Some(MetricsMode::None | MetricsMode::Counts)) if is_sorted => MetricsMode::DEFAULT,
                (_, Some(default)) => default,
                _ if index < inferred => MetricsMode::DEFAULT,
                _ => MetricsMode::None,
            })
        })
    }

    /// Whole paths in the bounds let readers match a delete file to its data file.
    pub(crate) fn for_position_deletes(metadata: &TableMetadata) -> Result<Self> {
        Self::new(metadata, reserved::position_delete_columns(), |_, _, _| Ok(MetricsMode::Full))
    }

    fn new(
        metadata: &TableMetadata,
        fields: Vec<Field>,
        mode_of: impl Fn(usize, &str, &Field) -> Result<MetricsMode>,
    ) -> Result<Self> {
        let schema = FileSchema::new(fields.clone())?;
        let by_id = Schema { fields, ..Schema::default() };
        let mut builder = file_properties(metadata)?;
        let mut tracked = Vec::new();
        let [_, bloom_prefix, fpp_prefix, ndv_prefix, statistics_prefix] = COLUMN_PREFIXES;
        for (leaf, column) in schema.parquet.columns().iter().enumerate() {
            let about = column.self_type().get_basic_info();
            // The least and greatest bytes of a shape are not its bounds.
            if matches!(about.logical_type_ref(), Some(LogicalType::Geometry(_) | LogicalType::Geography(_))) {
                builder = builder.set_column_statistics_enabled(column.path().clone(), EnabledStatistics::None);
            }
            let Some(path) = about.has_id().then(|| by_id.path_of(about.id())).flatten() else { continue };
            let name = path.name();
            if metadata.flag(&format!("{bloom_prefix}{name}"), false)? {
                let fpp = metadata.number(&format!("{fpp_prefix}{name}"), 0.01, 1e-9..=0.999)?;
                builder = builder.set_column_bloom_filter_fpp(column.path().clone(), fpp);
                let distinct = metadata.number(&format!("{ndv_prefix}{name}"), 1 << 20, 1..=1 << 30)?;
                builder = builder.set_column_bloom_filter_max_ndv(column.path().clone(), distinct);
            }
            if !metadata.flag(&format!("{statistics_prefix}{name}"), true)? {
                builder = builder.set_column_statistics_enabled(column.path().clone(), EnabledStatistics::None);
            }
            tracked.push(TrackedColumn { leaf, mode: mode_of(tracked.len(), &name, &path.field)?, path });
        }
        let bound_bytes = tracked.iter().try_fold(FOOTER_BOUND_BYTES, |longest, column| match column.mode {
            MetricsMode::Full => None,
            MetricsMode::Truncate(chars) => Some(longest.max(chars * MAX_CHAR_BYTES)),
            _ => Some(longest),
        });
        Ok(Self {
            parquet: Arc::new(ParquetFormat {
                arrow: Arc::clone(&schema.arrow),
                parquet: Arc::clone(&schema.parquet),
                properties: builder.set_statistics_truncate_length(bound_bytes).build(),
            }),
            schema,
            row_group_bytes: metadata.number("write.parquet.row-group-size-bytes", 128 << 20, 1..=i64::MAX as usize)?,
            least_group_rows: metadata.number(
                "write.parquet.row-group-check-min-record-count",
                100,
                1..=i32::MAX as usize,
            )?,
            tracked,
        })
    }
}

fn file_properties(metadata: &TableMetadata) -> Result<WriterPropertiesBuilder> {
    let size = |key, default| metadata.number(key, default, 1..=i32::MAX as usize);
    let page_rows = size("write.parquet.page-row-limit", 20_000)?;
    let version = match metadata.choice("write.parquet.page-version", &["v1", "v2"])? {
        Some("v2") => WriterVersion::PARQUET_2_0,
        _ => WriterVersion::PARQUET_1_0,
    };
    Ok(WriterProperties::builder()
        .set_created_by(CREATED_BY.into())
        .set_writer_version(version)
        .set_compression(compression(metadata)?)
        .set_data_page_size_limit(size("write.parquet.page-size-bytes", 1 << 20)?)
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows.min(1024))
        .set_dictionary_page_size_limit(size("write.parquet.dict-size-bytes", 2 << 20)?))
}

fn compression(metadata: &TableMetadata) -> Result<Compression> {
    let level = |default, most| metadata.number("write.parquet.compression-level", default, 0..=most);
    let codecs = ["zstd", "gzip", "snappy", "lz4", "lz4_raw", "brotli", "uncompressed"];
    let compression = match metadata.choice(COMPRESSION_CODEC, &codecs)?.unwrap_or("zstd") {
        "zstd" => ZstdLevel::try_new(level(3, 22)? as i32).map(Compression::ZSTD),
        "gzip" => GzipLevel::try_new(level(6, 9)?).map(Compression::GZIP),
        "brotli" => BrotliLevel::try_new(level(1, 11)?).map(Compression::BROTLI),
        "snappy" => Ok(Compression::SNAPPY),
        "lz4" | "lz4_raw" => Ok(Compression::LZ4_RAW),
        _ => Ok(Compression::UNCOMPRESSED),
    };
    compression.map_err(|error| {
        plan_datafusion_err!("the table property 'write.parquet.compression-level' is invalid: {error}")
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MetricsMode {
    None,
    Counts,
    Truncate(usize),
    Full,
}

impl MetricsMode {
    pub(super) const DEFAULT: Self = Self::Truncate(16);

    pub(super) fn parse(key: &str, text: &str) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase();
        let length = name.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')')?.parse::<u32>().ok());
        match (name.as_str(), length) {
            ("none", _) => Ok(Self::None),
            ("counts", _) => Ok(Self::Counts),
            ("full", _) => Ok(Self::Full),
            (_, Some(length @ 1..)) => Ok(Self::Truncate(length as usize)),
            _ => plan_err!("the table property '{key}' takes none, counts, truncate(N) or full, not '{text}'"),
        }
    }
}

/// A column that has one value a row.
#[derive(Clone, Debug)]
pub(super) struct TrackedColumn {
    /// Its index among the file's column chunks.
    pub(super) leaf: usize,
    pub(super) path: FieldPath,
    pub(super) mode: MetricsMode,
}
