//! Reading a table.

mod changes;
mod conversion;
mod deletes;
mod equality;
mod exec;
mod failing;
mod join_keys;
mod metadata_tables;
mod open_files;
mod parquet_file;
mod predicate;
mod provider;
mod query_log;
mod read_ahead;
mod reader;
mod reads;
mod tasks;

pub(crate) use self::changes::{ChangeType, MarkedRows, TableChanges, changed_rows};
pub(crate) use self::exec::IcebergScanExec;
pub(crate) use self::metadata_tables::{MetadataKind, MetadataTable};
pub(crate) use self::parquet_file::SCATTERED_READS;
pub(crate) use self::predicate::{CANONICAL_FLOAT, NULLS_INSIDE_STRUCT, to_predicate};
pub(crate) use self::provider::{IcebergProvider, Vetted, View};
pub(crate) use self::reader::{FileRows, RowSubset, TableReader, count_live_rows};
pub(crate) use self::reads::{Read, ReadLog};
pub(crate) use self::tasks::FileTask;
