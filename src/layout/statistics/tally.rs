//! Exact counts of keys, in the hash table of DataFusion's GROUP BY.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use parking_lot::Mutex;

use super::entries::Entries;
use crate::layout::keys::KeyEncoder;

pub(super) struct Tally {
    /// The lock only makes it `Sync`.
    keys: Mutex<Box<dyn GroupValues>>,
    counts: Vec<u64>,
    places: Vec<usize>,
}

impl Tally {
    pub(super) fn new(encoder: &KeyEncoder) -> Result<Self> {
        let keys = new_group_values(encoder.schema(), &GroupOrdering::None)?;
        Ok(Self { keys: Mutex::new(keys), counts: vec![], places: vec![] })
    }

    pub(super) fn len(&self) -> usize {
        self.counts.len()
    }

    pub(super) fn memory_size(&self) -> usize {
        self.keys.lock().size() + size_of::<u64>() * (self.counts.capacity() + self.places.capacity())
    }

    pub(super) fn add(
        &mut self,
        encoder: &KeyEncoder,
        columns: &[ArrayRef],
        weights: impl Iterator<Item = u64>,
    ) -> Result<()> {
        let keys = self.keys.get_mut();
        keys.intern(&encoder.normalize(columns)?, &mut self.places)?;
        self.counts.resize(keys.len(), 0);
        for (place, weight) in self.places.iter().zip(weights) {
            self.counts[*place] = self.counts[*place].saturating_add(weight);
        }
        Ok(())
    }

    pub(super) fn into_entries(self, encoder: &KeyEncoder) -> Result<Entries> {
        let keys =
            if self.counts.is_empty() { encoder.decode([])? } else { self.keys.into_inner().emit(EmitTo::All)? };
        Ok(Entries { keys: encoder.normalize(&keys)?, weights: self.counts })
    }
}
