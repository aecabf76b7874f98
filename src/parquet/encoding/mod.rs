//! Parquet column chunks of numbers and text, where the `parquet` crate is too slow: writing them,
//! and reading scattered rows.
//!
//! The writer covers the default settings: top-level columns in v1 pages with zstd, a page index
//! and no bloom filter. The crate does everything else, and all page headers and footers.

mod chunk;
mod hybrid;
mod numbers;
mod page_index;
mod pick;
#[cfg(test)]
mod tests;
mod text;
mod values;

pub(crate) use self::chunk::ChunkEncoder;
pub(crate) use self::pick::{can_pick, pick};
