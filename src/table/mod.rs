//! The Iceberg table format. Nothing here knows a plan.

mod arrow_types;
mod avro;
mod axis;
mod conflict;
mod data_file;
mod datum;
mod definition;
mod delete_index;
mod deletion_vector;
mod evolution;
mod file_format;
mod garbage;
mod history;
mod java;
mod manifest;
mod manifest_list;
mod manifest_writer;
mod metadata;
mod metrics;
mod name_mapping;
mod new_snapshot;
mod parquet_schema;
mod predicate;
pub(crate) mod properties;
pub(crate) mod reserved;
mod restore;
mod schema;
mod state;
mod summary;
mod support;
mod to_sql;
mod transform;
mod value_range;

pub(crate) use arrow_types::{UTC, column_at, descend};
pub(crate) use axis::Axis;
pub use conflict::CommitConflict;
pub(crate) use conflict::check_no_conflict;
pub(crate) use data_file::{ColumnMetrics, Content, DataFile, FileKey, Partition};
pub(crate) use datum::{Datum, default_json, default_value};
pub(crate) use definition::{SortKey, TableDefinition, Term};
pub(crate) use deletion_vector::{PuffinWriter, decode_deletion_vector};
pub(crate) use evolution::{Alteration, ColumnPosition};
pub(crate) use file_format::FileFormat;
pub(crate) use garbage::Inventory;
#[cfg(feature = "sql-catalog")]
pub(crate) use garbage::purgeable_files;
pub(crate) use history::{NewTag, STATISTICS_KEYS, Version};
pub(crate) use manifest::ManifestEntry;
pub(crate) use manifest_list::ManifestFile;
#[cfg(feature = "rest")]
pub(crate) use metadata::MAIN_BRANCH;
pub(crate) use metadata::{
    Direction, MetadataLogEntry, NullOrder, PartitionField, PartitionSpec, Snapshot, SortField, TableMetadata,
};
pub(crate) use metrics::MetricsCollector;
pub(crate) use name_mapping::MappedField;
pub(crate) use new_snapshot::{Change, Removal, add_snapshot};
pub(crate) use parquet_schema::FileSchema;
pub(crate) use predicate::Predicate;
pub(crate) use schema::{Field, FieldId, FieldPath, MAX_FIXED_LENGTH, MAX_NESTING, Schema, Type};
pub(crate) use state::{FileId, LiveFile, Table};
pub(crate) use transform::Transform;
pub(crate) use value_range::Pruner;

pub(crate) const CREATED_BY: &str = concat!("datafusion-serac version ", env!("CARGO_PKG_VERSION"));

pub(crate) fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
