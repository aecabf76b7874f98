//! Subqueries and outer values in `VALUES`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, Values, lit};
use itertools::Itertools;

use crate::planner::tree::{has_subquery, map_expressions, project, project_as};

/// `VALUES` computes its rows while it is planned, so it can hold neither a subquery nor an outer value.
pub(super) fn as_union(Values { values, schema }: Values) -> Result<LogicalPlan> {
    let needs_plan = |value: &Expr| has_subquery(value) || value.contains_outer();
    let (computed, constant): (Vec<_>, Vec<_>) = values.into_iter().partition(|row| row.iter().any(needs_plan));
    let one_row = project(LogicalPlanBuilder::empty(true).build()?, [lit(true).alias("__row")])?;
    let mut inputs: Vec<_> =
        computed.into_iter().map(|row| project_as(one_row.clone(), row, &schema).map(Arc::new)).try_collect()?;
    if !constant.is_empty() {
        inputs.push(LogicalPlan::Values(Values { values: constant, schema: Arc::clone(&schema) }).into());
    }
    match inputs.len() {
        1 => Ok(Arc::unwrap_or_clone(inputs.remove(0))),
        _ => map_expressions(LogicalPlan::Union(Union { inputs, schema }), Ok),
    }
}
