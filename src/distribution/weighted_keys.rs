//! A set of encoded keys with weights, which is small when it has few.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::key_order;

/// Up to this many keys are searched one by one.
const MOST_UNINDEXED: usize = 8;

static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

#[derive(Default)]
pub(super) struct WeightedKeys {
    bytes: Vec<u8>,
    /// Where each key ends in `bytes`, and its weight.
    entries: Vec<(usize, u64)>,
    index: HashTable<u32>,
}

impl WeightedKeys {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn memory_size(&self) -> usize {
        // A bucket has a control byte, and one in eight stays empty.
        self.bytes.capacity() + self.entries.capacity() * size_of::<(usize, u64)>() + self.index.capacity() * 6
    }

    /// The key's place, where it is put with no weight if it is new.
    pub(super) fn place_of(&mut self, key: &[u8]) -> usize {
        let Self { bytes, entries, index } = self;
        let found = match index.is_empty() {
            true => (0..entries.len()).find(|at| key_at(bytes, entries, *at) == key),
            false => index
                .find(HASHER.hash_one(key), |at| key_at(bytes, entries, *at as usize) == key)
                .map(|at| *at as usize),
        };
        found.unwrap_or_else(|| {
            bytes.extend_from_slice(key);
            entries.push((bytes.len(), 0));
            if entries.len() > MOST_UNINDEXED {
                let hash = |at: &u32| HASHER.hash_one(key_at(bytes, entries, *at as usize));
                for at in index.len() as u32..entries.len() as u32 {
                    index.insert_unique(hash(&at), at, hash);
                }
            }
            entries.len() - 1
        })
    }

    pub(super) fn add_at(&mut self, place: usize, weight: u64) {
        self.entries[place].1 = self.entries[place].1.saturating_add(weight);
    }

    pub(super) fn sorted(&self) -> Vec<(&[u8], u64)> {
        let key = |at| key_at(&self.bytes, &self.entries, at);
        key_order(self.len(), key).into_iter().map(|at| (key(at as usize), self.entries[at as usize].1)).collect()
    }
}

fn key_at<'a>(bytes: &'a [u8], entries: &[(usize, u64)], at: usize) -> &'a [u8] {
    &bytes[at.checked_sub(1).map_or(0, |before| entries[before].0)..entries[at].0]
}
