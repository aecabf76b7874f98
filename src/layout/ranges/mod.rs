//! Cutting keys into ranges.

mod cuts;
mod ids;
mod key_search;

pub(crate) use self::cuts::RangeCuts;
pub(crate) use self::ids::{MAX_RANGES, RangeIds, bounds_among, cut_places};
pub(crate) use self::key_search::{KeySearch, KeyWriter, Keys};
