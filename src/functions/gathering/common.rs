//! What the accumulators have in common.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, not_impl_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};

use crate::layout::{Entries, KeyEncoder, Sampler, StoredStatistics, Summary, entries_of};
use crate::runtime::{StatisticsType, USUAL_SKETCH_SIZE};

/// What an aggregate's arguments are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Input {
    /// The mode, and then this many columns.
    Keys(usize),
    Statistics,
}

#[derive(Clone)]
pub(crate) struct Gathering {
    pub(super) input: Input,
    key_type: DataType,
    pub(super) encoder: Arc<KeyEncoder>,
    pub(super) sampler: Sampler,
}

/// The state is [packed](crate::distribution::pack).
pub(crate) fn state_fields(args: StateFieldsArgs) -> Vec<FieldRef> {
    vec![Arc::new(Field::new(format!("{}[state]", args.name), DataType::LargeBinary, true))]
}

impl Gathering {
    pub(crate) fn new(
        function: &str,
        args: &AccumulatorArgs,
        input: Input,
        mode: StatisticsType,
        sketch_size: Option<usize>,
    ) -> Result<Self> {
        if args.is_distinct {
            return not_impl_err!("{function} counts rows, so it does not take DISTINCT");
        }
        let key_type = StoredStatistics::key_type(args.return_type())
            .ok_or_else(|| internal_datafusion_err!("{function} has lost its type"))?;
        let encoder = match &key_type {
            DataType::Struct(keys) if matches!(input, Input::Keys(2..)) => {
                KeyEncoder::ascending(keys.iter().map(|key| key.data_type()))?
            }
            _ => KeyEncoder::ascending([&key_type])?,
        };
        let sampler = Sampler::new(mode, sketch_size.unwrap_or(USUAL_SKETCH_SIZE), &encoder)?;
        Ok(Self { input, key_type, encoder: encoder.into(), sampler })
    }

    /// `parts` say of each result whether it is a sketch, and how many of the entries it has.
    pub(super) fn results(&self, Entries { mut keys, weights }: Entries, parts: &[(bool, usize)]) -> Result<ArrayRef> {
        let keys = match &self.key_type {
            DataType::Struct(fields) if matches!(self.input, Input::Keys(2..)) => {
                Arc::new(StructArray::try_new(fields.clone(), keys, None)?)
            }
            _ => keys.remove(0),
        };
        StoredStatistics::write(keys, &weights, parts)
    }

    pub(super) fn results_of(&mut self, summaries: &[Summary]) -> Result<ArrayRef> {
        let (entries, lengths) = entries_of(summaries, &self.encoder, &mut self.sampler)?;
        let kinds = summaries.iter().map(|summary| summary.is_sketch(&self.sampler));
        self.results(entries, &kinds.zip(lengths).collect::<Vec<_>>())
    }
}

/// The statistics of a window's empty frame.
pub(crate) fn no_rows(of: &DataType) -> Result<ScalarValue> {
    let key_type = StoredStatistics::key_type(of).ok_or_else(|| internal_datafusion_err!("{of} is no statistics"))?;
    ScalarValue::try_from_array(&StoredStatistics::write(new_empty_array(&key_type), &[], &[(false, 0)])?, 0)
}
