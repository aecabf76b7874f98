//! Finds the `LATERAL` relations of a plan.
//!
//! DataFusion marks one with a subquery node, but only if it names an outer column itself. It leaves no mark where
//! only a subquery inside does, nor on a join in a `FROM` list that holds one.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchemaRef, Result, not_impl_err};
use datafusion::logical_expr::{Join, LogicalPlan, Subquery};
use recursive::recursive;

use crate::planner::tree::{any_node, is_lateral, map_inputs, own_expressions, parts_down, scope_of, subquery_of_mut};
use crate::planner::workarounds::free_columns;

/// Adds the marks that DataFusion left out. `scopes` are the columns of the enclosing queries.
#[recursive]
pub(super) fn mark_laterals(plan: LogicalPlan, scopes: &mut Vec<DFSchemaRef>) -> Result<LogicalPlan> {
    let node = match plan {
        LogicalPlan::Join(mut join) => {
            if lacks_mark(&join, scopes)? {
                let mark = Subquery { subquery: join.right, outer_ref_columns: vec![], spans: Default::default() };
                join.right = LogicalPlan::Subquery(mark).into();
            }
            join.left = mark_laterals(Arc::unwrap_or_clone(join.left), scopes)?.into();
            let enclosing = scopes.len();
            scopes.extend(is_lateral(&join.right).then(|| Arc::clone(join.left.schema())));
            join.right = mark_laterals(Arc::unwrap_or_clone(join.right), scopes)?.into();
            scopes.truncate(enclosing);
            LogicalPlan::Join(join)
        }
        other => map_inputs(other, |input| mark_laterals(input, scopes))?,
    };
    scopes.push(scope_of(&node)?);
    let marked = own_expressions(node, &mut |expr| {
        parts_down(expr, &mut |mut part| {
            let Some(inner) = subquery_of_mut(&mut part) else { return Ok(Transformed::no(part)) };
            inner.subquery = mark_laterals(inner.subquery.as_ref().clone(), scopes)?.into();
            Ok(Transformed::yes(part))
        })
    });
    scopes.pop();
    Ok(marked?.data)
}

fn lacks_mark(Join { left, right, .. }: &Join, scopes: &[DFSchemaRef]) -> Result<bool> {
    if is_lateral(right) || !any_node(right, |node| matches!(node, LogicalPlan::Subquery(_))) {
        return Ok(false);
    }
    // It would have been marked, had it been LATERAL.
    if !matches!(**right, LogicalPlan::Join(_)) && !right.all_out_ref_exprs().is_empty() {
        return Ok(false);
    }
    let mut from_left = free_columns(right)?;
    from_left.retain(|column| left.schema().has_column(column));
    match from_left.iter().find(|column: &&Column| scopes.iter().any(|scope| scope.has_column(column))) {
        Some(column) => {
            not_impl_err!("{column} may be of the joined table or of the outer query; give one of them another alias")
        }
        None => Ok(!from_left.is_empty()),
    }
}
