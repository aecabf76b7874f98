//! Routing rows by the statistics of earlier ones, as they come.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, SplitPoint, plan_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::physical_expr::{PhysicalSortExpr, RangePartitioning, ScalarFunctionExpr};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use itertools::Itertools;

use crate::layout::keys::{KeyEncoder, plain_type};
use crate::layout::ranges::RangeCuts;
use crate::layout::statistics::{Entries, StoredStatistics};
use crate::runtime::SeracOptions;

/// Statistics, in the types of the keys that are routed by them.
pub(super) struct Estimate {
    entries: Entries,
    pub(super) is_sketch: bool,
}

impl Estimate {
    pub(super) fn new(statistics: &ScalarValue, types: &[DataType]) -> Result<Self> {
        let stored = StoredStatistics::read(&statistics.to_array()?)?;
        let [Some(value)] = stored.values.as_slice() else { return plan_err!("the statistics are NULL") };
        stored.rows_in(value)?;
        let columns = match stored.keys.as_struct_opt() {
            Some(several) if types.len() > 1 => several.columns().to_vec(),
            _ => vec![Arc::clone(&stored.keys)],
        };
        if columns.len() != types.len() {
            return plan_err!(
                "the statistics are not those of {} keys, but of {}",
                types.len(),
                stored.keys.data_type()
            );
        }
        let keys = columns.iter().zip(types).map(|(column, of)| as_key(column, &plain_type(of))).try_collect()?;
        Ok(Self { entries: Entries { keys, weights: stored.weights }, is_sketch: value.is_sketch })
    }

    /// DataFusion's own exchange, with the range as its key. An optimizer would remove it from a plan.
    pub(super) fn exchange(
        &self,
        input: Arc<dyn ExecutionPlan>,
        keys: &[PhysicalSortExpr],
        ranges: usize,
        context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let config = context.session_config().options();
        let types = self.entries.keys.iter().map(|column| column.data_type());
        let encoder = KeyEncoder::new(types.zip(keys.iter().map(|key| key.options)))?;
        let key_cost = SeracOptions::of(config).close_file_cost_percent;
        let cuts = RangeCuts::from_estimate(&encoder, &self.entries, self.is_sketch, ranges, key_cost)?;
        let route = ScalarUDF::from(Route { encoder, cuts, signature: Signature::variadic_any(Volatility::Volatile) });
        let range = ScalarFunctionExpr::new(
            NAME,
            route.into(),
            keys.iter().map(|key| Arc::clone(&key.expr)).collect(),
            Field::new(NAME, DataType::UInt32, false).into(),
            Arc::clone(config),
        );
        let starts = (1..ranges as u32).map(|range| SplitPoint::new(vec![range.into()])).collect();
        let partitioning = RangePartitioning::new([PhysicalSortExpr::new_default(Arc::new(range))].into(), starts);
        Ok(Arc::new(RepartitionExec::try_new(input, Partitioning::Range(partitioning))?))
    }
}

/// A table may have stored the keys in a wider type than they had.
fn as_key(column: &ArrayRef, of: &DataType) -> Result<ArrayRef> {
    let kinds =
        [DataType::is_numeric, DataType::is_temporal, DataType::is_string, DataType::is_binary, DataType::is_nested];
    let stored = column.data_type();
    if stored != of && !stored.is_null() && !kinds.iter().any(|is_kind| is_kind(stored) && is_kind(of)) {
        return plan_err!("the statistics are those of a key of type {stored}, not {of}");
    }
    Ok(cast_with_options(column, of, &CastOptions { safe: false, ..CastOptions::default() })?)
}

const NAME: &str = "range";

#[derive(Debug)]
struct Route {
    encoder: KeyEncoder,
    cuts: RangeCuts,
    signature: Signature,
}

impl ScalarUDFImpl for Route {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _types: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt32)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let keys: Vec<_> = args.args.into_iter().map(|key| key.into_array(args.number_rows)).try_collect()?;
        Ok(ColumnarValue::Array(Arc::new(UInt32Array::from(self.cuts.route(&self.encoder, &keys)?))))
    }
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Route {}

impl Hash for Route {
    fn hash<H: Hasher>(&self, _state: &mut H) {}
}
