//! `key_statistics(mode, k1, …)`

use std::sync::LazyLock;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, GroupsAccumulator, Signature, lit,
};
use datafusion::physical_expr::expressions::Literal;
use itertools::Itertools;

use super::arguments::{ANY_ARGUMENTS, documentation};
use super::gathering::{Gathering, Input, no_rows, state_fields};
use crate::layout::{StoredStatistics, check_orderable, plain_type};
use crate::runtime::StatisticsType;

/// An aggregate that gives the distribution of a key: exact counts, or a weighted sample.
pub fn key_statistics(mode: StatisticsType, keys: Vec<Expr>) -> Expr {
    AggregateUDF::from(KeyStatisticsFunction::default()).call([vec![lit(mode.to_string())], keys].concat())
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KeyStatisticsFunction {
    /// An aggregate cannot read settings, so a planning rule puts it here.
    pub(crate) sketch_size: Option<usize>,
}

impl KeyStatisticsFunction {
    fn gathering(&self, args: &AccumulatorArgs) -> Result<Gathering> {
        let Some(mode) = args.exprs[0].downcast_ref::<Literal>().and_then(|mode| mode.value().try_as_str()?) else {
            return plan_err!(
                "key_statistics takes a constant mode first: one of {}",
                StatisticsType::ALL.iter().join(", ")
            );
        };
        Gathering::new(self.name(), args, Input::Keys(args.exprs.len() - 1), mode.parse()?, self.sketch_size)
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
        Ok(StoredStatistics::data_type(&match types {
            [] | [_] => return plan_err!("key_statistics takes a mode and at least one key"),
            [_, key] => plain_type(key),
            [_, keys @ ..] => DataType::Struct(
                keys.iter().zip(1..).map(|(of, at)| Field::new(format!("k{at}"), plain_type(of), true)).collect(),
            ),
        }))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(state_fields(args))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.gathering(&args)?.of_whole()
    }

    fn groups_accumulator_supported(&self, _args: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.gathering(&args)?.of_groups())
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.gathering(&args)?.of_frame())
    }

    fn default_value(&self, of: &DataType) -> Result<ScalarValue> {
        no_rows(of)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
