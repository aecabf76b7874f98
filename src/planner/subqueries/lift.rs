//! Joins subqueries to the rows of the operator that they stand in.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::{JoinType, Result, exec_err};
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Case, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit, not, scalar_subquery,
    when,
};
use itertools::Itertools;
use recursive::recursive;

use super::outer::Correlated;
use super::quantified::Quantified;
use super::tie::Tied;
use super::unnester::{Lifter, Unnester};
use crate::planner::tree::{
    Compute, Kernel, aggregate, as_first, chain, columns_of, filter, has_subquery, join, map_children, operands,
    project, replace,
};
use crate::planner::workarounds::{NULLABLE, is_movable};

/// A scalar subquery's value, from its first row and the number of its rows.
pub(crate) const ONLY_ROW: Kernel = Kernel {
    name: "only_row",
    returns: as_first,
    run: Compute::OnArrays(|values| match values[1].as_primitive::<Int64Type>().iter().any(|rows| rows > Some(1)) {
        true => exec_err!("a scalar subquery returned more than one row"),
        false => Ok(Arc::clone(&values[0])),
    }),
    may_fail: true,
};

impl<'a> Lifter<'a> {
    pub(super) fn new(unnester: &'a mut Unnester, rows: LogicalPlan) -> Self {
        Self { unnester, rows, guards: vec![] }
    }

    /// Drops the rows for which `condition` is not true.
    pub(super) fn keep_where(&mut self, condition: Expr) -> Result<()> {
        let condition = match condition {
            Expr::Not(inner) => match *inner {
                Expr::Exists(test) => Expr::Exists(Exists { negated: !test.negated, ..test }),
                other => not(other),
            },
            other => other,
        };
        let rest = match Quantified::of(condition) {
            Ok(test) => self.keep_where_quantified(test)?,
            Err(Expr::Exists(Exists { subquery, negated })) => {
                let correlated = self.correlated(&subquery)?;
                if !correlated.values.is_empty() {
                    let matched = self.matched(correlated, false)?;
                    let kind = if negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
                    return self.join(kind, matched.rows, matched.conditions);
                }
                Some(self.lift(Expr::Exists(Exists { subquery, negated }))?)
            }
            Err(other) => Some(self.lift(other)?),
        };
        self.rows = filter(std::mem::take(&mut self.rows), rest.into_iter().collect())?;
        Ok(())
    }

    /// `expr`, over the columns that this joins to the rows.
    #[recursive]
    pub(super) fn lift(&mut self, expr: Expr) -> Result<Expr> {
        if !has_subquery(&expr) {
            return Ok(expr);
        }
        let guards = self.guards.len();
        let lifted = match Quantified::of(expr) {
            Ok(test) => self.quantified(test)?,
            Err(Expr::ScalarSubquery(subquery)) => self.scalar(&subquery)?,
            Err(Expr::Exists(Exists { subquery, negated })) => {
                let subquery = self.correlated(&subquery)?;
                let exists = self.exists(subquery)?;
                if negated { not(exists) } else { exists }
            }
            Err(whole @ Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. })) => {
                let mut parts = vec![];
                for part in operands(whole, op) {
                    let part = self.lift(part)?;
                    self.guard(if op == Operator::And {
                        part.clone().is_not_false()
                    } else {
                        part.clone().is_not_true()
                    });
                    parts.push(part);
                }
                chain(op, parts)
            }
            Err(Expr::Case(case)) => self.case(case)?,
            Err(other) => map_children(other, |child| self.lift(child))?,
        };
        self.guards.truncate(guards);
        Ok(lifted)
    }

    fn case(&mut self, case: Case) -> Result<Expr> {
        let operand = case.expr.map(|operand| self.lift(*operand)).transpose()?;
        let mut branches = vec![];
        for (test, value) in case.when_then_expr {
            let test = self.lift(*test)?;
            let applies = operand.clone().map_or(test.clone(), |operand| operand.eq(test.clone()));
            let guards = self.guards.len();
            self.guard(applies.clone());
            branches.push((test.into(), self.lift(*value)?.into()));
            self.guards.truncate(guards);
            self.guard(applies.is_not_true());
        }
        let otherwise = case.else_expr.map(|value| self.lift(*value)).transpose()?;
        Ok(Expr::Case(Case::new(operand.map(Box::new), branches, otherwise.map(Box::new))))
    }

    /// A guard is evaluated a second time, so one that might then fail or differ is left out.
    fn guard(&mut self, condition: Expr) {
        if is_movable(&condition, self.rows.schema()) && !has_subquery(&condition) {
            self.guards.push(condition);
        }
    }

    pub(super) fn correlated(&mut self, subquery: &Subquery) -> Result<Correlated> {
        Correlated::find(self.unnester, subquery.subquery.as_ref().clone(), self.rows.schema())
    }

    /// The rows whose values a subquery will be asked about.
    pub(super) fn rows_for_domain(&mut self) -> Result<LogicalPlan> {
        self.rows = self.unnester.reusable(std::mem::take(&mut self.rows))?;
        filter(self.rows.clone(), self.guards.clone())
    }

    pub(super) fn exists(&mut self, subquery: Correlated) -> Result<Expr> {
        let plan = match subquery.values.is_empty() {
            true => LogicalPlanBuilder::from(subquery.plan).limit(0, Some(1))?.build()?,
            false => subquery.plan,
        };
        let tied = self.tie(Correlated { plan, ..subquery }, false)?;
        let rows = self.summarize(tied, vec![count(lit(1i64))])?.remove(0);
        Ok(rows.gt(lit(0i64)).is_true())
    }

    fn scalar(&mut self, subquery: &Subquery) -> Result<Expr> {
        let subquery = self.correlated(subquery)?;
        self.only_value(subquery)
    }

    pub(super) fn only_value(&mut self, subquery: Correlated) -> Result<Expr> {
        let value = columns_of(subquery.plan.schema()).remove(0);
        if subquery.values.is_empty() && self.unnester.keeps_scalars {
            // It is NULL without a row, whatever its column says. The fresh name keeps two draws apart.
            let (value, _) = self.unnester.named("value", NULLABLE.call([value]));
            return Ok(scalar_subquery(self.unnester.unnest(project(subquery.plan, [value])?)?.into()));
        }
        if let Some((result, node)) = plain_aggregate(&subquery) {
            let (outputs, calls) = (columns_of(&node.schema), node.aggr_expr.clone());
            let is_used_warily = !calls.iter().all(|call| is_movable(call, node.input.schema()));
            let tied = self.tie(Correlated { plan: node.input.as_ref().clone(), ..subquery }, is_used_warily)?;
            let over_no_rows = |(joined, call): (Expr, &Expr)| match aggregate_name(call) {
                Some("count") => when(joined.clone().is_null(), lit(0i64)).otherwise(joined),
                _ => Ok(joined),
            };
            let joined = self.summarize(tied, calls.clone())?;
            let joined: Vec<_> = joined.into_iter().zip(&calls).map(over_no_rows).try_collect()?;
            return replace(result, |part| outputs.iter().position(|own| own == part).map(|at| joined[at].clone()));
        }
        let tied = self.tie(subquery, false)?;
        Ok(ONLY_ROW.call(self.summarize(tied, vec![first_value(value, vec![]), count(lit(1i64))])?))
    }

    /// Joins to each outer row the aggregates of its subquery rows. All may be NULL where it has none.
    pub(super) fn summarize(&mut self, Tied { rows, keys }: Tied, calls: Vec<Expr>) -> Result<Vec<Expr>> {
        let (outer, inner): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let (width, grouped) = (inner.len(), aggregate(rows, inner, self.unnester.all_named("call", calls).0)?);
        let (named, mut keys) = self.unnester.all_named("value", columns_of(grouped.schema()));
        let (summary, values) = (self.unnester.unnest(project(grouped, named)?)?, keys.split_off(width));
        if width == 0 {
            // DataFusion holds the left side in memory.
            self.rows = join(summary, JoinType::Inner, std::mem::take(&mut self.rows), vec![])?;
        } else {
            self.join(JoinType::Left, summary, outer.into_iter().zip(keys).map(|(own, key)| own.eq(key)).collect())?;
        }
        Ok(values)
    }

    pub(super) fn join(&mut self, kind: JoinType, right: LogicalPlan, conditions: Vec<Expr>) -> Result<()> {
        self.rows = join(std::mem::take(&mut self.rows), kind, right, conditions)?;
        Ok(())
    }
}

/// The select list and the aggregate of a subquery like `SELECT 2 * sum(x) FROM …`, whose value over no rows is known.
fn plain_aggregate(subquery: &Correlated) -> Option<(Expr, Aggregate)> {
    let LogicalPlan::Projection(projection) = &subquery.plan else { return None };
    let LogicalPlan::Aggregate(node) = projection.input.as_ref() else { return None };
    let is_plain = |expr: &Expr| !subquery.values.are_in(expr) && !has_subquery(expr) && !expr.is_volatile();
    let is_known = |call| matches!(aggregate_name(call), Some("count" | "sum" | "avg" | "min" | "max"));
    let result = projection.expr[0].clone().unalias_nested().data;
    (node.group_expr.is_empty()
        && is_plain(&result)
        && node.aggr_expr.iter().all(|call| is_plain(call) && is_known(call)))
    .then(|| (result, node.clone()))
}

fn aggregate_name(call: &Expr) -> Option<&str> {
    match call {
        Expr::Alias(alias) => aggregate_name(&alias.expr),
        Expr::AggregateFunction(call) => Some(call.func.name()),
        _ => None,
    }
}
