//! Rewrites of the subqueries that DataFusion 55 answers wrongly, or not at all.
//!
//! It evaluates `x IN (S)` in two-valued logic unless that is a whole conjunct of a filter, and
//! plans neither `IN` nor `EXISTS` in a projection. With `y` for the column of `S`, SQL's answer is:
//!
//! ```text
//! CASE WHEN S has y = x THEN true
//!      WHEN S has y IS NULL OR (x IS NULL AND S has a row) THEN NULL
//!      ELSE false END
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::functions_aggregate::expr_fn::{array_agg, count};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, col, exists,
    in_subquery, lit, not, scalar_subquery, when,
};

use crate::functions::only_element;

/// A second run changes nothing.
pub(super) fn make_subqueries_sound(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut rewrites = 0;
    plan.transform_up_with_subqueries(|node| {
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let place = match node {
            LogicalPlan::Filter(_) => Place::Conjunct,
            LogicalPlan::Join(_) => Place::Condition,
            _ => Place::Value,
        };
        let mut rewriter = Rewriter { schema: &schema, in_filter: place != Place::Value, rewrites: &mut rewrites };
        node.map_expressions(|expr| {
            if !expr
                .exists(|part| Ok(matches!(part, Expr::InSubquery(_) | Expr::Exists(_) | Expr::ScalarSubquery(_))))?
            {
                return Ok(Transformed::no(expr));
            }
            let (name, rewritten) = (names.save(&expr), rewriter.rewrite(expr, place)?);
            Ok(if rewritten.transformed { rewritten.update_data(|expr| name.restore(expr)) } else { rewritten })
        })
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A whole conjunct of a filter.
    Conjunct,
    /// Elsewhere in a filter, where NULL and false have the same effect.
    Condition,
    Value,
}

struct Rewriter<'a> {
    schema: &'a DFSchema,
    in_filter: bool,
    rewrites: &'a mut usize,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, expr: Expr, place: Place) -> Result<Transformed<Expr>> {
        let mut places = match &expr {
            Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => vec![place; 2],
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) if place != Place::Value => vec![Place::Condition; 2],
            Expr::Case(case) if self.in_filter && case.expr.is_none() => {
                [Place::Condition, Place::Value].repeat(case.when_then_expr.len())
            }
            _ => vec![],
        }
        .into_iter();
        expr.map_children(|child| self.rewrite(child, places.next().unwrap_or(Place::Value)))?.transform_data(|expr| {
            let (answer, negated) = match expr {
                Expr::InSubquery(InSubquery { negated: false, .. }) if place != Place::Value => {
                    return Ok(Transformed::no(expr));
                }
                Expr::InSubquery(InSubquery { ref subquery, .. })
                    if place == Place::Conjunct && subquery.outer_ref_columns.is_empty() =>
                {
                    return Ok(Transformed::no(expr));
                }
                Expr::InSubquery(InSubquery { expr, subquery, negated }) => (self.is_in(*expr, &subquery)?, negated),
                Expr::Exists(Exists { subquery, negated }) if !self.in_filter => {
                    (self.has_row(subquery.subquery.as_ref().clone())?, negated)
                }
                Expr::ScalarSubquery(subquery) => {
                    let keyed = with_plain_keys(subquery.subquery.as_ref().clone())?;
                    let mut value = aggregated(subquery.with_plan(Arc::new(keyed.data)))?;
                    value.transformed |= keyed.transformed;
                    return Ok(value);
                }
                other => return Ok(Transformed::no(other)),
            };
            Ok(Transformed::yes(if negated { not(answer) } else { answer }))
        })
    }

    fn is_in(&mut self, value: Expr, subquery: &Subquery) -> Result<Expr> {
        if subquery.subquery.schema().fields().len() != 1 {
            return not_impl_err!("IN takes a subquery of one column; use EXISTS to compare several");
        }
        let is_correlated = !subquery.outer_ref_columns.is_empty();
        let (member, mut set) = only_column(&subquery.subquery);
        let member = if is_correlated {
            if value.column_refs().iter().any(|column| set.schema().is_column_from_schema(column)) {
                return not_impl_err!("a correlated IN subquery needs other aliases than the tables outside it");
            }
            member
        } else {
            // The alias keeps the subquery's column apart from an outer one of the same name.
            *self.rewrites += 1;
            set = set.project([member.alias("__member")])?.alias(format!("__in_{}", self.rewrites))?;
            Expr::from(set.schema().qualified_field(0))
        };
        let is_found = match self.in_filter && !is_correlated {
            true => in_subquery(value.clone(), Arc::new(set.clone().build()?)),
            false => self.has_row(restricted(&set, member.clone().eq(self.as_outer(value.clone())?))?)?,
        };
        let mut doubts = Vec::new();
        if member.nullable(set.schema())? {
            doubts.push(self.has_row(restricted(&set, member.is_null())?)?);
        }
        if value.nullable(self.schema)? {
            doubts.push(value.clone().is_null().and(self.has_row(set.build()?)?));
        }
        // Without a doubt, the CASE keeps the result from being rewritten again.
        let Some(is_unknown) = doubts.into_iter().reduce(Expr::or) else {
            return when(is_found, lit(true)).otherwise(lit(false));
        };
        if value.is_volatile() || is_volatile(&subquery.subquery)? {
            return not_impl_err!(
                "NOT IN, or IN inside an expression, over nullable columns cannot have a volatile function; use EXISTS"
            );
        }
        when(is_found, lit(true)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))
    }

    fn has_row(&self, rows: LogicalPlan) -> Result<Expr> {
        if self.in_filter && !rows.all_out_ref_exprs().is_empty() {
            return Ok(exists(Arc::new(rows)));
        }
        let rows = with_plain_keys(rows)?.data;
        let counted = LogicalPlanBuilder::from(rows).aggregate(Vec::<Expr>::new(), [count(lit(1)).alias("rows")])?;
        Ok(scalar_subquery(Arc::new(counted.build()?)).gt(lit(0i64)))
    }

    fn as_outer(&self, value: Expr) -> Result<Expr> {
        let outer = value.transform_up(|part| match part {
            Expr::Column(column) => Ok(Transformed::yes(Expr::OuterReferenceColumn(
                Arc::clone(self.schema.qualified_field_from_column(&column)?.1),
                column,
            ))),
            other => Ok(Transformed::no(other)),
        });
        Ok(outer?.data)
    }
}

/// A subquery's value, and the rows that it is computed from, where a condition can still be added.
fn only_column(subquery: &Arc<LogicalPlan>) -> (Expr, LogicalPlanBuilder) {
    match subquery.as_ref() {
        LogicalPlan::Distinct(Distinct::All(input)) => only_column(input),
        LogicalPlan::Projection(node) => (node.expr[0].clone().unalias(), Arc::clone(&node.input).into()),
        other => (Expr::from(other.schema().qualified_field(0)), Arc::clone(subquery).into()),
    }
}

/// One filter, since DataFusion loses a column when two correlated ones stand on each other.
fn restricted(rows: &LogicalPlanBuilder, condition: Expr) -> Result<LogicalPlan> {
    match rows.plan() {
        LogicalPlan::Filter(own) => restricted(&Arc::clone(&own.input).into(), own.predicate.clone().and(condition)),
        _ => rows.clone().filter(condition)?.build(),
    }
}

/// DataFusion ties a scalar subquery to the outer row only by plain columns, so struct fields become such.
fn with_plain_keys(subquery: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    subquery.transform_up(|node| {
        let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::no(node)) };
        let mut keys = vec![];
        let conjuncts = split_conjunction(&filter.predicate).into_iter().map(|conjunct| {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = conjunct else {
                return conjunct.clone();
            };
            let (own, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
            if !is_field(own) || !outer.contains_outer() || outer.any_column_refs() {
                return conjunct.clone();
            }
            let name = format!("__key_{}", keys.len());
            keys.push(own.clone().alias(&name));
            col(name).eq(*outer.clone())
        });
        let Some(predicate) = conjunction(conjuncts).filter(|_| !keys.is_empty()) else {
            return Ok(Transformed::no(node));
        };
        let columns = || node.schema().columns().into_iter().map(Expr::Column);
        let keyed = LogicalPlanBuilder::from(Arc::clone(&filter.input)).project(columns().chain(keys))?;
        Ok(Transformed::yes(keyed.filter(predicate)?.project(columns())?.build()?))
    })
}

fn is_field(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "get_field" && !expr.contains_outer()
        && (matches!(call.args[0], Expr::Column(_)) || is_field(&call.args[0])))
}

/// DataFusion plans a correlated scalar subquery only if it aggregates.
fn aggregated(subquery: Subquery) -> Result<Transformed<Expr>> {
    let is_plain = matches!(subquery.subquery.as_ref(), LogicalPlan::Projection(node)
        if node.expr.len() == 1 && !node.input.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_))))?);
    if subquery.outer_ref_columns.is_empty() || !is_plain {
        return Ok(Transformed::no(Expr::ScalarSubquery(subquery)));
    }
    let (value, rows) = only_column(&subquery.subquery);
    let values = rows.aggregate(Vec::<Expr>::new(), [array_agg(value).alias("__values")])?.build()?;
    Ok(Transformed::yes(only_element(scalar_subquery(Arc::new(values)))))
}

fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            Ok(if expr.is_volatile() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}
