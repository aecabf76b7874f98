//! A set of encoded keys with weights, which is small when it has few.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::layout::keys::{key_order, word_at};

/// Up to this many keys are searched one by one.
const MOST_UNINDEXED: usize = 12;
/// A key of up to this many bytes lies in its entry, which ends with its length.
const MOST_INLINE: usize = 15;
/// In the place of that length, for a longer key.
const IS_LONG: u8 = u8::MAX;

static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

#[derive(Default)]
pub(super) struct WeightedKeys {
    entries: Vec<Entry>,
    long_keys: Vec<u8>,
    index: HashTable<u32>,
}

struct Entry {
    /// A short key, or else a long one's start and length in `long_keys`.
    head: [u8; 16],
    weight: u64,
}

/// A head as a number, which is compared and hashed in registers.
fn head(first: u64, rest: u64, last_byte: u8) -> u128 {
    u128::from_ne_bytes((u128::from(first) << 64 | u128::from(rest) | u128::from(last_byte)).to_be_bytes())
}

impl Entry {
    fn key<'a>(&'a self, long_keys: &'a [u8]) -> &'a [u8] {
        match self.head[MOST_INLINE] {
            IS_LONG => &long_keys[word_at(&self.head, 0) as usize..][..(word_at(&self.head, 8) >> 8) as usize],
            length => &self.head[..length.into()],
        }
    }

    fn hash(&self, long_keys: &[u8]) -> u64 {
        match self.head[MOST_INLINE] {
            IS_LONG => HASHER.hash_one(self.key(long_keys)),
            _ => HASHER.hash_one(u128::from_ne_bytes(self.head)),
        }
    }
}

impl WeightedKeys {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub(super) fn memory_size(&self) -> usize {
        // A bucket has a control byte, and one in eight stays empty.
        self.entries.capacity() * size_of::<Entry>() + self.long_keys.capacity() + self.index.capacity() * 6
    }

    /// The key's place, where it is put with no weight if it is new.
    #[inline(always)]
    pub(super) fn place_of(&mut self, key: &[u8]) -> usize {
        if key.len() > MOST_INLINE {
            return self.place_of_long(key);
        }
        let head = head(word_at(key, 0), word_at(key, 8), key.len() as u8);
        let found = self.find(|| HASHER.hash_one(head), |entry| u128::from_ne_bytes(entry.head) == head);
        found.unwrap_or_else(|| self.insert(head))
    }

    fn place_of_long(&mut self, key: &[u8]) -> usize {
        self.find(|| HASHER.hash_one(key), |entry| entry.key(&self.long_keys) == key).unwrap_or_else(|| {
            let start = self.long_keys.len();
            self.long_keys.extend_from_slice(key);
            self.insert(head(start as u64, (key.len() as u64) << 8, IS_LONG))
        })
    }

    #[inline(always)]
    fn find(&self, hash: impl FnOnce() -> u64, is_it: impl Fn(&Entry) -> bool) -> Option<usize> {
        match self.index.is_empty() {
            true => self.entries.iter().position(is_it),
            false => self.index.find(hash(), |at| is_it(&self.entries[*at as usize])).map(|at| *at as usize),
        }
    }

    #[inline(never)]
    fn insert(&mut self, head: u128) -> usize {
        let Self { entries, long_keys, index } = self;
        entries.push(Entry { head: head.to_ne_bytes(), weight: 0 });
        if entries.len() > MOST_UNINDEXED {
            let hash = |at: &u32| entries[*at as usize].hash(long_keys);
            for at in index.len() as u32..entries.len() as u32 {
                index.insert_unique(hash(&at), at, hash);
            }
        }
        entries.len() - 1
    }

    #[inline]
    pub(super) fn add_at(&mut self, place: usize, weight: u64) {
        self.entries[place].weight = self.entries[place].weight.saturating_add(weight);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.entries.iter().map(|entry| (entry.key(&self.long_keys), entry.weight))
    }

    pub(super) fn sorted(&self) -> Vec<(&[u8], u64)> {
        let key = |at: usize| self.entries[at].key(&self.long_keys);
        key_order(self.len(), key).into_iter().map(|at| (key(at as usize), self.entries[at as usize].weight)).collect()
    }
}
