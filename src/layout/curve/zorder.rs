//! The Z-order curve.

use datafusion::common::Result;

use super::kind::common_length;

/// Interleaves the bits of each row's coordinates, first column most significant.
///
/// Returns four big-endian bytes for each column, one row after another.
pub fn interleave_bits(columns: &[&[u32]]) -> Result<Vec<u8>> {
    let rows = common_length(columns)?;
    let count = columns.len();
    let mut bytes = vec![0u8; rows * count * 4];
    if count > 16 {
        interleave_bit_by_bit(columns, &mut bytes);
    } else if count > 0 {
        interleave_by_bytes(columns, &mut bytes);
    }
    Ok(bytes)
}

/// One byte of every column makes one group of output bytes, which fits in 128 bits.
fn interleave_by_bytes(columns: &[&[u32]], bytes: &mut [u8]) {
    let count = columns.len();
    let spread: [u128; 256] =
        std::array::from_fn(|byte| (0..8).map(|bit| (byte as u128 >> bit & 1) << (bit * count)).sum());
    for (at, group) in bytes.chunks_exact_mut(count).enumerate() {
        let woven = columns
            .iter()
            .fold(0, |woven, column| woven << 1 | spread[usize::from(column[at / 4].to_be_bytes()[at % 4])]);
        group.copy_from_slice(&woven.to_be_bytes()[16 - count..]);
    }
}

pub(super) fn interleave_bit_by_bit(columns: &[&[u32]], bytes: &mut [u8]) {
    let count = columns.len();
    for (row, output) in bytes.chunks_exact_mut(count * 4).enumerate() {
        for place in 0..count * 32 {
            let bit = columns[place % count][row] >> (31 - place / count) & 1;
            output[place / 8] |= (bit as u8) << (7 - place % 8);
        }
    }
}
