//! One level of Butz's curve, in the entry-and-direction form of Hamilton's report
//! *Compact Hilbert Indices*.

/// How the curve lies in the current sub-cube.
#[derive(Clone, Copy)]
pub(super) struct Orientation {
    dimensions: u32,
    pub(super) entry: u32,
    pub(super) rotation: u32,
}

impl Orientation {
    pub(super) fn new(dimensions: usize, rotation: u32) -> Self {
        Self { dimensions: dimensions as u32, entry: 0, rotation }
    }

    /// Enters the sub-cube at `corner` (one bit a column, first column highest) and returns its
    /// place on the curve.
    pub(super) fn enter_corner(&mut self, corner: u32) -> u32 {
        let code = self.rotate_left(corner ^ self.entry, self.dimensions - self.rotation);
        let digit = (0..self.dimensions).fold(0, |digit, shift| digit ^ (code >> shift));
        self.descend(digit);
        digit
    }

    /// The inverse of [`Self::enter_corner`].
    pub(super) fn enter_digit(&mut self, digit: u32) -> u32 {
        let corner = self.rotate_left(gray(digit), self.rotation) ^ self.entry;
        self.descend(digit);
        corner
    }

    fn descend(&mut self, digit: u32) {
        let (entry, turn) = match digit.checked_sub(1) {
            None => (0, 0),
            Some(previous) => (gray(previous & !1), (previous | 1).trailing_ones()),
        };
        self.entry ^= self.rotate_left(entry, self.rotation);
        self.rotation = (self.rotation + turn + 1) % self.dimensions;
    }

    fn rotate_left(&self, word: u32, by: u32) -> u32 {
        (word << by | word >> (self.dimensions - by)) & ((1 << self.dimensions) - 1)
    }
}

fn gray(word: u32) -> u32 {
    word ^ (word >> 1)
}
