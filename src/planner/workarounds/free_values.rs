//! The outer columns that a subquery uses. DataFusion's own list of them leaves out those of the subqueries inside it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};
use recursive::recursive;

use super::guards::is_movable;
use crate::planner::tree::{any_part, is_lateral, map_expressions, map_inputs, parts_down, scope_of, subquery_of_mut};

/// The columns of enclosing queries that `plan` uses.
pub(crate) fn free_columns(plan: &LogicalPlan) -> Result<Vec<Column>> {
    let mut columns = vec![];
    map_free(plan.clone(), &mut vec![], &mut |reference| {
        any_part(&reference, |part| {
            columns.extend(if let Expr::OuterReferenceColumn(_, column) = part { Some(column.clone()) } else { None });
            false
        });
        Ok(reference)
    })?;
    Ok(columns)
}

/// Rewrites each reference that none of `scopes`, nor a query inside `plan`, answers.
#[recursive]
pub(crate) fn map_free(
    plan: LogicalPlan,
    scopes: &mut Vec<DFSchemaRef>,
    rewrite: &mut dyn FnMut(Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let node = match plan {
        LogicalPlan::Join(mut join) if is_lateral(&join.right) => {
            join.left = map_free(Arc::unwrap_or_clone(join.left), scopes, rewrite)?.into();
            scopes.push(Arc::clone(join.left.schema()));
            join.right = map_free(Arc::unwrap_or_clone(join.right), scopes, rewrite)?.into();
            scopes.pop();
            LogicalPlan::Join(join)
        }
        other => map_inputs(other, |input| map_free(input, scopes, rewrite))?,
    };
    let scope = scope_of(&node)?;
    map_expressions(node, |expr| {
        let rewritten = parts_down(expr, &mut |mut part| {
            if is_free_value(&part, scopes) {
                return Ok(Transformed::new(rewrite(part)?, true, TreeNodeRecursion::Jump));
            }
            if let Some(inner) = subquery_of_mut(&mut part) {
                scopes.push(Arc::clone(&scope));
                inner.subquery = map_free(inner.subquery.as_ref().clone(), scopes, rewrite)?.into();
                scopes.pop();
            }
            Ok(Transformed::yes(part))
        });
        Ok(rewritten?.data)
    })
}

/// A field of an outer struct counts as a value of its own, which keeps the domain small.
fn is_free_value(expr: &Expr, scopes: &[DFSchemaRef]) -> bool {
    match expr {
        Expr::OuterReferenceColumn(_, column) => scopes.iter().all(|scope| !scope.has_column(column)),
        Expr::Cast(cast) => is_free_value(&cast.expr, scopes) && is_movable(expr, &DFSchema::empty()),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            is_free_value(&call.args[0], scopes) && call.args[1..].iter().all(|name| name.as_literal().is_some())
        }
        _ => false,
    }
}
