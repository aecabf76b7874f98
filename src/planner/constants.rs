//! The values that are known before any row is read.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use super::tree::{Door, any_part, has_subquery, project};
use super::workarounds::{Simplifier, settle_types};

/// `value` as a statement would compute it, with its constants and `now()` filled in.
pub(super) fn simplified(value: Expr, rows: LogicalPlan, config: &Arc<ConfigOptions>) -> Result<Expr> {
    // A function that is called by another name, such as `current_timestamp`, is inside an alias.
    let value = value.unalias_nested().data;
    let typed = TypeCoercion::new().analyze(settle_types(project(rows, [value])?, config, Door::Serac)?, config)?;
    let context = SimplifyContext::builder().with_config_options(Arc::clone(config)).with_current_time();
    Ok(Simplifier::new(context.build()).plan(typed)?.expressions().remove(0).unalias())
}

/// The value of an expression without columns, if it has one before any row is read.
pub(crate) fn constant_value(value: Expr, config: &Arc<ConfigOptions>) -> Result<Option<ScalarValue>> {
    let value = simplified(value, LogicalPlanBuilder::empty(true).build()?, config)?;
    Ok(value.as_literal().cloned())
}

/// `value` as a literal if it is a constant, and else as it is.
pub(super) fn folded(value: Expr, config: &ConfigOptions) -> Result<Expr> {
    let is_variable = |part: &Expr| {
        matches!(
            part,
            Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Placeholder(_) | Expr::LambdaVariable(_)
        )
    };
    if value.as_literal().is_some() || any_part(&value, is_variable) || has_subquery(&value) {
        return Ok(value);
    }
    Ok(constant_value(value.clone(), &Arc::new(config.clone()))?.map_or(value, lit))
}
