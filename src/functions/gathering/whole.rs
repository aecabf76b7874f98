//! Statistics of all rows, or of a window's frame that only grows.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;

use super::{Gathering, Input};
use crate::distribution::{Entries, KeyStatistics, StoredStatistics};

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
    fn result(&self, entries: Entries) -> Result<ScalarValue> {
        let part = (self.statistics.is_sketch(), entries.weights.len());
        ScalarValue::try_from_array(&self.gathering.results(entries, &[part])?, 0)
    }
}

impl Accumulator for Whole {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        match self.gathering.input {
            Input::Keys(_) => self.statistics.observe(&values[1..]),
            Input::Statistics => self.merge_batch(values),
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let stored = StoredStatistics::read(&states[0])?;
        stored.values.iter().flatten().try_for_each(|value| {
            let keys = self.gathering.columns(stored.keys.slice(value.entries.start, value.entries.len()));
            let weights = stored.weights[value.entries.clone()].into();
            self.statistics.merge(&Entries { keys, weights }, value.is_sketch)
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let entries = self.statistics.entries()?;
        Ok(vec![self.result(entries)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let entries = self.statistics.sorted_entries()?;
        self.result(entries)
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
