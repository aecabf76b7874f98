//! Searching sorted machine words for many values at once.

use std::hint::select_unpredictable;

/// Each word gets about this many buckets, so that most buckets hold none.
const BUCKETS_PER_WORD: usize = 8;
/// Where a word shares its bucket with more than this many on average, the table saves too little.
const MOST_SHARING: usize = 4;
/// The searches that advance together, so that each one's wait for memory hides the others'.
const LANES: usize = 8;

/// A table on a value's high bits, which leaves few words to compare it with.
#[derive(Debug)]
pub(super) struct WordSearch {
    pub(super) words: Vec<u64>,
    /// `None` where the words crowd into few buckets on every scale.
    table: Option<Table>,
}

#[derive(Debug)]
struct Table {
    least: u64,
    /// Amounts and counts spread evenly only on such a scale.
    is_logarithmic: bool,
    shift: u32,
    /// The number of words below each bucket, then that of all.
    starts: Vec<u32>,
}

/// How far `value` is above `least`. It never falls as `value` grows.
#[inline(always)]
fn distance(value: u64, least: u64, is_logarithmic: bool) -> u64 {
    let distance = value.saturating_sub(least);
    // The bits of a float are its exponent and then its leading digits.
    if is_logarithmic {
        (distance.clamp(1, i64::MAX as u64) as i64 as f64).to_bits() - 1f64.to_bits()
    } else {
        distance
    }
}

impl Table {
    fn new(words: &[u64], is_logarithmic: bool) -> Option<Self> {
        let (least, bucket_bits) = (*words.first()?, (words.len() * BUCKETS_PER_WORD).ilog2());
        let span = distance(*words.last()?, least, is_logarithmic);
        let shift = (u64::BITS - span.leading_zeros()).saturating_sub(bucket_bits);
        let bucket = |word: &u64| distance(*word, least, is_logarithmic) >> shift;
        let sharing: usize = words.chunk_by(|a, b| bucket(a) == bucket(b)).map(|own| own.len().pow(2)).sum();
        let below = |own| words.partition_point(|word| bucket(word) < own) as u32;
        (sharing <= MOST_SHARING * words.len()).then(|| Self {
            least,
            is_logarithmic,
            shift,
            starts: (0..=1 << bucket_bits).map(below).collect(),
        })
    }

    #[inline(always)]
    fn words_below(&self, words: &[u64], value: u64) -> usize {
        let bucket = distance(value, self.least, self.is_logarithmic) >> self.shift;
        let bucket = bucket.min(self.starts.len() as u64 - 2) as usize;
        let (start, end) = (self.starts[bucket] as usize, self.starts[bucket + 1] as usize);
        match end - start {
            // Without a branch on how many words the bucket has, which the processor could not foresee.
            0..=2 if let Some([first, second]) = words[start..].first_chunk() => {
                start + usize::from(*first < value) + usize::from(*second < value)
            }
            _ => start + words[start..end].partition_point(|own| *own < value),
        }
    }
}

impl WordSearch {
    pub(super) fn new(words: Vec<u64>) -> Self {
        Self { table: Table::new(&words, false).or_else(|| Table::new(&words, true)), words }
    }

    /// What `answer` makes of each value and the number of words below it.
    #[inline(always)]
    pub(super) fn search<T: Copy>(
        &self,
        values: &[T],
        word: impl Fn(T) -> u64,
        mut answer: impl FnMut(u64, usize) -> u32,
    ) -> Vec<u32> {
        if let Some(table) = &self.table {
            let words = values.iter().map(|value| word(*value));
            return words.map(|value| answer(value, table.words_below(&self.words, value))).collect();
        }
        let mut answers = Vec::with_capacity(values.len());
        for chunk in values.chunks(LANES) {
            let lanes = std::array::from_fn(|lane| chunk.get(lane).map_or(0, |value| word(*value)));
            let found = lanes.into_iter().zip(self.by_halving(lanes)).take(chunk.len());
            answers.extend(found.map(|(value, below)| answer(value, below)));
        }
        answers
    }

    #[inline(always)]
    fn by_halving(&self, values: [u64; LANES]) -> [usize; LANES] {
        // Each answer lies from its start to `open` places after it.
        let (mut starts, mut open) = ([0; LANES], self.words.len());
        while open > 0 {
            let half = open.div_ceil(2);
            for (start, value) in starts.iter_mut().zip(values) {
                *start = select_unpredictable(self.words[*start + half - 1] < value, *start + half, *start);
            }
            open -= half;
        }
        starts
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn every_way_counts_the_words_below() {
        let (mut rng, mut ways) = (StdRng::seed_from_u64(4), vec![]);
        for round in 0..400 {
            let crowd = |word: u64| if round % 3 == 0 { word & 0x8100_0000_0000_00ff } else { word };
            let mut word = |_| crowd(rng.random::<u64>() >> rng.random_range(0..=round % 64));
            let words = (0..round % 101).map(&mut word).sorted().collect_vec();
            let values = (0..round % 37).map(&mut word).chain(words.clone()).chain([0, u64::MAX]).collect_vec();
            let expected =
                values.iter().map(|value| words.iter().filter(|own| *own < value).count() as u32).collect_vec();
            let search = WordSearch::new(words);
            ways.push(search.table.as_ref().map(|table| table.is_logarithmic));
            assert_eq!(search.search(&values, |value| value, |_, below| below as u32), expected, "round {round}");
        }
        assert_eq!(ways.into_iter().counts().into_values().filter(|rounds| *rounds >= 20).count(), 3);
    }
}
