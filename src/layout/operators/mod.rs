//! The operators that give rows their ranges.

mod buffer;
mod range_execution;
mod range_ids;
mod range_repartition;
mod range_stream;

pub(crate) use self::buffer::Replayable;
pub(crate) use self::range_execution::sorted_batches;
pub(crate) use self::range_ids::{RangeIdCall, RangeIdsExec};
pub use self::range_repartition::RangeRepartitionExec;
