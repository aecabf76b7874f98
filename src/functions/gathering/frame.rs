//! Statistics of a sliding frame. A sample cannot forget a row, so the frame is counted exactly, and sampled anew
//! for each result.

use std::collections::BTreeMap;
use std::fmt;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;

use super::common::{Gathering, Input};
use crate::layout::{StoredStatistics, Summary};

/// What a key takes in the tree, beside its bytes.
const ENTRY_BYTES: usize = 64;

struct Frame {
    gathering: Gathering,
    weights: BTreeMap<Box<[u8]>, i128>,
    /// How many of the statistics in the frame are sketches.
    sketches: i128,
}

impl Gathering {
    pub(in crate::functions) fn of_frame(self) -> Box<dyn Accumulator> {
        Box::new(Frame { gathering: self, weights: BTreeMap::new(), sketches: 0 })
    }
}

impl Frame {
    /// `sign` is 1 for rows that enter the frame, and -1 for those that leave.
    fn shift(&mut self, values: &[ArrayRef], sign: i128) -> Result<()> {
        let (columns, entries): (_, Vec<_>) = match self.gathering.input {
            Input::Keys(_) => (values[1..].to_vec(), (0..values[1].len()).map(|row| (row, 1)).collect()),
            Input::Statistics => {
                let StoredStatistics { keys, weights, values } = StoredStatistics::read(&values[0])?;
                self.sketches += sign * values.iter().flatten().filter(|value| value.is_sketch).count() as i128;
                let entries = values.into_iter().flatten().flat_map(|value| value.entries);
                (vec![keys], entries.map(|at| (at, weights[at])).collect())
            }
        };
        let keys = self.gathering.encoder.encode(&columns)?;
        for (at, weight) in entries {
            let key = keys.row(at).data();
            let total = self.weights.entry(key.into()).or_default();
            *total += sign * i128::from(weight);
            if *total == 0 {
                self.weights.remove(key);
            }
        }
        Ok(())
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.shift(values, 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.shift(values, -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut summary = Summary::default();
        if self.sketches > 0 {
            summary.become_sketch();
        }
        for (key, weight) in &self.weights {
            summary.add(key, u64::try_from(*weight).unwrap_or(u64::MAX), &mut self.gathering.sampler);
        }
        ScalarValue::try_from_array(&self.gathering.results_of(&[summary])?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.weights.keys().map(|key| key.len() + ENTRY_BYTES).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window's frame has no partial state")
    }

    fn merge_batch(&mut self, _states: &[ArrayRef]) -> Result<()> {
        internal_err!("a window's frame has no partial state")
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("key statistics of a frame")
    }
}
