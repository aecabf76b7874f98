//! Reading a table.

mod conversion;
mod deletes;
mod exec;
mod failing;
mod metadata_tables;
mod parquet_file;
mod predicate;
mod provider;
mod reader;
mod scattered;
mod tasks;

pub(crate) use exec::IcebergScanExec;
pub(crate) use metadata_tables::{MetadataKind, MetadataTable};
pub(crate) use parquet_file::SCATTERED_READS;
pub(crate) use predicate::{CANONICAL_FLOAT, NULLS_INSIDE_STRUCT, to_predicate};
pub(crate) use provider::{Binding, IcebergTable, Vetted};
pub(crate) use reader::{FileRows, RowSubset, TableReader};
#[cfg(feature = "ballista")]
pub(crate) use tasks::FileTask;
