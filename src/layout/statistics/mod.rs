//! The distribution of a key: exact counts, or a weighted sample.

mod entries;
mod key_statistics;
mod packed;
mod stored;
mod summary;
mod tally;
mod weighted_keys;

pub(crate) use self::entries::Entries;
pub(crate) use self::key_statistics::KeyStatistics;
pub(crate) use self::packed::{pack, unpack};
pub(crate) use self::stored::{StoredStatistics, StoredValue};
pub(crate) use self::summary::{Sampler, Summary, entries_of};
