//! Encoding and decoding a plan on the client, to see what the cluster would get.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning, displayable};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_proto_converter,
};
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode};

use super::codec::Codec;
use super::functions::needs_more_than_a_name;
use crate::planner::window_calls;

/// What the encoding of a window call leaves out. Only its `Debug` shows these.
const UNSENT: [&str; 3] = ["filter: Some(", "ignore_nulls: true", "is_reversed: true"];

/// Whether the plan comes back with the same description and types.
pub(super) fn is_faithful(plan: &Arc<dyn ExecutionPlan>) -> bool {
    // The keys of a shuffle travel with only the names of their functions.
    if let Partitioning::Hash(keys, _) = &plan.properties().partitioning
        && plan.is::<RepartitionExec>()
        && keys.iter().any(|key| key.exists(|part| Ok(needs_more_than_a_name(part))).unwrap_or(true))
    {
        return false;
    }
    if window_calls(plan)
        .iter()
        .map(|call| format!("{call:?}"))
        .any(|call| UNSENT.iter().any(|part| call.contains(part)))
    {
        return false;
    }
    let converter = SubqueryValues { is_trial: true, has_replaced: Cell::new(false) };
    let shown = |plan: &Arc<dyn ExecutionPlan>| displayable(plan.as_ref()).indent(true).to_string();
    let types = |plan: &Arc<dyn ExecutionPlan>| {
        Vec::from_iter(plan.schema().fields().iter().map(|field| field.data_type().clone()))
    };
    match converter.round_trip(Arc::clone(plan), &TaskContext::default()) {
        Ok(back) => types(&back) == types(plan) && (converter.has_replaced.get() || shown(&back) == shown(plan)),
        Err(error) => {
            log::debug!("{} stays on the client: {error}", plan.name());
            false
        }
    }
}

/// The client runs scalar subqueries before the plans that use them, whose tasks get their values.
pub(super) fn with_subquery_values(
    plan: Arc<dyn ExecutionPlan>,
    context: &TaskContext,
) -> Result<Arc<dyn ExecutionPlan>> {
    SubqueryValues { is_trial: false, has_replaced: Cell::new(false) }.round_trip(plan, context)
}

struct SubqueryValues {
    /// While planning there are no values yet, so NULL stands in.
    is_trial: bool,
    has_replaced: Cell<bool>,
}

impl SubqueryValues {
    fn round_trip(&self, plan: Arc<dyn ExecutionPlan>, context: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
        let bytes = physical_plan_to_bytes_with_proto_converter(plan, &Codec::strict(), self)?;
        physical_plan_from_bytes_with_extension_codec(&bytes, context, &Codec::strict())
    }

    fn value_of(&self, subquery: &Arc<dyn PhysicalExpr>) -> Result<ScalarValue> {
        self.has_replaced.set(true);
        if self.is_trial {
            return ScalarValue::try_from(subquery.data_type(&Schema::empty())?);
        }
        match subquery.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty())))? {
            ColumnarValue::Scalar(value) => Ok(value),
            ColumnarValue::Array(values) => ScalarValue::try_from_array(&values, 0),
        }
    }
}

impl PhysicalProtoConverterExtension for SubqueryValues {
    fn physical_expr_to_proto(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        let replaced = Arc::clone(expr).transform_up(|part| match part.is::<ScalarSubqueryExpr>() {
            true => Ok(Transformed::yes(Arc::new(Literal::new(self.value_of(&part)?)) as _)),
            false => Ok(Transformed::no(part)),
        });
        serialize_physical_expr_with_converter(&replaced?.data, codec, self)
    }

    fn execution_plan_to_proto(
        &self,
        plan: &Arc<dyn ExecutionPlan>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), codec, self)
    }

    fn proto_to_execution_plan(
        &self,
        proto: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.default_proto_to_execution_plan(proto, context)
    }

    fn proto_to_physical_expr(
        &self,
        proto: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        self.default_proto_to_physical_expr(proto, schema, context)
    }
}
