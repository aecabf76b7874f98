//! Shields `IN` lists from three faults of DataFusion 55.
//!
//! It merges neighbouring lists as sets, forgetting NULL in the lists and in the column. And a list
//! tells -0.0 from 0.0, which `=` does not.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};

use crate::functions::unsimplified;

pub(super) fn shield(expr: &Expr) -> Option<Expr> {
    match expr {
        Expr::InList(list) => without_null(list).or_else(|| with_both_zeros(list)),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let (first, second) = (set_test(left)?, set_test(right)?);
            let is_union = *op == Operator::Or && first.is_positive && second.is_positive;
            (first.value == second.value && first.is_list && second.is_list && !is_union)
                .then(|| binary_expr(left.as_ref().clone(), *op, unsimplified(right.as_ref().clone())))
        }
        _ => None,
    }
}

fn without_null(InList { expr, list, negated }: &InList) -> Option<Expr> {
    fn is_null(item: &Expr) -> bool {
        match item {
            Expr::Cast(cast) => is_null(&cast.expr),
            _ => item.as_literal().is_some_and(ScalarValue::is_null),
        }
    }
    list.iter().find(|item| is_null(item))?;
    let unknown = lit(ScalarValue::Boolean(None));
    Some(match list.iter().filter(|item| !is_null(item)).cloned().collect::<Vec<_>>() {
        none if none.is_empty() => unknown,
        values if *negated => expr.as_ref().clone().in_list(values, true).and(unknown),
        values => expr.as_ref().clone().in_list(values, false).or(unknown),
    })
}

fn with_both_zeros(InList { expr, list, negated }: &InList) -> Option<Expr> {
    let other_zero = |item: &Expr| match item.as_literal()? {
        ScalarValue::Float32(Some(zero)) if *zero == 0.0 => Some(lit(-zero)),
        ScalarValue::Float64(Some(zero)) if *zero == 0.0 => Some(lit(-zero)),
        _ => None,
    };
    let missing = list.iter().filter_map(other_zero).find(|zero| !list.contains(zero))?;
    Some(expr.as_ref().clone().in_list([list.clone(), vec![missing]].concat(), *negated))
}

/// A condition that DataFusion can turn into one list.
struct SetTest<'a> {
    value: &'a Expr,
    is_positive: bool,
    is_list: bool,
}

fn set_test(expr: &Expr) -> Option<SetTest<'_>> {
    match expr {
        Expr::InList(list) => Some(SetTest { value: &list.expr, is_positive: !list.negated, is_list: true }),
        Expr::Not(inner) => set_test(inner).map(|test| SetTest { is_positive: false, ..test }),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Eq | Operator::NotEq => {
                let value = if left.any_column_refs() { left } else { right };
                Some(SetTest { value, is_positive: *op == Operator::Eq, is_list: false })
            }
            Operator::And | Operator::Or => {
                let (second, first) = (set_test(right)?, set_test(left)?);
                let is_positive = *op == Operator::Or && first.is_positive && second.is_positive;
                (first.value == second.value).then_some(SetTest { is_positive, is_list: true, ..first })
            }
            _ => None,
        },
        _ => None,
    }
}
