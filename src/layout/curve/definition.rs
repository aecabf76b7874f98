//! The Hilbert curve's definition, a bit at a time. It shares no code with the kernels, whose tests
//! and benchmark use it.

/// Sets the bits of a point's index in `index`, which is big-endian and all zero.
pub(crate) fn index_bit_by_bit(bits: u32, point: &[u32], index: &mut [u8]) {
    let n = point.len() as u32;
    let gray = |x: u32| x ^ (x >> 1);
    let rotate_left = |x: u32, by: u32| (x << by | x >> (n - by)) & ((1 << n) - 1);
    let (mut entry, mut rotation) = (0, 0);
    for level in (0..bits).rev() {
        let corner = point.iter().fold(0, |word, value| word << 1 | (value >> level & 1));
        let code = rotate_left(corner ^ entry, n - rotation);
        let mut digit = 0;
        for bit in (0..n).rev() {
            digit |= (code ^ (digit >> 1)) & (1 << bit);
            let (place, last) = ((level * n + bit) as usize, index.len() - 1);
            index[last - place / 8] |= ((digit >> bit & 1) as u8) << (place % 8);
        }
        let (step, turn) = match digit {
            0 => (0, 0),
            odd if odd % 2 == 1 => (gray((odd - 1) & !1), odd.trailing_ones()),
            even => (gray((even - 1) & !1), (even - 1).trailing_ones()),
        };
        entry ^= rotate_left(step, rotation);
        rotation = (rotation + turn + 1) % n;
    }
}
