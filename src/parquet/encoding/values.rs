//! What the encoders of numbers and of text have in common.

use std::cmp::Ordering;

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::file::statistics::Statistics;

/// The least and the greatest value, as Parquet stores a bound.
pub(super) type Bounds = [Vec<u8>; 2];

/// The values of the open page, in one of two forms, and the chunk's dictionary.
#[derive(Default)]
pub(super) struct Buffers {
    pub(super) plain: Vec<u8>,
    pub(super) indexes: Vec<u32>,
    pub(super) dictionary: Vec<u8>,
    pub(super) entries: u32,
}

/// The arrays have no NULL.
pub(super) trait Values: Send {
    fn push_plain(&mut self, array: &dyn Array, buffers: &mut Buffers);

    fn push_indexes(&mut self, array: &dyn Array, buffers: &mut Buffers);

    /// The bounds of the values since the last call. `None` if there was none but NaN.
    fn take_bounds(&mut self) -> Option<Bounds>;

    fn compare(&self, a: &[u8], b: &[u8]) -> Ordering;

    /// Wider bounds of about `most_bytes`, where the type allows it.
    fn shorten(&self, bounds: &Bounds, _most_bytes: Option<usize>) -> Bounds {
        bounds.clone()
    }

    fn statistics(&self, bounds: Option<Bounds>, nulls: u64, most_bytes: Option<usize>) -> Statistics;

    fn forget_dictionary(&mut self);

    fn memory_size(&self) -> usize;
}

/// Whether the values of an Arrow type are stored as they are, or for a decimal with fewer bytes.
pub(super) fn is_stored_as(of: &DataType, physical: Physical) -> bool {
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
