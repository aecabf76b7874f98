#![doc = include_str!("../README.md")]

#[cfg(feature = "ballista")]
pub mod ballista;
mod boxed;
mod catalog;
pub mod curve;
mod distribution;
mod encoding;
mod exec;
mod footer;
pub mod functions;
mod load;
mod options;
mod planner;
mod progress;
mod scan;
mod session;
#[cfg(feature = "slt")]
pub mod slt;
mod sql;
mod storage;
mod table;

pub use datafusion;

pub use exec::RangeRepartitionExec;
pub use options::{RowLevelOperationMode, StatisticsType};
pub use progress::{Progress, ProgressReport};
pub use session::{SeracContext, SeracDataFrame, SeracSessionBuilder, register};
pub use sql::split_statements;
pub use table::CommitConflict;

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustManual;
