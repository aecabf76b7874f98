//! How keys are distributed, and where to cut them. Nothing here knows a plan or a catalog.
//!
//! Keys are compared as bytes in Arrow's row format, so one code path serves every type.

mod boundaries;
mod cells;
mod integer_search;
mod key_order;
mod keys;
mod packed;
mod range_cuts;
mod range_ids;
mod ranks;
mod row_format;
mod sample;
mod statistics;
mod stored;
mod summary;
mod tally;
mod weighted_keys;
mod word_search;

pub(crate) use boundaries::Boundaries;
pub(crate) use cells::Cells;
pub(crate) use key_order::{key_order, row_order, sorted_keys};
pub(crate) use keys::{KeyEncoder, canonical_floats, check_orderable, compact, data_size, plain_type};
pub(crate) use packed::{pack, unpack};
pub(crate) use range_cuts::RangeCuts;
pub(crate) use range_ids::{KeyRun, RangeIds, cut_places, range_bounds};
pub(crate) use ranks::Ranks;
pub(crate) use row_format::RowFormat;
pub(crate) use sample::RowSample;
pub(crate) use statistics::{Entries, KeyStatistics};
pub(crate) use stored::{StoredStatistics, StoredValue};
pub(crate) use summary::{Sampler, Summary, entries_of};

/// The most ranges that rows can be divided into.
pub(crate) const MAX_RANGES: usize = 1 << 20;
