//! The Hilbert curve's public face: argument checks around the kernels.

use datafusion::common::{Result, exec_err, plan_err};

use super::hilbert_kernel::{Instructions, Output, encode};
use super::hilbert_step::Orientation;
use super::kind::{MAX_DIMENSIONS, common_length};

/// A Hilbert curve through a cube of 2 to 9 dimensions, with 1 to 32 bits a coordinate.
///
/// Its indexes equal those of Delta Lake's `hilbert_index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hilbert {
    bits: u32,
    dimensions: usize,
    pub(super) instructions: Instructions,
}

impl Hilbert {
    /// Describes the curve, or says which argument is out of range.
    pub fn new(bits: u32, dimensions: usize) -> Result<Self> {
        if !(1..=32).contains(&bits) {
            return plan_err!("a Hilbert curve takes 1 to 32 bits a column, not {bits}");
        }
        if !(2..=MAX_DIMENSIONS).contains(&dimensions) {
            return plan_err!("a Hilbert curve takes 2 to {MAX_DIMENSIONS} columns, not {dimensions}");
        }
        Ok(Self { bits, dimensions, instructions: Instructions::best() })
    }

    /// The number of bits in an index.
    pub fn index_bits(&self) -> u32 {
        self.bits * self.dimensions as u32
    }

    /// The number of bytes that [`Self::index_bytes`] gives each row.
    pub fn index_width(&self) -> usize {
        self.index_bits().div_ceil(8) as usize
    }

    /// The index of each row, on a curve whose indexes have at most 64 bits.
    pub fn index(&self, columns: &[&[u32]]) -> Result<Vec<u64>> {
        if self.index_bits() > 64 {
            return exec_err!("an index of {} bits needs index_bytes", self.index_bits());
        }
        let mut indexes = vec![0; self.check(columns)?];
        encode(self.instructions, self.bits, columns, Output::Words(&mut indexes));
        Ok(indexes)
    }

    /// The index of each row as [`Self::index_width`] big-endian bytes, one row after another.
    pub fn index_bytes(&self, columns: &[&[u32]]) -> Result<Vec<u8>> {
        let width = self.index_width();
        let mut bytes = vec![0; self.check(columns)? * width];
        encode(self.instructions, self.bits, columns, Output::Bytes { bytes: &mut bytes, width });
        Ok(bytes)
    }

    /// The coordinates at a big-endian `index` of any length.
    pub fn point(&self, index: &[u8]) -> Result<Vec<u32>> {
        let bit = |place: usize| {
            let byte = index.len().checked_sub(place / 8 + 1).map_or(0, |at| index[at]);
            u32::from(byte >> (place % 8) & 1)
        };
        if (self.index_bits() as usize..index.len() * 8).any(|place| bit(place) == 1) {
            return exec_err!("the index is out of range: this curve's have {} bits", self.index_bits());
        }
        let mut orientation = Orientation::new(self.dimensions, 0);
        let mut point = vec![0; self.dimensions];
        for level in (0..self.bits as usize).rev() {
            let digit = (0..self.dimensions).map(|d| bit(level * self.dimensions + d) << d).sum();
            let corner = orientation.enter_digit(digit);
            for (place, coordinate) in point.iter_mut().rev().enumerate() {
                *coordinate = *coordinate << 1 | (corner >> place & 1);
            }
        }
        Ok(point)
    }

    fn out_of_range<T>(&self, value: impl std::fmt::Display) -> Result<T> {
        let (bits, largest) = (self.bits, u32::MAX >> (32 - self.bits));
        exec_err!("the coordinate {value} is out of range: {bits} bits hold 0 to {largest}")
    }

    fn check(&self, columns: &[&[u32]]) -> Result<usize> {
        if columns.len() != self.dimensions {
            return exec_err!("the curve has {} columns, not {}", self.dimensions, columns.len());
        }
        for column in columns {
            if self.bits < 32 && column.iter().fold(0, |all, value| all | value) >> self.bits != 0 {
                return self.out_of_range(column.iter().max().unwrap_or(&0));
            }
        }
        common_length(columns)
    }
}
