#![doc = include_str!("../README.md")]
#![cfg_attr(
    not(all(
        feature = "aws",
        feature = "ballista",
        feature = "glue",
        feature = "rest",
        feature = "shell",
        feature = "sql-catalog"
    )),
    allow(dead_code, unused_imports, reason = "the build with every feature is the one that finds unused code")
)]

mod api;
#[cfg(feature = "ballista")]
pub mod ballista;
mod catalog;
pub mod functions;
mod iceberg;
mod layout;
mod load;
mod ops;
mod parquet;
mod planner;
mod runtime;
mod scan;
#[cfg(feature = "shell")]
pub mod shell;
#[cfg(feature = "slt")]
pub mod slt;
mod sql;
mod storage;
mod transaction;

pub use datafusion;

#[cfg(feature = "spark")]
pub use api::register_spark_functions;
pub use api::{
    AddFilesBuilder, AlterBuilder, AppendBuilder, ChangesBuilder, ColumnPath, CreateTableBuilder, DeleteBuilder,
    DropTableBuilder, Matched, MergeBuilder, MergeClause, NotMatched, NotMatchedBySource, OptimizeBuilder,
    OverwriteBuilder, ReferenceInfo, ScanBuilder, SeracContext, SeracDataFrame, SeracSessionBuilder, SnapshotInfo,
    Table, Transaction, UpdateBuilder, VacuumBuilder, register,
};
pub use catalog::{Catalog, CommitOutcome, ConfiguredCatalogs, Location, TableCommit, TableName};
pub use iceberg::{AsOf, Term};
pub use layout::{RangeRepartitionExec, curve};
pub use ops::{
    AddFilesReport, EraseReport, LearningReport, OptimizeReport, PickedFile, RewriteDeletesReport,
    RewriteManifestsReport, RewriteReason, UnusedFile, VacuumReport, WriteReport,
};
pub use runtime::{CommitConflict, ErrorKind, Progress, ProgressReport, RowLevelOperationMode, StatisticsType};
pub use sql::{split_statements, sql_type_name};
pub use transaction::CommitReport;

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustManual;
