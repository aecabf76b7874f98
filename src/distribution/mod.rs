//! How keys are distributed, and where to cut them. Nothing here knows a plan or a catalog.
//!
//! Keys are compared as bytes in Arrow's row format, so one code path serves every type.

mod boundaries;
mod cells;
mod integer_search;
mod key_order;
mod keys;
mod range_cuts;
mod ranks;
mod row_format;
mod sample;
mod sketch;
mod statistics;
mod tally;

pub(crate) use boundaries::Boundaries;
pub(crate) use cells::Cells;
pub(crate) use key_order::{key_order, row_order, sorted_keys};
pub(crate) use keys::{KeyEncoder, check_orderable, compact, data_size, plain_type};
pub(crate) use range_cuts::{RangeCuts, range_bounds};
pub(crate) use ranks::{RangeIds, Ranks};
pub(crate) use row_format::RowFormat;
pub(crate) use sample::RowSample;
pub(crate) use statistics::{Entries, KeyStatistics};

/// The most ranges that rows can be divided into.
pub(crate) const MAX_RANGES: usize = 1 << 20;
