//! The rewrites of conditions that hold in three-valued logic, and that let files be skipped or a join find its keys.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, Like, Operator, binary_expr, lit, not};
use itertools::Itertools;

use super::casts::{compare_uncast, list_uncast};
use super::floats::key;
use super::guards::is_movable;
use super::repeats::{IS_BETWEEN, IS_ONE_OF, is_cheap};
use super::zones::is_utc;
use crate::planner::tree::{all, arguments_of, conjuncts, text_of};

/// From so many equalities on, a list is faster.
const FEWEST_LISTED: usize = 4;

fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

/// `NOT condition`, moved one level in if it can be.
pub(super) fn negated(condition: Expr) -> std::result::Result<Expr, Box<Expr>> {
    use Operator::*;
    Ok(match condition {
        Expr::Not(inner) => *inner,
        Expr::BinaryExpr(BinaryExpr { left, op: And, right }) => not(*left).or(not(*right)),
        Expr::BinaryExpr(BinaryExpr { left, op: Or, right }) => not(*left).and(not(*right)),
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if is_comparison(op)
                && let Some(opposite) = op.negate() =>
        {
            binary_expr(*left, opposite, *right)
        }
        Expr::IsNull(value) => Expr::IsNotNull(value),
        Expr::IsNotNull(value) => Expr::IsNull(value),
        Expr::InList(list) => Expr::InList(InList { negated: !list.negated, ..list }),
        Expr::Between(range) => Expr::Between(Between { negated: !range.negated, ..range }),
        Expr::Like(like) => Expr::Like(Like { negated: !like.negated, ..like }),
        other => return Err(other.into()),
    })
}

pub(super) fn is_comparison(op: Operator) -> bool {
    use Operator::*;
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// A literal comes second, is never NULL, and has the type of the bare column where that changes nothing.
pub(super) fn comparison(left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    if let (Some(_), None, Some(swapped)) = (left.as_literal(), right.as_literal(), op.swap()) {
        return comparison(right, swapped, left, schema);
    }
    if let Some(literal) = right.as_literal() {
        match op {
            Operator::IsDistinctFrom if literal.is_null() => return Ok(left.is_not_null()),
            Operator::IsNotDistinctFrom if literal.is_null() => return Ok(left.is_null()),
            _ if literal.is_null() => return Ok(unknown()),
            _ => {}
        }
        match compare_uncast(&left, op, literal, schema).or_else(|| compare_year(&left, op, literal, schema)) {
            Some(Expr::BinaryExpr(BinaryExpr { left, op, right })) if is_comparison(op) => {
                return comparison(*left, op, *right, schema);
            }
            Some(other) => return Ok(other),
            None => {}
        }
    }
    let of = left.get_type(schema)?;
    Ok(binary_expr(key(left, &of), op, key(right, &of)))
}

/// `extract(year FROM column) op year`, as a range of the column.
fn compare_year(call: &Expr, op: Operator, year: &ScalarValue, schema: &DFSchema) -> Option<Expr> {
    let [part, time] = arguments_of(call, "date_part")? else { return None };
    let (of, &ScalarValue::Int32(Some(year @ 1..9999))) = (time.get_type(schema).ok()?, year) else { return None };
    let is_plain =
        of == DataType::Date32 || matches!(&of, DataType::Timestamp(_, zone) if zone.as_deref().is_none_or(is_utc));
    if !is_plain || !is_cheap(time) || !text_of(part)?.eq_ignore_ascii_case("year") {
        return None;
    }
    let start_of = |year: i32| ScalarValue::from(format!("{year:04}-01-01")).cast_to(&of).ok().map(lit);
    let (start, end, time) = (start_of(year)?, start_of(year + 1)?, time.clone());
    Some(match op {
        Operator::Eq => time.clone().gt_eq(start).and(time.lt(end)),
        Operator::Lt => time.lt(start),
        Operator::LtEq => time.lt(end),
        Operator::Gt => time.gt_eq(end),
        Operator::GtEq => time.gt_eq(start),
        _ => return None,
    })
}

/// As two comparisons, if that costs nothing.
pub(super) fn spelled_out(Between { expr, negated, low, high }: Between) -> std::result::Result<Expr, Between> {
    let is_year = arguments_of(&expr, "date_part").is_some_and(|arguments| arguments.iter().all(is_cheap));
    match is_cheap(&expr) || is_year {
        true if negated => Ok(Expr::lt(*expr.clone(), *low).or(Expr::gt(*expr, *high))),
        true => Ok(expr.clone().gt_eq(*low).and(expr.lt_eq(*high))),
        false => Err(Between { expr, negated, low, high }),
    }
}

pub(super) fn between(Between { expr, negated, low, high }: Between, schema: &DFSchema) -> Result<Expr> {
    let of = expr.get_type(schema)?;
    let is_between = IS_BETWEEN.call([*expr, *low, *high].map(|value| key(value, &of)));
    Ok(if negated { not(is_between) } else { is_between })
}

/// Only literals that are not NULL stay in a list.
pub(super) fn in_list(InList { expr, list, negated }: InList, schema: &DFSchema) -> Result<Expr> {
    let of = expr.get_type(schema)?;
    if of.is_nested() || list.iter().any(|item| item.as_literal().is_none()) {
        let is_in = IS_ONE_OF.call([*expr].into_iter().chain(list).map(|value| key(value, &of)).collect_vec());
        return Ok(if negated { not(is_in) } else { is_in });
    }
    let (nulls, mut list): (Vec<_>, Vec<_>) =
        list.into_iter().partition(|item| item.as_literal().is_some_and(ScalarValue::is_null));
    let test = match (list_uncast(&expr, &list, schema), list.len()) {
        (_, 0) if !nulls.is_empty() => return Ok(unknown()),
        (Some((value, list)), _) => in_list(InList::new(value.into(), list, negated), schema)?,
        (None, 1) => comparison(*expr, if negated { Operator::NotEq } else { Operator::Eq }, list.remove(0), schema)?,
        (None, _) => key(*expr, &of).in_list(list.into_iter().map(|item| key(item, &of)).collect(), negated),
    };
    Ok(match (nulls.is_empty(), negated) {
        (true, _) => test,
        (false, true) => test.and(unknown()),
        (false, false) => test.or(unknown()),
    })
}

/// A pattern without a wildcard is an equality.
pub(super) fn like(like: Like) -> Expr {
    match !like.case_insensitive && text_of(&like.pattern).is_some_and(|text| !text.contains(['%', '_', '\\'])) {
        true => binary_expr(*like.expr, if like.negated { Operator::NotEq } else { Operator::Eq }, *like.pattern),
        false => Expr::Like(like),
    }
}

/// Makes `a = 1 OR a = 2 OR …` one list, and likewise `a <> 1 AND a <> 2 AND …`.
pub(super) fn listed(op: Operator, parts: Vec<Expr>) -> Vec<Expr> {
    let (test, negated) = if op == Operator::Or { (Operator::Eq, false) } else { (Operator::NotEq, true) };
    fn sides(part: &Expr, test: Operator) -> Option<(&Expr, &Expr)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = part else { return None };
        let is_plain = right.as_literal().is_some_and(|value| !value.data_type().is_nested());
        (*op == test && is_plain && is_cheap(left)).then_some((left, right))
    }
    let mut lists: HashMap<Expr, Vec<Expr>> = HashMap::new();
    for (value, literal) in parts.iter().filter_map(|part| sides(part, test)) {
        lists.entry(value.clone()).or_default().push(literal.clone());
    }
    lists.retain(|_, list| list.len() >= FEWEST_LISTED);
    let once = |part: Expr| match sides(&part, test).and_then(|(value, _)| lists.get_mut(value).zip(Some(value))) {
        Some((list, _)) if list.is_empty() => None,
        Some((list, value)) => Some(value.clone().in_list(std::mem::take(list), negated)),
        None => Some(part),
    };
    parts.into_iter().filter_map(once).collect()
}

/// `(a AND b) OR (a AND c)` is `a AND (b OR c)`. Returns the common conditions, and what is left of each alternative.
pub(super) fn factored(alternatives: Vec<Expr>, schema: &DFSchema) -> (Vec<Expr>, Vec<Expr>) {
    let is_conjunction = |part: &Expr| matches!(part, Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }));
    if alternatives.len() < 2 || !alternatives.iter().any(is_conjunction) {
        return (vec![], alternatives);
    }
    let alternatives = alternatives.into_iter().map(conjuncts).collect_vec();
    let is_common =
        |part: &&Expr| alternatives[1..].iter().all(|other| other.contains(part)) && is_movable(part, schema);
    let common = alternatives[0].iter().filter(is_common).cloned().collect_vec();
    let rest =
        alternatives.into_iter().map(|parts| all(parts.into_iter().filter(|part| !common.contains(part)))).collect();
    (common, rest)
}
