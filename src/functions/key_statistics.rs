//! `key_statistics(mode, k1, …)`

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Int64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, internal_err, not_impl_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, Signature, lit};
use datafusion::physical_expr::expressions::Literal;
use itertools::Itertools;

use super::arguments::{ANY_ARGUMENTS, documentation};
use crate::distribution::{Entries, KeyEncoder, KeyStatistics, check_orderable, plain_type};
use crate::options::{SeracOptions, StatisticsType};

pub(super) const ENTRIES_FIELD: usize = 2;

/// An aggregate that gives the distribution of a key: exact counts, or a weighted sample.
pub fn key_statistics(mode: StatisticsType, keys: Vec<Expr>) -> Expr {
    KeyStatisticsFunction::default().call(mode, keys)
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KeyStatisticsFunction {
    /// An aggregate cannot read settings, so a planning rule puts it here.
    pub(crate) sketch_size: Option<usize>,
}

impl KeyStatisticsFunction {
    pub(crate) fn call(self, mode: StatisticsType, keys: Vec<Expr>) -> Expr {
        AggregateUDF::from(self).call([vec![lit(mode.to_string())], keys].concat())
    }
}

impl AggregateUDFImpl for KeyStatisticsFunction {
    fn name(&self) -> &str {
        "key_statistics"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXT: LazyLock<Documentation> = LazyLock::new(|| {
            documentation(
                "key_statistics(mode, k1, ...)",
                "The distribution of a key. The mode is 'map' (exact counts), 'sketch' (a weighted sample) or 'auto'.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        types.iter().try_for_each(check_orderable)?;
        Ok(DataType::Struct(statistics_fields(match types {
            [] | [_] => return plan_err!("key_statistics takes a mode and at least one key"),
            [_, key] => plain_type(key),
            [_, keys @ ..] => DataType::Struct(
                keys.iter().zip(1..).map(|(of, at)| Field::new(format!("k{at}"), plain_type(of), true)).collect(),
            ),
        })))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[state]", args.name), args.return_type().clone(), true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let Some(mode) = args.exprs[0].downcast_ref::<Literal>().and_then(|mode| mode.value().try_as_str()?) else {
            return plan_err!(
                "key_statistics takes a constant mode first: one of {}",
                StatisticsType::ALL.iter().join(", ")
            );
        };
        if args.is_distinct {
            return not_impl_err!("key_statistics counts rows, so it does not take DISTINCT");
        }
        let Some(key_type) = key_type_of(args.return_type()) else {
            return internal_err!("key_statistics has lost its type");
        };
        let sketch_size = self.sketch_size.unwrap_or(SeracOptions::default().sketch_size_for(0));
        let encoder = KeyEncoder::ascending(args.expr_fields[1..].iter().map(|key| key.data_type()))?;
        Ok(Box::new(StatisticsAccumulator {
            statistics: KeyStatistics::new(mode.parse()?, sketch_size, Arc::new(encoder))?,
            key_type: key_type.clone(),
            has_several_keys: args.exprs.len() > 2,
        }))
    }
}

fn entry_fields(key_type: DataType) -> Fields {
    vec![Field::new("key", key_type, true), Field::new("weight", DataType::Int64, true)].into()
}

fn statistics_fields(key_type: DataType) -> Fields {
    let entries = DataType::new_list(DataType::Struct(entry_fields(key_type)), true);
    vec![
        Field::new("type", DataType::Utf8, true),
        Field::new("row_count", DataType::Int64, true),
        Field::new("entries", entries, true),
    ]
    .into()
}

/// `None` unless the type is that of a result.
pub(super) fn key_type_of(statistics: &DataType) -> Option<&DataType> {
    let DataType::Struct(fields) = statistics else { return None };
    let DataType::List(entry) = fields.get(ENTRIES_FIELD)?.data_type() else { return None };
    let DataType::Struct(entry) = entry.data_type() else { return None };
    (entry.get(1)?.data_type() == &DataType::Int64).then(|| entry[0].data_type())
}

#[derive(Debug)]
struct StatisticsAccumulator {
    statistics: KeyStatistics,
    key_type: DataType,
    has_several_keys: bool,
}

impl Accumulator for StatisticsAccumulator {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.statistics.observe(&values[1..])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let states = states[0].as_struct();
        for row in (0..states.len()).filter(|row| states.is_valid(*row)) {
            let entries = states.column(ENTRIES_FIELD).as_list::<i32>().value(row);
            let (key, weights) =
                (&entries.as_struct().columns()[..1], entries.as_struct().column(1).as_primitive::<Int64Type>());
            let keys = if self.has_several_keys { key[0].as_struct().columns() } else { key }.to_vec();
            let weights = weights.values().iter().map(|weight| *weight as u64).collect();
            let is_sketch = states.column(0).as_string::<i32>().value(row) == StatisticsType::Sketch.to_string();
            self.statistics.merge(&Entries { keys, weights }, is_sketch)?;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let entries = self.statistics.entries()?;
        Ok(vec![self.to_scalar(entries)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let entries = self.statistics.sorted_entries()?;
        self.to_scalar(entries)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.statistics.memory_size()
    }
}

impl StatisticsAccumulator {
    fn to_scalar(&self, Entries { mut keys, weights }: Entries) -> Result<ScalarValue> {
        let key = match &self.key_type {
            DataType::Struct(fields) if self.has_several_keys => {
                Arc::new(StructArray::try_new(fields.clone(), keys, None)?)
            }
            _ => keys.remove(0),
        };
        let entries = StructArray::try_new(
            entry_fields(self.key_type.clone()),
            vec![key, Arc::new(weights.iter().map(|weight| *weight as i64).collect::<Int64Array>())],
            None,
        )?;
        let kind = if self.statistics.is_sketch() { StatisticsType::Sketch } else { StatisticsType::Map };
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from(vec![kind.to_string()])),
            Arc::new(Int64Array::from(vec![weights.iter().sum::<u64>() as i64])),
            Arc::new(SingleRowListArrayBuilder::new(Arc::new(entries)).build_list_array()),
        ];
        Ok(ScalarValue::Struct(Arc::new(StructArray::try_new(
            statistics_fields(self.key_type.clone()),
            columns,
            None,
        )?)))
    }
}
