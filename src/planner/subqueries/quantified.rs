//! `IN`, `ANY` and `ALL`.
//!
//! Each is `x op ANY (S)`, or the negation of one. That is true if some row of `S` makes the comparison true,
//! else NULL if some row makes it NULL, and else false.

use std::sync::Arc;

use datafusion::common::{JoinType, Result, not_impl_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Subquery, binary_expr, lit, not, when};
use itertools::Itertools;

use super::outer::Correlated;
use super::tie::Tied;
use super::unnester::Lifter;
use crate::planner::tree::{
    aggregate, all, any, arguments_of, columns_of, extend, filter, is_never_null, project, replace, unknown,
};
use crate::planner::workarounds::{as_key, compare_rows, is_movable};

pub(super) struct Quantified {
    value: Expr,
    op: Operator,
    subquery: Subquery,
    is_negated: bool,
}

impl Quantified {
    /// Gives any other expression back.
    pub(super) fn of(expr: Expr) -> std::result::Result<Self, Expr> {
        match expr {
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                Ok(Self { value: *expr, op: Operator::Eq, subquery, is_negated: negated })
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                let is_negated = quantifier == SetQuantifier::All;
                let op = if is_negated { op.negate().unwrap_or(op) } else { op };
                Ok(Self { value: *expr, op, subquery, is_negated })
            }
            Expr::Not(inner) if matches!(*inner, Expr::InSubquery(_) | Expr::SetComparison(_)) => {
                Self::of(*inner).map(|test| Self { is_negated: !test.is_negated, ..test })
            }
            other => Err(other),
        }
    }
}

/// `values op ANY (subquery)`, where the subquery has a column for each value.
struct Test {
    values: Vec<Expr>,
    op: Operator,
    subquery: Correlated,
}

impl Lifter<'_> {
    /// Drops rows by a semi or an anti join where it can. Returns the condition that is left to check.
    pub(super) fn keep_where_quantified(&mut self, quantified: Quantified) -> Result<Option<Expr>> {
        if quantified.op != Operator::Eq {
            return self.quantified(quantified).map(Some);
        }
        let is_negated = quantified.is_negated;
        let Test { values, mut subquery, op } = self.test(quantified)?;
        let are_never_null =
            |values: &[Expr], of: &LogicalPlan| values.iter().all(|own| is_never_null(own, of.schema()));
        if is_negated && subquery.values.is_empty() {
            subquery.plan = self.unnester.unnest(subquery.plan)?;
            let members = columns_of(subquery.plan.schema());
            if !are_never_null(&values, &self.rows) || !are_never_null(&members, &subquery.plan) {
                return self.is_any(Test { values, op, subquery }).map(|is_in| Some(not(is_in)));
            }
        }
        let mut matched = self.matched(subquery, true)?;
        let is_two_valued = are_never_null(&values, &self.rows) && are_never_null(&matched.values, &matched.rows);
        let equal = values.into_iter().zip(matched.values).map(|(value, member)| value.eq(member));
        matched
            .conditions
            .extend(equal.map(|equal| if is_negated && !is_two_valued { equal.is_not_false() } else { equal }));
        let kind = if is_negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
        self.join(kind, matched.rows, matched.conditions).map(|()| None)
    }

    pub(super) fn quantified(&mut self, quantified: Quantified) -> Result<Expr> {
        let is_negated = quantified.is_negated;
        let test = self.test(quantified)?;
        self.is_any(test).map(|is_any| if is_negated { not(is_any) } else { is_any })
    }

    fn test(&mut self, Quantified { value, op, subquery, .. }: Quantified) -> Result<Test> {
        use Operator::*;
        if !matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq) {
            return not_impl_err!("ANY and ALL take a comparison, not {op}");
        }
        let mut subquery = self.correlated(&subquery)?;
        let values = match arguments_of(&value, "struct") {
            Some(parts) => {
                subquery.plan = self.as_columns(subquery.plan, parts.len())?;
                parts.to_vec()
            }
            None => vec![value],
        };
        let values = values.into_iter().map(|value| self.computed_once(value)).try_collect()?;
        Ok(Test { values, op, subquery })
    }

    /// A subquery of one row value, as one with a column for each of its parts.
    fn as_columns(&mut self, plan: LogicalPlan, width: usize) -> Result<LogicalPlan> {
        if let LogicalPlan::Projection(node) = &plan
            && let Some(parts) = arguments_of(&node.expr[0].clone().unalias(), "struct")
        {
            return project(node.input.as_ref().clone(), self.unnester.all_named("value", parts.to_vec()).0);
        }
        let row = columns_of(plan.schema()).remove(0);
        let parts = (0..width).map(|at| get_field(row.clone(), format!("c{at}")));
        project(plan, self.unnester.all_named("value", parts).0)
    }

    /// `value` as a column, since it is used several times.
    fn computed_once(&mut self, value: Expr) -> Result<Expr> {
        let value = self.lift(value)?;
        let is_movable = is_movable(&value, self.rows.schema());
        if matches!(&value, Expr::Column(_))
            || matches!(&value, Expr::Cast(cast) if is_movable && cast.expr.try_as_col().is_some())
        {
            return Ok(value);
        }
        let guarded = match is_movable || self.guards.is_empty() {
            true => value,
            false => when(all(self.guards.clone()), value).end()?,
        };
        let (named, column) = self.unnester.named("value", guarded);
        self.rows = extend(std::mem::take(&mut self.rows), [named])?;
        Ok(column)
    }

    fn is_any(&mut self, test: Test) -> Result<Expr> {
        let is_ordered = !test.subquery.plan.schema().field(0).data_type().is_nested();
        match (test.values.len(), test.op) {
            (1, Operator::Eq) => self.is_in(test),
            (1, _) if is_ordered => self.against_extremes(test),
            (_, Operator::Eq) if test.subquery.values.is_empty() => self.is_row_in(test),
            _ => self.against_each_row(test),
        }
    }

    fn is_in(&mut self, Test { mut values, subquery, .. }: Test) -> Result<Expr> {
        let (value, member) = (values.remove(0), columns_of(subquery.plan.schema()).remove(0));
        let Tied { rows, keys } = self.tie(subquery, false)?;
        let rows = self.unnester.unnest(rows)?;
        let rows = self.unnester.reusable(rows)?;
        let is_found = self.has_match(rows.clone(), keys.clone(), vec![(value.clone(), member.clone())])?;
        let counts = self.summarize(Tied { rows, keys }, vec![count(lit(1i64)), count(member)])?;
        Ok(is_found.or(doubt(value, &counts)))
    }

    fn has_match(&mut self, rows: LogicalPlan, mut keys: Vec<(Expr, Expr)>, equal: Vec<(Expr, Expr)>) -> Result<Expr> {
        for (value, member) in equal {
            let of = member.get_type(rows.schema())?;
            keys.push((as_key(value, &of), as_key(member, &of)));
        }
        let (outer, inner): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let (named, inner) = self.unnester.all_named("key", inner);
        let is_found = inner[0].clone().is_not_null();
        let conditions = outer.into_iter().zip(inner).map(|(outer, inner)| outer.eq(inner)).collect();
        self.join(JoinType::Left, aggregate(rows, named, vec![])?, conditions).map(|()| is_found)
    }

    fn against_extremes(&mut self, Test { mut values, op, subquery }: Test) -> Result<Expr> {
        let (value, member) = (values.remove(0), columns_of(subquery.plan.schema()).remove(0));
        let extremes = match op {
            Operator::Lt | Operator::LtEq => vec![max(member.clone())],
            Operator::Gt | Operator::GtEq => vec![min(member.clone())],
            _ => vec![min(member.clone()), max(member.clone())],
        };
        let tied = self.tie(subquery, false)?;
        let mut counts = self.summarize(tied, [vec![count(lit(1i64)), count(member)], extremes].concat())?;
        let holds = counts.split_off(2).into_iter().map(|extreme| binary_expr(value.clone(), op, extreme).is_true());
        Ok(any(holds).or(doubt(value, &counts)))
    }

    /// Equal rows are found by a hash join. Only rows with a NULL are compared with each row of the other side.
    fn is_row_in(&mut self, Test { values, op, subquery }: Test) -> Result<Expr> {
        let members = columns_of(subquery.plan.schema());
        let rows = self.unnester.unnest(subquery.plan)?;
        let rows = self.unnester.reusable(rows)?;
        let is_found = self.has_match(rows.clone(), vec![], values.iter().cloned().zip(members.clone()).collect())?;
        let has_null = |row: &[Expr]| any(row.iter().cloned().map(Expr::is_null));
        let mut doubts = vec![];
        for (rows, guard) in [(filter(rows.clone(), vec![has_null(&members)])?, lit(true)), (rows, has_null(&values))] {
            self.guards.push(guard.clone().and(not(is_found.clone())));
            let is_unknown = compare_rows(self.as_outer(&values)?, op, members.clone())?.is_null();
            let subquery = Correlated::find(self.unnester, filter(rows, vec![is_unknown])?, self.rows.schema())?;
            doubts.push(guard.and(self.exists(subquery)?));
            self.guards.pop();
        }
        Ok(is_found.or(any(doubts).and(unknown())))
    }

    fn against_each_row(&mut self, Test { values, op, subquery }: Test) -> Result<Expr> {
        let holds = compare_rows(self.as_outer(&values)?, op, columns_of(subquery.plan.schema()))?;
        let (named, holds) = self.unnester.named("value", holds);
        let subquery = Correlated { plan: project(subquery.plan, [named])?, ..subquery };
        let subquery = subquery.with_new_references(self.unnester, self.rows.schema())?;
        let tied = self.tie(subquery, false)?;
        let mut counts = self.summarize(tied, vec![count(lit(1i64)), count(holds.clone()), max(holds)])?;
        Ok(counts.remove(2).is_true().or(doubt(lit(true), &counts)))
    }

    /// `values`, as a subquery sees them.
    fn as_outer(&self, values: &[Expr]) -> Result<Vec<Expr>> {
        let outer = |part: &Expr| {
            let column = part.try_as_col()?;
            let (_, field) = self.rows.schema().qualified_field_from_column(column).ok()?;
            Some(Expr::OuterReferenceColumn(Arc::clone(field), column.clone()))
        };
        values.iter().map(|value| replace(value.clone(), outer)).collect()
    }
}

/// NULL if some comparison is, and else false. `counts` are those of the rows, and of the rows that are not NULL.
fn doubt(value: Expr, counts: &[Expr]) -> Expr {
    let has_null = counts[0].clone().gt(counts[1].clone());
    has_null.or(value.is_null().and(counts[0].clone().gt(lit(0i64)))).is_true().and(unknown())
}
