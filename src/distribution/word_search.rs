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
    least: u64,
    shift: u32,
    /// The number of words below each bucket, then that of all. It is empty where the words crowd into few buckets.
    starts: Vec<u32>,
}

impl WordSearch {
    pub(super) fn new(words: Vec<u64>) -> Self {
        let (least, greatest) = (words.first().copied().unwrap_or(0), words.last().copied().unwrap_or(0));
        let bucket_bits = (words.len() * BUCKETS_PER_WORD).max(2).ilog2();
        let shift = (u64::BITS - (greatest - least).leading_zeros()).saturating_sub(bucket_bits);
        let bucket = |word: &u64| (word - least) >> shift;
        let sharing: usize = words.chunk_by(|a, b| bucket(a) == bucket(b)).map(|own| own.len().pow(2)).sum();
        let below = |own| words.partition_point(|word| bucket(word) < own) as u32;
        let starts =
            if sharing > MOST_SHARING * words.len() { vec![] } else { (0..=1 << bucket_bits).map(below).collect() };
        Self { words, least, shift, starts }
    }

    /// What `answer` makes of each value and the number of words below it.
    #[inline(always)]
    pub(super) fn search<T: Copy>(
        &self,
        values: &[T],
        word: impl Fn(T) -> u64,
        mut answer: impl FnMut(u64, usize) -> u32,
    ) -> Vec<u32> {
        if !self.starts.is_empty() {
            return values.iter().map(|value| word(*value)).map(|value| answer(value, self.by_table(value))).collect();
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
    fn by_table(&self, value: u64) -> usize {
        let bucket = (value.saturating_sub(self.least) >> self.shift).min(self.starts.len() as u64 - 2) as usize;
        let (start, end) = (self.starts[bucket] as usize, self.starts[bucket + 1] as usize);
        match end - start {
            // Without a branch on whether the bucket is empty, which the processor could not foresee.
            0 | 1 => start + usize::from(self.words.get(start).is_some_and(|own| *own < value)),
            _ => start + self.words[start..end].partition_point(|own| *own < value),
        }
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
    fn both_ways_count_the_words_below() {
        let (mut rng, mut without_table) = (StdRng::seed_from_u64(4), 0);
        for round in 0..400 {
            let mut word = |_| rng.random::<u64>() >> rng.random_range(0..=round % 64);
            let words = (0..round % 101).map(&mut word).sorted().collect_vec();
            let values = (0..round % 37).map(&mut word).chain(words.clone()).chain([0, u64::MAX]).collect_vec();
            let expected =
                values.iter().map(|value| words.iter().filter(|own| *own < value).count() as u32).collect_vec();
            let search = WordSearch::new(words);
            without_table += usize::from(search.starts.is_empty());
            assert_eq!(search.search(&values, |value| value, |_, below| below as u32), expected, "round {round}");
        }
        assert!((100..350).contains(&without_table), "{without_table}");
    }
}
