//! Statistics of all rows, or of a window's frame that only grows.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;

use super::common::{Gathering, Input};
use crate::layout::{Entries, KeyStatistics, StoredStatistics, pack, unpack};

struct Whole {
    gathering: Gathering,
    statistics: KeyStatistics,
}

impl Gathering {
    pub(in crate::functions) fn of_whole(self) -> Result<Box<dyn Accumulator>> {
        let statistics = KeyStatistics::new(self.sampler.clone(), Arc::clone(&self.encoder))?;
        Ok(Box::new(Whole { gathering: self, statistics }))
    }
}

impl Whole {
    fn merge(&mut self, statistics: &ArrayRef) -> Result<()> {
        let stored = StoredStatistics::read(statistics)?;
        stored.values.iter().flatten().try_for_each(|value| {
            let keys = vec![stored.keys.slice(value.entries.start, value.entries.len())];
            let weights = stored.weights[value.entries.clone()].into();
            self.statistics.merge(&Entries { keys, weights }, value.is_sketch)
        })
    }
}

impl Accumulator for Whole {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        match self.gathering.input {
            Input::Keys(_) => self.statistics.observe(&values[1..]),
            Input::Statistics => self.merge(&values[0]),
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_binary::<i64>().iter().flatten().map(unpack).try_for_each(|(is_sketch, entries)| {
            let (keys, weights): (Vec<_>, _) = entries.collect::<Result<_>>()?;
            self.statistics.merge(&Entries { keys: self.gathering.encoder.decode(keys)?, weights }, is_sketch)
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Entries { keys, weights } = self.statistics.entries()?;
        let (keys, mut packed) = (self.gathering.encoder.encode(&keys)?, vec![]);
        pack(self.statistics.is_sketch(), keys.iter().map(|key| key.data()).zip(weights), &mut packed);
        Ok(vec![ScalarValue::LargeBinary(Some(packed))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let entries = self.statistics.sorted_entries()?;
        let part = (self.statistics.is_sketch(), entries.weights.len());
        ScalarValue::try_from_array(&self.gathering.results(entries, &[part])?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.statistics.memory_size()
    }
}

impl fmt::Debug for Whole {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("key statistics")
    }
}
