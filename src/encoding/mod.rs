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

use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::basic::Type as Physical;

pub(crate) use chunk::ChunkEncoder;
pub(crate) use pick::{can_pick, pick};

/// Whether the values of an Arrow type are stored as they are, or for a decimal with fewer bytes.
fn is_stored_as(of: &DataType, physical: Physical) -> bool {
    use DataType::*;
    matches!(
        (of, physical),
        (Int32 | Date32 | Decimal128(..), Physical::INT32)
            | (Int64 | Time64(_) | Timestamp(..) | Decimal128(..), Physical::INT64)
            | (Float32, Physical::FLOAT)
            | (Float64, Physical::DOUBLE)
            | (Utf8View, Physical::BYTE_ARRAY)
    )
}
