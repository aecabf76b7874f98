//! Searching boundaries for a column of integers, dates or times, without encoding its values.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::DataType;

use super::word_search::WordSearch;

#[derive(Debug)]
pub(super) struct IntegerSearch {
    /// 1 if the first boundary is NULL.
    nulls_before: usize,
    /// The other boundaries, with their sign bits flipped as in the row format.
    values: WordSearch,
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
        let values = keys.iter().filter(|key| key[0] == IS_VALID).map(|key| word(&key[1..])).collect();
        Self { nulls_before: keys.iter().take_while(|key| key[0] < IS_VALID).count(), values: WordSearch::new(values) }
    }

    /// A NULL gets the slot of whatever value lies under it.
    pub(super) fn slots(&self, column: &ArrayRef) -> Vec<u32> {
        let data = column.to_data();
        let (buffer, offset) = (data.buffers()[0].clone(), data.offset());
        let slot = |value, below| {
            (2 * (self.nulls_before + below) + usize::from(self.values.words.get(below) == Some(&value))) as u32
        };
        if column.data_type().primitive_width() == Some(4) {
            let values = ScalarBuffer::<u32>::new(buffer, offset, data.len());
            self.values.search(&values, |value| (value ^ 1 << 31).into(), slot)
        } else {
            self.values.search(&ScalarBuffer::<u64>::new(buffer, offset, data.len()), |value| value ^ 1 << 63, slot)
        }
    }
}
