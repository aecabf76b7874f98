//! Computing an expression while a statement is planned.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::walk::any_part;

/// What DataFusion needs, without a guard of its own, to name or evaluate an expression of that depth.
const SPARE_STACK: usize = 512 << 10;
pub(crate) fn with_spare_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(SPARE_STACK, 8 * SPARE_STACK, work)
}

pub(crate) fn needs_rows(expr: &Expr) -> bool {
    use Expr::*;
    matches!(
        expr,
        Column(_)
            | OuterReferenceColumn(..)
            | Placeholder(_)
            | ScalarVariable(..)
            | ScalarSubquery(_)
            | Exists(_)
            | InSubquery(_)
            | SetComparison(_)
            | AggregateFunction(_)
            | WindowFunction(_)
            | GroupingSet(_)
            | LambdaVariable(_)
    )
}

pub(crate) fn compile(
    expr: &Expr,
    schema: &DFSchema,
    config: Option<&Arc<ConfigOptions>>,
) -> Result<Arc<dyn PhysicalExpr>> {
    let mut properties = ExecutionProps::new();
    properties.config_options = config.cloned();
    create_physical_expr(expr, schema, &properties, &PhysicalPlanningContext::default())
}

pub(crate) fn evaluate(expr: &Expr, config: Option<&Arc<ConfigOptions>>) -> Result<ScalarValue> {
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let batch = RecordBatch::try_new_with_options(Schema::empty().into(), vec![], &one_row)?;
    ScalarValue::try_from_array(&compile(expr, &DFSchema::empty(), config)?.evaluate(&batch)?.into_array(1)?, 0)
}

/// The value of an expression that needs no row, no coercion and no setting.
pub(crate) fn constant(expr: &Expr) -> Option<ScalarValue> {
    (!any_part(expr, needs_rows) && !expr.is_volatile()).then(|| evaluate(expr, None).ok())?
}
