//! Searching boundaries for a column of integers, dates or times, without encoding its values.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::DataType;

/// Each boundary gets about this many buckets, so that most buckets hold none.
const BUCKETS_PER_BOUNDARY: usize = 8;

/// A table on a value's high bits, which leaves few boundaries to compare it with.
#[derive(Debug)]
pub(super) struct IntegerSearch {
    /// 1 if the first boundary is NULL.
    nulls_before: usize,
    /// The other boundaries, with their sign bits flipped as in the row format.
    values: Vec<u64>,
    least: u64,
    shift: u32,
    /// The number of values below each bucket, then that of all.
    starts: Vec<u32>,
}

impl IntegerSearch {
    pub(super) fn supports(of: &DataType) -> bool {
        use DataType::*;
        matches!(of, Int32 | Int64 | Date32 | Time64(_) | Timestamp(..))
    }

    /// `keys` are of one such column, ascending.
    pub(super) fn new(keys: &[Box<[u8]>]) -> Self {
        const IS_VALID: u8 = 1;
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
        let values: Vec<_> = keys.iter().filter(|key| key[0] == IS_VALID).map(|key| word(&key[1..])).collect();
        let (least, greatest) = (values.first().copied().unwrap_or(0), values.last().copied().unwrap_or(0));
        let bucket_bits = (values.len() * BUCKETS_PER_BOUNDARY).max(2).ilog2();
        let shift = (u64::BITS - (greatest - least).leading_zeros()).saturating_sub(bucket_bits);
        let below = |bucket| values.partition_point(|value| (value - least) >> shift < bucket) as u32;
        Self {
            nulls_before: keys.iter().take_while(|key| key[0] < IS_VALID).count(),
            starts: (0..=1 << bucket_bits).map(below).collect(),
            values,
            least,
            shift,
        }
    }

    /// A NULL gets the slot of whatever value lies under it.
    pub(super) fn slots(&self, column: &ArrayRef) -> Vec<u32> {
        let data = column.to_data();
        let (buffer, offset) = (data.buffers()[0].clone(), data.offset());
        if column.data_type().primitive_width() == Some(4) {
            let values = ScalarBuffer::<u32>::new(buffer, offset, data.len());
            values.iter().map(|value| self.slot((value ^ 1 << 31).into())).collect()
        } else {
            let values = ScalarBuffer::<u64>::new(buffer, offset, data.len());
            values.iter().map(|value| self.slot(value ^ 1 << 63)).collect()
        }
    }

    #[inline(always)]
    fn slot(&self, value: u64) -> u32 {
        let bucket = (value.saturating_sub(self.least) >> self.shift).min(self.starts.len() as u64 - 2) as usize;
        let (start, end) = (self.starts[bucket] as usize, self.starts[bucket + 1] as usize);
        let below = match end - start {
            // Without a branch on whether the bucket is empty, which the processor could not foresee.
            0 | 1 => start + usize::from(self.values.get(start).is_some_and(|own| *own < value)),
            _ => start + self.values[start..end].partition_point(|own| *own < value),
        };
        (2 * (self.nulls_before + below) + usize::from(self.values.get(below) == Some(&value))) as u32
    }
}
