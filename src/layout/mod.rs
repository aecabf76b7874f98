//! How keys are distributed, where to cut them, and the operators that do so. Nothing here knows Iceberg.

mod cells;
pub mod curve;
mod files;
mod keys;
mod operators;
mod queries;
mod ranges;
mod statistics;

pub(crate) use self::cells::spread;
pub(crate) use self::curve::{Curve, Hilbert, MAX_DIMENSIONS, interleave_bits};
pub(crate) use self::files::{
    FileCount, Key, Layout, LayoutSpec, Order, Ordinals, RowSample, Samples, key_schema, planned_files, range_bytes,
};
pub(crate) use self::keys::{KeyEncoder, canonical_floats, check_orderable, plain_type};
pub use self::operators::RangeRepartitionExec;
pub(crate) use self::operators::{RangeIdCall, RangeIdsExec, Replayable, sorted_batches};
pub(crate) use self::queries::{Cut, Edge, Filter, Query, Scorer, Space, ValueSet, Workload, fit};
pub(crate) use self::ranges::{MAX_RANGES, RangeIds, bounds_among};
pub(crate) use self::statistics::{
    Entries, KeyStatistics, Sampler, StoredStatistics, StoredValue, Summary, entries_of, pack, unpack,
};
