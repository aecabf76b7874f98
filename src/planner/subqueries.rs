//! Rewrites of the `IN` and `EXISTS` forms that DataFusion 55 answers wrongly, or not at all.
//!
//! It evaluates `x IN (S)` in two-valued logic unless that is a whole conjunct of a filter, and
//! plans neither form in a projection. With `y` for the column of `S`, SQL's answer is:
//!
//! ```text
//! CASE WHEN S has y = x THEN true
//!      WHEN S has y IS NULL OR (x IS NULL AND S has a row) THEN NULL
//!      ELSE false END
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, exists, in_subquery, lit,
    not, scalar_subquery, when,
};

pub(super) fn make_subqueries_sound(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut rewrites = 0;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let mut rewriter =
            Rewriter { schema: &schema, in_filter: matches!(node, LogicalPlan::Filter(_)), rewrites: &mut rewrites };
        node.map_expressions(|expr| {
            if !expr.exists(|part| Ok(matches!(part, Expr::InSubquery(_) | Expr::Exists(_))))? {
                return Ok(Transformed::no(expr));
            }
            let (name, only_truth_matters) = (names.save(&expr), rewriter.in_filter);
            Ok(rewriter.rewrite(expr, only_truth_matters)?.update_data(|expr| name.restore(expr)))
        })
    });
    Ok(rewritten?.data)
}

struct Rewriter<'a> {
    schema: &'a DFSchema,
    in_filter: bool,
    rewrites: &'a mut usize,
}

impl Rewriter<'_> {
    /// `only_truth_matters` where NULL and false have the same effect.
    fn rewrite(&mut self, expr: Expr, only_truth_matters: bool) -> Result<Transformed<Expr>> {
        let passes_on =
            only_truth_matters && matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }));
        expr.map_children(|child| self.rewrite(child, passes_on))?.transform_data(|expr| {
            let (answer, negated) = match expr {
                Expr::InSubquery(InSubquery { negated: false, .. }) if only_truth_matters => {
                    return Ok(Transformed::no(expr));
                }
                Expr::InSubquery(InSubquery { expr, subquery, negated }) => (self.is_in(*expr, &subquery)?, negated),
                Expr::Exists(Exists { subquery, negated }) if !self.in_filter => {
                    (self.has_row(subquery.subquery.as_ref().clone())?, negated)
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
        // The alias keeps the subquery's column apart from an outer one of the same name.
        *self.rewrites += 1;
        let set = LogicalPlanBuilder::from(Arc::clone(&subquery.subquery)).alias(format!("__in_{}", self.rewrites))?;
        let member = Expr::Column(Column::from(set.schema().qualified_field(0)));
        let is_found = match self.in_filter {
            true => in_subquery(value.clone(), Arc::clone(&subquery.subquery)),
            false => self.has_row(set.clone().filter(member.clone().eq(self.as_outer(value.clone())?))?.build()?)?,
        };
        let mut doubts = Vec::new();
        if member.nullable(set.schema())? {
            doubts.push(self.has_row(set.clone().filter(member.is_null())?.build()?)?);
        }
        if value.nullable(self.schema)? {
            doubts.push(value.clone().is_null().and(self.has_row(set.build()?)?));
        }
        let Some(is_unknown) = doubts.into_iter().reduce(Expr::or) else { return Ok(is_found) };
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

fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            Ok(if expr.is_volatile() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}
