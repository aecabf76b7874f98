#![doc = include_str!("../README.md")]
#![cfg_attr(
    not(all(feature = "ballista", feature = "rest", feature = "shell", feature = "sql-catalog")),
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

pub use api::{SeracContext, SeracDataFrame, SeracSessionBuilder, register};
pub use layout::{RangeRepartitionExec, curve};
pub use runtime::{CommitConflict, ErrorKind, Progress, ProgressReport, RowLevelOperationMode, StatisticsType};
pub use sql::split_statements;

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustManual;
