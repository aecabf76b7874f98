//! The operators that distribute, write and commit rows.

mod buckets;
mod buffer;
mod chunk_copy;
mod column_writer;
mod commit;
mod fence;
mod file_changes;
mod file_size;
mod key_search;
mod layout;
mod memory;
mod optimize;
mod optimize_selection;
mod parallel;
mod parquet_writer;
mod plain_files;
mod range_ids;
mod range_repartition;
mod range_run;
mod range_stream;
#[cfg(feature = "ballista")]
pub(crate) mod remote;
mod rolling_writer;
mod row_level;
mod samples;
mod shared_rows;
mod shared_run;
mod spill;
mod step;
mod vacuum;
mod write;

pub(crate) use commit::{Commit, CommitKind, Rerun};
pub(crate) use fence::FenceExec;
pub(crate) use layout::{FileCount, Key, LayoutSpec, Order};
pub(crate) use optimize::Optimize;
pub(crate) use plain_files::write_plain_files;
pub(crate) use range_ids::{RangeIdCall, RangeIdsExec};
pub use range_repartition::RangeRepartitionExec;
pub(crate) use row_level::{Action, RowLevel};
pub(crate) use shared_rows::SharedRowsExec;
pub(crate) use step::Step;
pub(crate) use vacuum::{DryRun, Vacuum};
pub(crate) use write::WriteTarget;
