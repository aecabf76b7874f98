//! Row values such as `(a, b)`. DataFusion makes them structs, in which a NULL equals a NULL.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Case, Expr, LogicalPlan, Operator, binary_expr, not};
use itertools::Itertools;

use crate::planner::tree::{all, any, arguments_of};

/// The parts of a row that is written as one, or that a subquery selects.
pub(super) fn parts_of(row: &Expr) -> Option<Vec<Expr>> {
    let Expr::ScalarSubquery(subquery) = row else { return arguments_of(row, "struct").map(Vec::from) };
    let width = selected_row(&subquery.subquery)?.len();
    Some((0..width).map(|at| get_field(row.clone(), format!("c{at}"))).collect())
}

pub(super) fn selected_row(subquery: &LogicalPlan) -> Option<Vec<Expr>> {
    let LogicalPlan::Projection(node) = subquery else { return None };
    arguments_of(&node.expr.iter().exactly_one().ok()?.clone().unalias(), "struct").map(Vec::from)
}

/// `expr` in terms of the rows' parts, if it compares rows.
pub(super) fn expand(expr: &Expr) -> Result<Option<Expr>> {
    use Operator::*;
    let negated_if = |is_negated: bool, test| if is_negated { not(test) } else { test };
    let against = |row: &[Expr], op, other: &Expr| match parts_of(other) {
        Some(other) => compare_rows(row.into(), op, other),
        None if other.as_literal().is_some_and(|value| value.is_null()) => {
            compare_rows(row.into(), op, vec![other.clone(); row.len()])
        }
        None => plan_err!("a row value can only be compared with another, not with {other}"),
    };
    let once = |row: Vec<Expr>| match row.iter().any(Expr::is_volatile) {
        true => not_impl_err!("a row value with a volatile function can only be compared by = or <>"),
        false => Ok(row),
    };
    Ok(Some(match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom),
            right,
        }) if let (Some(left), Some(right)) = (parts_of(left), parts_of(right)) => match op {
            Lt | LtEq | Gt | GtEq => compare_rows(once(left)?, *op, once(right)?)?,
            _ => compare_rows(left, *op, right)?,
        },
        Expr::InList(InList { expr, list, negated }) if let Some(row) = parts_of(expr) => {
            let row = once(row)?;
            negated_if(*negated, any(list.iter().map(|item| against(&row, Eq, item)).collect::<Result<Vec<_>>>()?))
        }
        Expr::Between(Between { expr, negated, low, high }) if let Some(row) = parts_of(expr) => {
            let row = once(row)?;
            negated_if(*negated, against(&row, GtEq, low)?.and(against(&row, LtEq, high)?))
        }
        Expr::Case(Case { expr: Some(operand), when_then_expr, else_expr }) if let Some(row) = parts_of(operand) => {
            let row = once(row)?;
            let branches =
                when_then_expr.iter().map(|(item, value)| Ok((against(&row, Eq, item)?.into(), value.clone())));
            Expr::Case(Case::new(None, branches.collect::<Result<_>>()?, else_expr.clone()))
        }
        Expr::IsNull(row) if let Some(row) = parts_of(row) => all(row.into_iter().map(Expr::is_null)),
        Expr::IsNotNull(row) if let Some(row) = parts_of(row) => all(row.into_iter().map(Expr::is_not_null)),
        _ => return Ok(None),
    }))
}

/// The first pair of parts that is not equal decides an order, and a NULL before it makes it unknown.
pub(crate) fn compare_rows(left: Vec<Expr>, op: Operator, right: Vec<Expr>) -> Result<Expr> {
    use Operator::*;
    if left.len() != right.len() {
        return plan_err!("a row of {} values cannot be compared with one of {}", left.len(), right.len());
    }
    let mut pairs = left.into_iter().zip(right).collect_vec();
    let each = |pairs: Vec<(Expr, Expr)>| pairs.into_iter().map(|(left, right)| binary_expr(left, op, right));
    let strictly = match op {
        Eq | IsNotDistinctFrom => return Ok(all(each(pairs))),
        NotEq | IsDistinctFrom => return Ok(any(each(pairs))),
        Lt | LtEq => Lt,
        _ => Gt,
    };
    let last = all(each(pairs.pop().into_iter().collect()));
    Ok(pairs.into_iter().rfold(last, |rest, (left, right)| {
        binary_expr(left.clone(), strictly, right.clone()).or(left.eq(right).and(rest))
    }))
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT count(*) FROM t WHERE (id, a) NOT IN ((4, 7))", "3");
}
