//! Columns that are stored as integers or floats.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::{ArrowNativeType, Decimal128Type};
use datafusion::parquet::file::statistics::{Statistics, ValueStatistics};
use hashbrown::HashMap;

use super::values::{Bounds, Buffers, Values};

pub(super) trait Number: ArrowNativeType {
    type Bytes: AsRef<[u8]> + IntoIterator<Item = u8> + Eq + std::hash::Hash + Send;
    /// What the least and the greatest value start from.
    const NO_BOUNDS: [Self; 2];
    /// The zeros that a lower and an upper bound must use.
    const ZEROS: [Self; 2];

    fn from_decimal(unscaled: i128) -> Self;
    fn to_bytes(self) -> Self::Bytes;
    fn from_bytes(bytes: &[u8]) -> Self;
    fn statistics(statistics: ValueStatistics<Self>) -> Statistics;
}

macro_rules! number {
    ($type:ty, $no_bounds:expr, $zeros:expr) => {
        impl Number for $type {
            type Bytes = [u8; size_of::<Self>()];
            const NO_BOUNDS: [Self; 2] = $no_bounds;
            const ZEROS: [Self; 2] = $zeros;

            fn from_decimal(unscaled: i128) -> Self {
                unscaled as Self
            }

            fn to_bytes(self) -> Self::Bytes {
                self.to_le_bytes()
            }

            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|at| bytes[at]))
            }

            fn statistics(statistics: ValueStatistics<Self>) -> Statistics {
                statistics.into()
            }
        }
    };
}

number!(i32, [Self::MAX, Self::MIN], [0, 0]);
number!(i64, [Self::MAX, Self::MIN], [0, 0]);
number!(f32, [Self::INFINITY, Self::NEG_INFINITY], [-0.0, 0.0]);
number!(f64, [Self::INFINITY, Self::NEG_INFINITY], [-0.0, 0.0]);

pub(super) struct Numbers<N: Number> {
    indexes: HashMap<N::Bytes, u32>,
    bounds: [N; 2],
}

impl<N: Number> Numbers<N> {
    pub(super) fn new() -> Self {
        Self { indexes: HashMap::new(), bounds: N::NO_BOUNDS }
    }

    /// The values as they are stored. The bounds take them in.
    fn observe(&mut self, array: &dyn Array) -> ScalarBuffer<N> {
        let values: ScalarBuffer<N> = match array.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => decimals.values().iter().map(|value| N::from_decimal(*value)).collect(),
            None => {
                let data = array.to_data();
                ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
            }
        };
        // NaN fails both comparisons.
        self.bounds = values.iter().fold(self.bounds, |[least, greatest], value| {
            [if *value < least { *value } else { least }, if *value > greatest { *value } else { greatest }]
        });
        values
    }
}

impl<N: Number> Values for Numbers<N> {
    fn push_plain(&mut self, array: &dyn Array, buffers: &mut Buffers) {
        buffers.plain.extend(self.observe(array).iter().flat_map(|value| value.to_bytes()));
    }

    fn push_indexes(&mut self, array: &dyn Array, buffers: &mut Buffers) {
        let Buffers { indexes, dictionary, entries, .. } = buffers;
        indexes.extend(self.observe(array).iter().map(|value| match self.indexes.get(&value.to_bytes()) {
            Some(index) => *index,
            None => {
                self.indexes.insert(value.to_bytes(), *entries);
                dictionary.extend_from_slice(value.to_bytes().as_ref());
                std::mem::replace(entries, *entries + 1)
            }
        }));
    }

    fn take_bounds(&mut self) -> Option<Bounds> {
        let bounds = std::mem::replace(&mut self.bounds, N::NO_BOUNDS);
        let stored = |side: usize| if bounds[side] == N::ZEROS[side] { N::ZEROS[side] } else { bounds[side] };
        (bounds[0] <= bounds[1]).then(|| [0, 1].map(|side| stored(side).to_bytes().as_ref().into()))
    }

    fn compare(&self, a: &[u8], b: &[u8]) -> Ordering {
        N::from_bytes(a).partial_cmp(&N::from_bytes(b)).unwrap_or(Ordering::Equal)
    }

    fn statistics(&self, bounds: Option<Bounds>, nulls: u64, _most_bytes: Option<usize>) -> Statistics {
        let [least, greatest] = [0, 1].map(|side| bounds.as_ref().map(|bounds| N::from_bytes(&bounds[side])));
        let statistics = ValueStatistics::new(least, greatest, None, Some(nulls), false);
        N::statistics(statistics.with_backwards_compatible_min_max(true))
    }

    fn forget_dictionary(&mut self) {
        self.indexes = HashMap::new();
    }

    fn memory_size(&self) -> usize {
        self.indexes.allocation_size()
    }
}
