//! The functions that only plans hold, as text for another process.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, exec_datafusion_err, not_impl_err};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{AggregateUDF, Extension, LogicalPlan, ScalarUDF};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::logical_plan::from_proto::parse_exprs;
use datafusion_proto::logical_plan::to_proto::serialize_exprs;
use datafusion_proto::protobuf;
use prost::Message;

use crate::api::SeracSessionBuilder;
use crate::functions::{KeyStatisticsFunction, MergeKeyStatistics, describe_internal, internal_function};
use crate::planner::{Form, InTurn, Reduction, kernels};

const IN_TURN: &str = "in turn ";
const MOST_BYTES: usize = 1 << 20;

/// DataFusion's functions and ours, which mean the same in every process.
pub(super) static STOCK: LazyLock<SessionState> =
    LazyLock::new(|| SessionStateBuilder::new().with_default_features().with_serac().build());

pub(super) fn needs_more_than_a_name(expr: &Arc<dyn PhysicalExpr>) -> bool {
    expr.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| call.fun().inner().is::<InTurn>())
}

#[derive(Message)]
struct Steps {
    /// The form, whether it is pinned, and the name, as JSON.
    #[prost(string, tag = "1")]
    details: String,
    #[prost(message, repeated, tag = "2")]
    steps: Vec<protobuf::LogicalExprNode>,
    #[prost(message, required, tag = "3")]
    inputs: protobuf::Schema,
}

/// `None` for a function that is not ours, or that holds one.
pub(super) fn describe_scalar(function: &ScalarUDF) -> Option<String> {
    let Some(own) = function.inner().downcast_ref::<InTurn>() else {
        return kernels()
            .find(|kernel| kernel == function)
            .map(|_| function.name().into())
            .or_else(|| describe_internal(function));
    };
    let steps = Steps {
        details: serde_json::json!([own.form, own.is_pinned, own.name]).to_string(),
        steps: serialize_exprs(&own.steps, &Functions).ok()?,
        inputs: own.inputs.as_ref().try_into().ok()?,
    };
    // Each function inside a function doubles the text, so one with too many stays on the client.
    Some(format!("{IN_TURN}{}", hex::encode(steps.encode_to_vec()))).filter(|text| text.len() <= MOST_BYTES)
}

pub(super) fn scalar_function(description: &str) -> Option<ScalarUDF> {
    let Some(encoded) = description.strip_prefix(IN_TURN) else {
        return kernels().find(|kernel| kernel.name() == description).or_else(|| internal_function(description));
    };
    let message = Steps::decode(hex::decode(encoded).ok()?.as_slice()).ok()?;
    let (form, is_pinned, name): (Form, bool, String) = serde_json::from_str(&message.details).ok()?;
    let steps = parse_exprs(&message.steps, &TaskContext::from(&*STOCK), &Functions).ok()?;
    Some(InTurn::new(form, steps, Schema::try_from(&message.inputs).ok()?.into(), is_pinned, name).ok()?.into())
}

pub(super) fn describe_aggregate(function: &AggregateUDF) -> Option<String> {
    let own = function.inner();
    let sketch_size = (own.downcast_ref().map(|own: &KeyStatisticsFunction| own.sketch_size))
        .or(own.downcast_ref().map(|own: &MergeKeyStatistics| own.sketch_size));
    (sketch_size.is_some() || own.is::<Reduction>())
        .then(|| serde_json::json!([function.name(), sketch_size.flatten()]).to_string())
}

pub(super) fn aggregate_function(description: &str) -> Option<AggregateUDF> {
    let (name, sketch_size): (String, Option<usize>) = serde_json::from_str(description).ok()?;
    let statistics = [KeyStatisticsFunction { sketch_size }.into(), MergeKeyStatistics { sketch_size }.into()];
    Reduction::ALL.into_iter().map(AggregateUDF::from).chain(statistics).find(|function| function.name() == name)
}

/// For the expressions inside a function, which hold no plan.
#[derive(Debug)]
struct Functions;

impl LogicalExtensionCodec for Functions {
    fn try_encode_udf(&self, function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
        if !STOCK.udf(function.name()).is_ok_and(|stock| *stock == *function) {
            let description = describe_scalar(function)
                .ok_or_else(|| exec_datafusion_err!("executors do not know {}", function.name()))?;
            buffer.extend(description.into_bytes());
        }
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, buffer: &[u8]) -> Result<Arc<ScalarUDF>> {
        let function = str::from_utf8(buffer).ok().and_then(scalar_function);
        function.map(Arc::new).ok_or_else(|| exec_datafusion_err!("this Serac lacks the function {name}"))
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        not_impl_err!("an expression holds no plan")
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        not_impl_err!("an expression holds no plan")
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        not_impl_err!("an expression holds no table")
    }

    fn try_encode_table_provider(&self, _: &TableReference, _: Arc<dyn TableProvider>, _: &mut Vec<u8>) -> Result<()> {
        not_impl_err!("an expression holds no table")
    }
}
