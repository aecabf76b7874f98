//! What every layer needs while a statement runs: errors, settings, memory, spilling, tasks and progress.

mod batches;
mod boxed;
pub(crate) mod buckets;
mod conflict;
mod context;
mod error;
mod memory;
mod modes;
mod progress;
mod replay;
mod settings;
mod shared_execution;
mod spill;
mod tasks;
mod temporary;
mod window;

pub(crate) use self::batches::{compact, data_size, usual_row_size};
pub(crate) use self::boxed::{PlanFuture, scan_by_plan_scan};
pub(crate) use self::buckets::{BucketWriter, Buckets};
pub use self::conflict::CommitConflict;
pub(crate) use self::context::{fitted_to, most_batch_bytes, reconfigured};
pub use self::error::ErrorKind;
pub(crate) use self::error::{after, message_of, outcome_unknown, unreadable};
pub(crate) use self::memory::{Share, WritersAreRemote, limit, require, reserve, writer_count};
pub(crate) use self::modes::{ModeChoice, choose};
pub use self::modes::{RowLevelOperationMode, StatisticsType};
pub(crate) use self::progress::report_metric;
pub use self::progress::{Progress, ProgressReport};
pub(crate) use self::replay::{Batches, plan_of};
pub(crate) use self::settings::{SeracOptions, USUAL_SKETCH_SIZE, UsedVersions};
pub(crate) use self::shared_execution::SharedExecution;
pub(crate) use self::spill::{Parked, Parking};
#[cfg(feature = "cloud")]
pub(crate) use self::tasks::on_network;
pub(crate) use self::tasks::{
    block_on, clean_up, in_parallel, in_turns, joined, network_runtime, on_own_thread, pause,
};
pub(crate) use self::temporary::{TEMPORARY_CATALOG, TemporaryNames, or_temporary, temporary_name};
pub(crate) use self::window::{Window, small_files_at_once};
