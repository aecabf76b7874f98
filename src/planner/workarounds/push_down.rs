//! Lets DataFusion move only those conditions down a plan that are [movable](super::guards).

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinType, Result};
use datafusion::logical_expr::utils::find_valid_equijoin_key_pair;
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator};
use itertools::Itertools;

use super::guards::{is_join_key, is_movable, put_behind};
use super::in_turn::{Form, InTurn};
use super::simplify::Simplifier;
use crate::planner::tree::{all, chain, conjuncts, filter, operands, scope_of};

/// DataFusion makes a chain of a filter's conditions again, and its recursion along that has no guard.
const MOST_SEPARATE_CONDITIONS: usize = 64;

/// A movable condition that every row passes which passes `condition`, so that files can still be skipped.
fn weakened(condition: &Expr, schema: &DFSchema) -> Option<Expr> {
    let (op, parts) = match condition {
        _ if is_movable(condition, schema) => return Some(condition.clone()),
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            (*op, operands(condition.clone(), *op))
        }
        _ => match InTurn::steps(condition)? {
            (Form::Any, steps) => (Operator::Or, steps),
            (Form::All | Form::AllTrue, steps) => (Operator::And, steps),
            (Form::First, _) => return None,
        },
    };
    let weak = parts.iter().map(|part| weakened(part, schema));
    let weak: Vec<_> = if op == Operator::And { weak.flatten().collect() } else { weak.collect::<Option<_>>()? };
    (!weak.is_empty()).then(|| chain(op, weak))
}

/// One condition that no rule moves or takes apart. `anchors` are columns that it claims to need.
fn pinned(conditions: Vec<Expr>, anchors: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    let anchors = anchors.into_iter().map(|column| column.clone().is_null().or(column.is_not_null()));
    InTurn::call(Form::AllTrue, conditions.into_iter().chain(anchors).collect(), true, schema)
}

fn is_pinned(condition: &Expr) -> bool {
    InTurn::of(condition).is_some_and(|steps| steps.is_pinned)
}

/// Splits a filter in two: the conditions that may move, and above them those that may not.
/// `push` moves the first kind down by one step.
pub(crate) fn push_down(
    node: LogicalPlan,
    simplifier: &Simplifier,
    push: &dyn Fn(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let (mut input, mut stacked) = (node, vec![]);
    while let LogicalPlan::Filter(own) = input {
        stacked.push(own.predicate);
        input = Arc::unwrap_or_clone(own.input);
    }
    if stacked.is_empty() {
        return if let LogicalPlan::Join(join) = input { push(with_pinned_conditions(join)?) } else { Ok(input) };
    }
    let schema = Arc::clone(input.schema());
    // A step through a projection has put expressions in the place of columns.
    let simplifier = simplifier.over(Arc::clone(&schema));
    let conditions: Vec<_> =
        stacked.into_iter().rev().map(|own| simplifier.conditions(own)).flatten_ok().try_collect()?;
    let has_keys = matches!(&input, LogicalPlan::Join(join) if join.join_type == JoinType::Inner);
    let (mut moving, mut staying, mut constant) = (vec![], vec![], vec![]);
    for condition in conditions {
        match () {
            () if !(is_movable(&condition, &schema) || has_keys && is_join_key(&condition)) => {
                moving.extend(
                    weakened(&condition, &schema).filter(|_| !is_pinned(&condition)).into_iter().flat_map(conjuncts),
                );
                staying.push(condition);
            }
            // DataFusion would take it below an aggregate, which gives a row even when it gets none.
            () if !condition.any_column_refs() && !matches!(input, LogicalPlan::TableScan(_)) => {
                constant.push(condition)
            }
            () => moving.push(condition),
        }
    }
    let mut moving = moving.into_iter().unique().collect_vec();
    if moving.len() > MOST_SEPARATE_CONDITIONS {
        moving.sort_by_key(|condition| !is_join_key(condition));
        let keys = moving.iter().take_while(|condition| is_join_key(condition)).count();
        let rest = moving.split_off(keys.max(MOST_SEPARATE_CONDITIONS - 1).min(moving.len() - 1));
        moving.push(all(rest).is_true());
    }
    let input = if let LogicalPlan::Join(join) = input { with_pinned_conditions(join)? } else { input };
    // Below the aggregate, a condition on a volatile key would draw it again.
    let has_drawn_key = matches!(&input, LogicalPlan::Aggregate(own) if own.group_expr.iter().any(Expr::is_volatile));
    let pushed = if has_drawn_key { filter(input, moving)? } else { push(filter(input, moving)?)? };
    let staying = match staying.as_slice() {
        [] => None,
        [only] if is_pinned(only) => staying.pop(),
        _ => Some(pinned(staying, vec![], &schema)?),
    };
    filter(filter(pushed, constant)?, staying.into_iter().collect())
}

/// An outer join computes its keys for all rows. One that may fail gets the ON's conditions on its side as a guard.
pub(crate) fn with_guarded_keys(node: LogicalPlan) -> Result<LogicalPlan> {
    let mut join = match node {
        LogicalPlan::Join(join) if join.join_type != JoinType::Inner && join.filter.is_some() => join,
        other => return Ok(other),
    };
    let conditions = join.filter.iter().cloned().flat_map(conjuncts).collect_vec();
    for (left, right) in &mut join.on {
        for (key, schema) in [(left, join.left.schema()), (right, join.right.schema())] {
            let is_guard = |own: &&Expr| {
                own.column_refs().iter().all(|column| schema.has_column(column)) && is_movable(own, schema)
            };
            let guard = all(conditions.iter().filter(is_guard).cloned());
            if guard.any_column_refs() {
                put_behind(&guard, key, schema)?;
            }
        }
    }
    Ok(LogicalPlan::Join(join))
}

/// What may fail in an ON stays with the join, and comes after the rest.
fn with_pinned_conditions(mut join: Join) -> Result<LogicalPlan> {
    let schema = scope_of(&LogicalPlan::Join(join.clone()))?;
    let is_key = |condition: &Expr| match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if !condition.is_volatile() => {
            find_valid_equijoin_key_pair(left, right, join.left.schema(), join.right.schema())
                .is_ok_and(|pair| pair.is_some())
        }
        _ => false,
    };
    let conditions = join.filter.take().map(conjuncts).unwrap_or_default();
    let (mut free, staying): (Vec<_>, Vec<_>) =
        conditions.into_iter().partition(|own| is_movable(own, &schema) || is_key(own));
    if matches!(staying.as_slice(), [only] if is_pinned(only)) {
        free.extend(staying);
    } else if !staying.is_empty() {
        let steps = free.iter().filter(|own| !is_key(own)).cloned().chain(staying).collect_vec();
        let known = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&free).chain(&steps);
        let known = known.flat_map(Expr::column_refs).sorted().collect_vec();
        let anchor = |side: &Arc<LogicalPlan>| {
            let used = known.iter().find(|column| side.schema().has_column(column)).copied().cloned();
            used.or(side.schema().columns().into_iter().next()).map(Expr::Column)
        };
        let anchors = [&join.left, &join.right].into_iter().filter_map(anchor).collect();
        free.push(pinned(steps, anchors, &schema)?);
    }
    Ok(LogicalPlan::Join(Join { filter: (!free.is_empty()).then(|| all(free)), ..join }))
}
