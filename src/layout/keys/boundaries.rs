//! Searching a sorted list of keys.

use std::sync::OnceLock;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::encoder::KeyEncoder;
use super::integer_search::IntegerSearch;
use super::order::word_at;
use super::word_search::WordSearch;

/// Among fewer boundaries, searching for one key at a time is as quick.
const LEAST_FOR_BATCHES: usize = 64;

/// Distinct keys in order. A search compares machine words, and whole keys only where those tie.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Boundaries {
    keys: Vec<Box<[u8]>>,
    /// Shared by every key but the first, which is often NULL.
    prefix: Box<[u8]>,
    /// What follows the prefix in those keys.
    words: Vec<u64>,
    #[serde(skip)]
    word_search: OnceLock<WordSearch>,
    #[serde(skip)]
    integers: OnceLock<IntegerSearch>,
    /// 1 if the first boundary is NULL, and the others as plain text.
    #[serde(skip)]
    text: OnceLock<(usize, Box<Self>)>,
}

impl Boundaries {
    pub(crate) fn new<K: Into<Box<[u8]>>>(keys: impl IntoIterator<Item = K>) -> Self {
        let keys: Vec<Box<[u8]>> = keys.into_iter().map(Into::into).collect();
        let prefix: Box<[u8]> = match keys.as_slice() {
            [_, second, .., last] => {
                second.iter().zip(last).take_while(|(a, b)| a == b).map(|(byte, _)| *byte).collect()
            }
            _ => Box::default(),
        };
        let words = keys.iter().skip(1).map(|key| word_at(key, prefix.len())).collect();
        Self { keys, prefix, words, word_search: OnceLock::new(), integers: OnceLock::new(), text: OnceLock::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn key(&self, index: usize) -> &[u8] {
        &self.keys[index]
    }

    /// The [slot](Self::slot) of each row. The boundaries must have come from `encoder`.
    pub(crate) fn slots(&self, encoder: &KeyEncoder, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        let encoded_slots = |columns: &[ArrayRef]| -> Result<Vec<u32>> {
            let keys = encoder.encode(columns)?;
            Ok(self.slots_of(|| keys.iter().map(|key| key.data()), 0))
        };
        let ([column], false) = (columns, encoder.0.options[0].descending) else { return encoded_slots(columns) };
        let mut slots = match column.as_string_view_opt() {
            Some(text) if self.len() > 0 => self.text_slots(encoder, text)?,
            _ if IntegerSearch::supports(column.data_type()) => {
                self.integers.get_or_init(|| IntegerSearch::new(&self.keys)).slots(column)
            }
            _ => return encoded_slots(columns),
        };
        if let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) {
            let null_slot = encoded_slots(&[new_null_array(column.data_type(), 1)])?[0];
            (!nulls.inner()).set_indices().for_each(|row| slots[row] = null_slot);
        }
        Ok(slots)
    }

    /// Text compares as its own bytes, so it need not be encoded. A NULL gets any slot.
    fn text_slots(&self, encoder: &KeyEncoder, column: &StringViewArray) -> Result<Vec<u32>> {
        let (nulls_before, plain) = match self.text.get() {
            Some(text) => text,
            None => {
                let keys = cast(&encoder.decode(self.keys.iter().map(AsRef::as_ref))?[0], &DataType::Utf8View)?;
                let plain = Self::new(keys.as_string_view().iter().flatten().map(str::as_bytes));
                let nulls_before = keys.as_string_view().iter().take_while(Option::is_none).count();
                self.text.get_or_init(|| (nulls_before, Box::new(plain)))
            }
        };
        Ok(plain.slots_of(|| column.bytes_iter(), 2 * nulls_before))
    }

    /// Slots are numbered from `first`.
    fn slots_of<'a, I: Iterator<Item = &'a [u8]>>(&self, keys: impl Fn() -> I, first: usize) -> Vec<u32> {
        if self.len() < LEAST_FOR_BATCHES {
            return keys().map(|key| (first + self.slot(key)) as u32).collect();
        }
        let words: Vec<_> = keys().map(|key| word_at(key, self.prefix.len())).collect();
        let search = self.word_search.get_or_init(|| WordSearch::new(self.words.clone()));
        let below = search.search(&words, |word| word, |_, below| below as u32);
        keys().zip(below).map(|(key, below)| (first + self.slot_by(key, |_| below as usize)) as u32).collect()
    }

    /// How many boundaries are less than or equal to `key`.
    pub(crate) fn count_up_to(&self, key: &[u8]) -> usize {
        self.slot(key).div_ceil(2)
    }

    /// `2 × i + 1` for boundary `i` itself, and `2 × i` for the keys just below it.
    #[inline]
    fn slot(&self, key: &[u8]) -> usize {
        self.slot_by(key, |word| self.words.partition_point(|other| *other < word))
    }

    #[inline]
    fn slot_by(&self, key: &[u8], words_below: impl FnOnce(u64) -> usize) -> usize {
        let candidates = match key.iter().zip(&self.prefix).find(|(a, b)| a != b) {
            Some((byte, shared)) if byte > shared => return 2 * self.len(),
            None if key.len() >= self.prefix.len() => {
                let word = word_at(key, self.prefix.len());
                let below = words_below(word);
                let tied = match self.words.get(below) == Some(&word) {
                    true if self.words.get(below + 1) != Some(&word) => 1,
                    true => self.words[below..].partition_point(|other| *other == word),
                    false if below > 0 => return 2 * (below + 1),
                    false => 0,
                };
                below + usize::from(below > 0)..(below + 1 + tied).min(self.len())
            }
            _ => 0..self.len().min(1),
        };
        match self.keys[candidates.clone()].binary_search_by(|other| other.as_ref().cmp(key)) {
            Ok(index) => 2 * (candidates.start + index) + 1,
            Err(index) => 2 * (candidates.start + index),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::{Int32Array, Int64Array};
    use datafusion::arrow::compute::SortOptions;
    use itertools::Itertools;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn integers_and_text_get_the_slots_of_their_encoded_keys() -> Result<()> {
        let mut rng = StdRng::seed_from_u64(2);
        let text = |value: i64| format!("{value:b}").replace('0', "\0").chars().skip(1).collect::<String>();
        for round in 0..400 {
            let mut value = |_| match rng.random_range(0..20) {
                0 => None,
                1 if round % 3 == 0 => Some(if rng.random() { i64::MIN } else { i64::MAX }),
                _ => Some(rng.random::<i64>() >> (round % 64)),
            };
            let values = (0..100).map(&mut value).collect_vec();
            let column: ArrayRef = match round % 5 {
                0 | 1 => Arc::new(Int64Array::from(values)),
                2 => Arc::new(StringViewArray::from_iter(values.iter().map(|value| value.map(text)))),
                _ => Arc::new(values.iter().map(|value| value.map(|value| value as i32)).collect::<Int32Array>()),
            };
            let encoder = KeyEncoder::new([(column.data_type(), SortOptions::new(round % 7 == 0, round % 11 < 6))])?;
            let columns = [column.slice(3, 97)];
            let keys = encoder.encode(&columns)?;
            let boundaries = Boundaries::new(keys.iter().take(round % 97).map(|key| key.data()).sorted().dedup());
            let expected = keys.iter().map(|key| boundaries.slot(key.data()) as u32).collect_vec();
            assert_eq!(boundaries.slots(&encoder, &columns)?, expected, "round {round}");
        }
        Ok(())
    }

    #[test]
    fn a_search_agrees_with_comparing_whole_keys() {
        let mut rng = StdRng::seed_from_u64(1);
        for round in 0..500 {
            let mut random_key = || {
                let shared = if rng.random_bool(0.9) { round % 13 } else { 0 };
                let tail = (0..rng.random_range(0..12)).map(|_| u8::from(rng.random_bool(0.2)) * 2).collect_vec();
                [vec![1; shared], tail].concat()
            };
            let keys = (0..round % 20).map(|_| random_key()).sorted().dedup().collect_vec();
            let boundaries = Boundaries::new(keys.clone());
            for key in (0..50).map(|_| random_key()).chain(keys.clone()) {
                let expected = keys.binary_search(&key).map_or_else(|gap| 2 * gap, |index| 2 * index + 1);
                assert_eq!(boundaries.slot(&key), expected, "{key:?} in {keys:?}");
            }
        }
    }
}
