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
pub(crate) use predicate::to_predicate;
pub(crate) use provider::{Binding, IcebergTable};
pub(crate) use reader::{RowSubset, TableReader};
#[cfg(feature = "ballista")]
pub(crate) use tasks::FileTask;
