//! Our operators and functions as protocol buffers.

use std::collections::HashMap;
use std::sync::Arc;

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use bytes::Bytes;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_err};
use datafusion::execution::{FunctionRegistry, TaskContext};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf;
use prost::Message;

use super::functions::{STOCK, aggregate_function, describe_aggregate, describe_scalar, scalar_function};
use super::task::TaskExec;
use super::ticket::ScanFilter;
use crate::planner::kernels;

/// Starts everything that we encode. No protocol buffer starts with a zero byte.
const MARK: &[u8] = b"\0serac ";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug)]
pub(super) struct Codec {
    /// For what is not ours. The client has none, so that such parts of a plan stay with it.
    next: Option<Arc<dyn PhysicalExtensionCodec>>,
}

#[derive(Message)]
struct Task {
    #[prost(string, tag = "1")]
    version: String,
    #[prost(string, tag = "2")]
    label: String,
    #[prost(bytes = "bytes", tag = "3")]
    work: Bytes,
    #[prost(message, required, tag = "4")]
    schema: protobuf::Schema,
    #[prost(message, optional, tag = "5")]
    filter: Option<protobuf::PhysicalExprNode>,
    #[prost(message, required, tag = "6")]
    filter_schema: protobuf::Schema,
}

impl Codec {
    pub(super) fn strict() -> Self {
        Self { next: None }
    }

    pub(super) fn before(next: Option<Arc<dyn PhysicalExtensionCodec>>) -> Self {
        Self { next: next.or_else(|| Some(Arc::new(BallistaPhysicalExtensionCodec::default()))) }
    }

    fn next(&self, name: &str) -> Result<&dyn PhysicalExtensionCodec> {
        self.next.as_deref().map_or_else(|| not_impl_err!("executors do not know {name}"), Ok)
    }
}

/// Implements the two methods for a kind of function. A stock one travels by its name alone.
macro_rules! functions {
    ($kind:ty, $find:ident, $encode:ident, $decode:ident, $describe:expr, $rebuild:expr) => {
        fn $encode(&self, function: &$kind, buffer: &mut Vec<u8>) -> Result<()> {
            let is_stock = STOCK.$find(function.name()).is_ok_and(|stock| *stock == *function);
            match if is_stock { Some(String::new()) } else { $describe(function) } {
                Some(details) => buffer.extend([MARK, details.as_bytes()].concat()),
                None => self.next(function.name())?.$encode(function, buffer)?,
            }
            Ok(())
        }

        fn $decode(&self, name: &str, buffer: &[u8]) -> Result<Arc<$kind>> {
            match buffer.strip_prefix(MARK) {
                None => self.next(name)?.$decode(name, buffer),
                Some([]) => STOCK.$find(name),
                Some(details) => {
                    let function: Option<$kind> = str::from_utf8(details).ok().and_then($rebuild);
                    function.map(Arc::new).ok_or_else(|| exec_datafusion_err!("this Serac lacks the function {name}"))
                }
            }
        }
    };
}

impl PhysicalExtensionCodec for Codec {
    functions!(ScalarUDF, udf, try_encode_udf, try_decode_udf, describe_scalar, scalar_function);
    functions!(AggregateUDF, udaf, try_encode_udaf, try_decode_udaf, describe_aggregate, aggregate_function);
    functions!(WindowUDF, udwf, try_encode_udwf, try_decode_udwf, |_| None, |_| None);
    functions!(
        HigherOrderUDF,
        higher_order_function,
        try_encode_higher_order_function,
        try_decode_higher_order_function,
        |_| None,
        |_| None
    );

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buffer: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(task) = node.downcast_ref::<TaskExec>() else {
            return self.next(node.name())?.try_encode(node, buffer, converter);
        };
        let filter = task.filter.as_ref();
        let message = Task {
            version: VERSION.into(),
            label: task.label.clone(),
            work: task.work.clone(),
            schema: task.schema().try_into()?,
            filter: filter.map(|filter| converter.physical_expr_to_proto(&filter.expr, self)).transpose()?,
            filter_schema: filter.map(|filter| filter.schema.as_ref().try_into()).transpose()?.unwrap_or_default(),
        };
        buffer.extend([MARK, &message.encode_to_vec()].concat());
        Ok(())
    }

    fn try_decode(
        &self,
        buffer: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(message) = buffer.strip_prefix(MARK) else {
            return self.next("an operator")?.try_decode(buffer, inputs, context, converter);
        };
        let task = Task::decode(message).map_err(|error| exec_datafusion_err!("a task does not parse: {error}"))?;
        if task.version != VERSION {
            return exec_err!(
                "the client has Serac {}, and the cluster {VERSION}; they must be the same",
                task.version
            );
        }
        let schema: SchemaRef = Arc::new(Schema::try_from(&task.filter_schema)?);
        let decode =
            |expr| converter.proto_to_physical_expr(&expr, &schema, &PhysicalPlanDecodeContext::new(context, self));
        let filter = task.filter.map(decode).transpose()?.map(|expr| ScanFilter { expr, schema });
        Ok(Arc::new(TaskExec::new(
            task.label,
            task.work,
            filter,
            Arc::new(Schema::try_from(&task.schema)?),
            inputs.into(),
        )))
    }

    fn try_encode_expr(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        buffer: &mut Vec<u8>,
        context: &PhysicalExprEncodeCtx<'_>,
    ) -> Result<()> {
        self.next("an expression")?.try_encode_expr(expr, buffer, context)
    }

    fn try_decode_expr(
        &self,
        buffer: &[u8],
        inputs: &[Arc<dyn PhysicalExpr>],
        context: &PhysicalExprDecodeCtx<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        self.next("an expression")?.try_decode_expr(buffer, inputs, context)
    }
}

/// Ballista encodes the keys of a shuffle itself, and their functions by name. An executor's own
/// function must then not stand in for the one that the client means.
pub(super) fn with_stock_functions(own: Option<&BallistaFunctionRegistry>) -> BallistaFunctionRegistry {
    let mut all = BallistaFunctionRegistry::from(&*STOCK);
    all.scalar_functions.extend(kernels().map(|function| (function.name().into(), Arc::new(function))));
    let Some(own) = own else { return all };
    fn beneath<T: Clone>(own: &HashMap<String, T>, stock: HashMap<String, T>) -> HashMap<String, T> {
        own.clone().into_iter().chain(stock).collect()
    }
    BallistaFunctionRegistry {
        scalar_functions: beneath(&own.scalar_functions, all.scalar_functions),
        aggregate_functions: beneath(&own.aggregate_functions, all.aggregate_functions),
        window_functions: beneath(&own.window_functions, all.window_functions),
        higher_order_functions: beneath(&own.higher_order_functions, all.higher_order_functions),
    }
}

/// A scan's plan lists its files, and a writer's report describes them.
pub(super) const MOST_MESSAGE_BYTES: u32 = 1 << 30;
