//! Sorting encoded keys by machine words.

use datafusion::arrow::row::Rows;
use itertools::Itertools;

/// The indexes of `count` keys, in key order. Equal keys come in any order.
///
/// It sorts by the 16 bytes after those that all keys share, and by whole keys only where those tie.
pub(crate) fn key_order<'a>(count: usize, key: impl Fn(usize) -> &'a [u8]) -> Vec<u32> {
    let Some(first) = (count > 0).then(|| key(0)) else { return vec![] };
    let (mut shared, mut longest) = (first.len(), 0);
    for key in (0..count).map(&key) {
        shared = key.iter().zip(&first[..shared]).take_while(|(a, b)| a == b).count();
        longest = longest.max(key.len());
    }
    let words = |key| (word_at(key, shared), word_at(key, shared + 8));
    let mut order = (0..count).map(&key).map(words).zip(0u32..).collect_vec();
    order.sort_unstable_by_key(|((high, low), _)| u128::from(*high) << 64 | u128::from(*low));
    for tied in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
        match longest > shared + 16 {
            true => tied.sort_unstable_by_key(|(_, row)| key(*row as usize)),
            false => tied.sort_unstable_by_key(|(_, row)| key(*row as usize).len()),
        }
    }
    order.into_iter().map(|(_, row)| row).collect()
}

pub(crate) fn row_order(rows: &Rows) -> Vec<u32> {
    key_order(rows.num_rows(), |row| rows.row(row).data())
}

pub(crate) fn sorted_keys<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Vec<&'a [u8]> {
    let keys = keys.into_iter().collect_vec();
    key_order(keys.len(), |at| keys[at]).into_iter().map(|at| keys[at as usize]).collect()
}

/// The eight bytes of a key from `start`, padded with zeros.
#[inline]
pub(crate) fn word_at(key: &[u8], start: usize) -> u64 {
    let rest = key.get(start..).unwrap_or_default();
    match (rest.first_chunk(), key.last_chunk()) {
        (Some(word), _) => u64::from_be_bytes(*word),
        (None, Some(end)) => u64::from_be_bytes(*end).unbounded_shl(8 * (8 - rest.len() as u32)),
        (None, None) => rest.iter().zip((0..8).rev()).fold(0, |word, (byte, at)| word | u64::from(*byte) << (8 * at)),
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_order_is_that_of_whole_keys() {
        let mut rng = StdRng::seed_from_u64(3);
        for round in 0..500 {
            let mut key = |_| {
                let tail = (0..rng.random_range(0..=round % 23)).map(|_| u8::from(rng.random_bool(0.1)));
                [vec![7; round % 11], tail.collect()].concat()
            };
            let keys = (0..round % 60).map(&mut key).collect_vec();
            assert_eq!(
                sorted_keys(keys.iter().map(Vec::as_slice)),
                keys.iter().sorted().collect_vec(),
                "round {round}"
            );
        }
    }
}
