//! The fast Hilbert encoder: several levels of the curve for each table look-up, a block of rows
//! at a time, so that everything but the look-up runs in vector registers.

use std::sync::OnceLock;

use super::hilbert_step::Orientation;
use super::kind::MAX_DIMENSIONS;

const BLOCK: usize = 256;
/// Coordinate bits consumed by one look-up. More would push the table out of the first cache.
const LOOKUP_BITS: usize = 10;
const TABLE_LEN: usize = 1 << 13;

/// The instructions that a kernel runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
}

impl Instructions {
    pub(super) fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            return Self::Avx2;
        }
        Self::Portable
    }
}

/// Where indexes go: 64-bit words, or big-endian bytes of equal width.
pub(super) enum Output<'a> {
    Words(&'a mut [u64]),
    Bytes { bytes: &'a mut [u8], width: usize },
}

/// Encodes columns of equal length whose values fit in `bits`.
pub(super) fn encode(instructions: Instructions, bits: u32, columns: &[&[u32]], output: Output) {
    match instructions {
        Instructions::Portable => encode_blocks(bits, columns, output),
        // SAFETY: `Avx2` comes only from `best`, which asks the processor.
        #[cfg(target_arch = "x86_64")]
        Instructions::Avx2 => unsafe { encode_with_avx2(bits, columns, output) },
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn encode_with_avx2(bits: u32, columns: &[&[u32]], output: Output) {
    encode_blocks(bits, columns, output);
}

#[inline(always)]
fn encode_blocks(bits: u32, columns: &[&[u32]], mut output: Output) {
    let dimensions = columns.len() as u32;
    let levels = levels_per_lookup(columns.len());
    let table = table(columns.len());
    let rows = columns[0].len();

    for start in (0..rows).step_by(BLOCK) {
        let len = BLOCK.min(rows - start);
        let mut states = [0u32; BLOCK];
        let mut indexes = [0u64; BLOCK];
        let mut unwritten_bits = (bits * dimensions).next_multiple_of(8) - bits * dimensions;
        let mut written_bytes = 0;

        for done in (0..bits).step_by(levels as usize) {
            let mut words = [0u32; BLOCK];
            for column in columns {
                for (word, value) in words.iter_mut().zip(&column[start..start + len]) {
                    *word = *word << levels | (value << (32 - bits + done)) >> (32 - levels);
                }
            }
            for (word, state) in words[..len].iter_mut().zip(&states) {
                *word = table[(*word ^ state) as usize % TABLE_LEN];
            }
            // The last look-up may run past the lowest bit; its surplus digits are dropped.
            let digit_bits = levels.min(bits - done) * dimensions;
            let surplus = levels * dimensions - digit_bits;
            for ((index, state), found) in indexes.iter_mut().zip(&mut states).zip(&words[..len]) {
                *state ^= found >> 16;
                *index = *index << digit_bits | u64::from((found & 0xffff) >> surplus);
            }

            if let Output::Bytes { bytes, width } = &mut output {
                unwritten_bits += digit_bits;
                if unwritten_bits >= 32 {
                    unwritten_bits -= 32;
                    for (row, index) in bytes[start * *width..].chunks_exact_mut(*width).zip(&indexes[..len]) {
                        row[written_bytes..][..4].copy_from_slice(&((index >> unwritten_bits) as u32).to_be_bytes());
                    }
                    written_bytes += 4;
                }
                while unwritten_bits >= 8 && done + levels >= bits {
                    unwritten_bits -= 8;
                    let block = bytes[start * *width..].chunks_exact_mut(*width);
                    for (row, index) in block.zip(&indexes[..len]) {
                        row[written_bytes] = (index >> unwritten_bits) as u8;
                    }
                    written_bytes += 1;
                }
            }
        }
        if let Output::Words(words) = &mut output {
            words[start..start + len].copy_from_slice(&indexes[..len]);
        }
    }
}

fn levels_per_lookup(dimensions: usize) -> u32 {
    // Two columns have only two rotations, which leaves room for a level more.
    (LOOKUP_BITS / dimensions) as u32 + u32::from(dimensions == 2)
}

/// Maps `state ^ word` to the index digits (low half) and the change of state (high half).
///
/// A word holds the next few bits of each column, side by side. A state holds the rotation above
/// a word in which each entry bit fills its column's place: the entry only reflects coordinates,
/// so the table needs no row for it.
fn table(dimensions: usize) -> &'static [u32; TABLE_LEN] {
    static TABLES: [OnceLock<Box<[u32; TABLE_LEN]>>; MAX_DIMENSIONS + 1] =
        [const { OnceLock::new() }; MAX_DIMENSIONS + 1];
    TABLES[dimensions].get_or_init(|| {
        let (columns, levels) = (dimensions as u32, levels_per_lookup(dimensions));
        let word_bits = columns * levels;
        let mut table = Box::new([0; TABLE_LEN]);
        for slot in 0..columns << word_bits {
            let rotation = slot >> word_bits;
            let mut orientation = Orientation::new(dimensions, rotation);
            let digits = (0..levels).rev().fold(0, |digits, level| {
                let corner = (0..columns).map(|c| (slot >> (c * levels + level) & 1) << c).sum();
                digits << columns | orientation.enter_corner(corner)
            });
            let reflection: u32 = (0..columns)
                .filter(|column| orientation.entry >> column & 1 == 1)
                .map(|column| ((1 << levels) - 1) << (column * levels))
                .sum();
            let change = (rotation ^ orientation.rotation) << word_bits | reflection;
            table[slot as usize] = change << 16 | digits;
        }
        table
    })
}
