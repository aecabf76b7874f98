//! Searching a sorted list of keys.

/// Distinct keys in order. A search compares machine words, and whole keys only where those tie.
#[derive(Debug, Default)]
pub(crate) struct Boundaries {
    keys: Vec<Box<[u8]>>,
    /// Shared by every key but the first, which is often NULL.
    prefix: Box<[u8]>,
    /// What follows the prefix in those keys.
    words: Vec<u64>,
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
        let words = keys.iter().skip(1).map(|key| u64::from_be_bytes(prefix_word(&key[prefix.len()..]))).collect();
        Self { keys, prefix, words }
    }

    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn key(&self, index: usize) -> &[u8] {
        &self.keys[index]
    }

    /// How many boundaries are less than `key`.
    pub(crate) fn count_below(&self, key: &[u8]) -> usize {
        self.slot(key) / 2
    }

    /// How many boundaries are less than or equal to `key`.
    pub(crate) fn count_up_to(&self, key: &[u8]) -> usize {
        self.slot(key).div_ceil(2)
    }

    /// `2 × i + 1` for boundary `i` itself, and `2 × i` for the keys just below it.
    #[inline]
    pub(crate) fn slot(&self, key: &[u8]) -> usize {
        let candidates = match key.iter().zip(&self.prefix).find(|(a, b)| a != b) {
            Some((byte, shared)) if byte > shared => return 2 * self.len(),
            None if key.len() >= self.prefix.len() => {
                let word = u64::from_be_bytes(prefix_word(&key[self.prefix.len()..]));
                let below = self.words.partition_point(|other| *other < word);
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

/// The first bytes of a key, padded with zeros.
#[inline]
pub(crate) fn prefix_word<const N: usize>(key: &[u8]) -> [u8; N] {
    key.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| key.get(at).copied().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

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
