//! `merge_key_statistics(statistics)`

use std::sync::LazyLock;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, GroupsAccumulator, Signature,
};

use super::arguments::{ANY_ARGUMENTS, documentation};
use super::gathering::{Gathering, Input, no_rows, state_fields};
use crate::layout::{StoredStatistics, check_orderable};
use crate::runtime::StatisticsType;

/// An aggregate that makes one of several results of [`key_statistics`](super::key_statistics).
pub fn merge_key_statistics(statistics: Expr) -> Expr {
    AggregateUDF::from(MergeKeyStatistics::default()).call(vec![statistics])
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct MergeKeyStatistics {
    /// An aggregate cannot read settings, so a planning rule puts it here.
    pub(crate) sketch_size: Option<usize>,
}

impl MergeKeyStatistics {
    fn gathering(&self, args: &AccumulatorArgs) -> Result<Gathering> {
        Gathering::new(self.name(), args, Input::Statistics, StatisticsType::Auto, self.sketch_size)
    }
}

impl AggregateUDFImpl for MergeKeyStatistics {
    fn name(&self) -> &str {
        "merge_key_statistics"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn documentation(&self) -> Option<&Documentation> {
        static TEXT: LazyLock<Documentation> = LazyLock::new(|| {
            documentation(
                "merge_key_statistics(statistics)",
                "One result of key_statistics for the rows of several. Maps stay exact up to 10,000 keys.",
            )
        });
        Some(&TEXT)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types.first().and_then(StoredStatistics::key_type).filter(|_| types.len() == 1) {
            Some(key) => check_orderable(&key).map(|()| StoredStatistics::data_type(&key)),
            None => plan_err!("merge_key_statistics takes 1 argument: a result of key_statistics"),
        }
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
