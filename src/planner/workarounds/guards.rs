//! Keeps what may fail behind what guards it, and a volatile call where it was written.
//!
//! DataFusion evaluates both sides of an AND for all rows, reorders conditions, and moves them below joins and other
//! filters. It is left to do so only with those that are *movable*: they cannot fail, and give the same each time.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, Result, ScalarValue};
use datafusion::logical_expr::utils::find_valid_equijoin_key_pair;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Join, LogicalPlan, Operator, Volatility, when};
use itertools::Itertools;

use super::in_turn::{Form, InTurn};
use super::simplify::Simplifier;
use super::{casts, overflow};
use crate::planner::kernel::Kernel;
use crate::planner::tree::{all, any_part, chain, conjuncts, filter, operands, scope_of};

/// DataFusion makes a chain of a filter's conditions again, and its recursion along that has no guard.
const MOST_SEPARATE_CONDITIONS: usize = 64;

/// DataFusion's functions that take any values.
const TOTAL_FUNCTIONS: [&str; 46] = [
    "array_has",
    "array_length",
    "ascii",
    "bit_length",
    "btrim",
    "cardinality",
    "character_length",
    "coalesce",
    "concat",
    "concat_ws",
    "contains",
    "current_date",
    "current_time",
    "date_part",
    "date_trunc",
    "ends_with",
    "get_field",
    "greatest",
    "initcap",
    "isnan",
    "iszero",
    "least",
    "left",
    "lower",
    "ltrim",
    "make_array",
    "md5",
    "named_struct",
    "nanvl",
    "now",
    "nullif",
    "octet_length",
    "replace",
    "reverse",
    "right",
    "rtrim",
    "sha256",
    "signum",
    "starts_with",
    "strpos",
    "struct",
    "to_hex",
    "translate",
    "upper",
    "arrow_typeof",
    "array_element",
];

pub(in crate::planner) fn is_movable(expr: &Expr, schema: &DFSchema) -> bool {
    !may_fail(expr, schema) && !expr.is_volatile()
}

pub(in crate::planner) fn may_fail(expr: &Expr, schema: &DFSchema) -> bool {
    may_fail_outside(expr, schema, |_| false)
}

/// Whether `expr` may fail in a part that `is_left_out` does not cover.
fn may_fail_outside(expr: &Expr, schema: &DFSchema, is_left_out: impl Fn(&Expr) -> bool) -> bool {
    let search = expr.apply(|part| {
        Ok(match () {
            // What is about now becomes a constant before any row is read.
            () if is_left_out(part) || is_about_now(part) => TreeNodeRecursion::Jump,
            () if may_fail_itself(part, schema) => TreeNodeRecursion::Stop,
            () => TreeNodeRecursion::Continue,
        })
    });
    !matches!(search, Ok(TreeNodeRecursion::Continue | TreeNodeRecursion::Jump))
}

fn is_about_now(expr: &Expr) -> bool {
    let is_stable = |part: &Expr| matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable);
    let is_variable =
        |part: &Expr| matches!(part, Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_));
    !any_part(expr, is_variable) && any_part(expr, is_stable)
}

fn may_fail_itself(expr: &Expr, schema: &DFSchema) -> bool {
    use Operator::*;
    let is_constant = |part: &Expr| part.as_literal().is_some();
    let is_float = |part: &Expr| part.get_type(schema).is_ok_and(|of| of.is_floating());
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: Divide | Modulo, right, .. }) => !is_float(right) && !is_safe_divisor(right),
        Expr::BinaryExpr(BinaryExpr {
            op: RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch, right, ..
        }) => !is_constant(right),
        Expr::BinaryExpr(_) | Expr::Negative(_) => overflow::may_overflow(expr, schema),
        // A literal that does not cast fails the statement while it is planned.
        Expr::Cast(cast) => {
            !is_constant(&cast.expr)
                && !cast.expr.get_type(schema).is_ok_and(|of| !casts::may_fail(&of, cast.field.data_type()))
        }
        _ if let Some(kernel) = Kernel::of(expr) => kernel.may_fail,
        _ if let Some(steps) = InTurn::of(expr) => steps.may_fail,
        Expr::ScalarFunction(call) => match call.name() {
            "substr" | "regexp_like" | "to_char" | "split_part" => !call.args[1..].iter().all(is_constant),
            "abs" | "ceil" | "floor" | "round" | "trunc" => !is_float(&call.args[0]),
            name => !TOTAL_FUNCTIONS.contains(&name),
        },
        Expr::HigherOrderFunction(_) => true,
        _ => false,
    }
}

fn is_safe_divisor(divisor: &Expr) -> bool {
    match divisor {
        Expr::Cast(cast) => {
            cast.expr.as_literal().is_some_and(|value| value.data_type().is_integer()) && is_safe_divisor(&cast.expr)
        }
        _ => divisor.as_literal().is_some_and(|value| {
            let as_double = value.cast_to(&DataType::Float64);
            matches!(as_double, Ok(ScalarValue::Float64(Some(number))) if number != 0.0 && number != -1.0)
        }),
    }
}

/// An equality between two tables. It must reach their join even if it may fail, or every pair of rows is tried.
pub(in crate::planner) fn is_join_key(condition: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return false };
    let tables =
        |side: &Expr| side.column_refs().into_iter().map(|column| column.relation.clone()).collect::<HashSet<_>>();
    let (left, right) = (tables(left), tables(right));
    !left.is_empty() && !right.is_empty() && left.is_disjoint(&right) && !condition.is_volatile()
}

/// Joins conditions by AND or OR. Those that may fail come last, and meet only the rows that are still open.
/// With `is_condition`, NULL may be taken for false.
pub(super) fn guarded(op: Operator, parts: Vec<Expr>, is_condition: bool, schema: &DFSchema) -> Result<Expr> {
    let (safe, risky): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| !may_fail(part, schema));
    if risky.is_empty() || safe.len() + risky.len() == 1 {
        return Ok(chain(op, safe.into_iter().chain(risky)));
    }
    let steps = (!safe.is_empty()).then(|| chain(op, safe)).into_iter().chain(risky);
    let form = match op {
        Operator::And if is_condition => Form::AllTrue,
        Operator::And => Form::All,
        _ => Form::Any,
    };
    InTurn::call(form, steps.collect(), false, schema)
}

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
pub(super) fn push_down(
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
pub(super) fn with_guarded_keys(node: LogicalPlan) -> Result<LogicalPlan> {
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

/// An aggregate's arguments are computed for the rows that its FILTER drops too.
pub(super) fn behind_filter(arguments: &mut [Expr], condition: &Expr, schema: &DFSchema) -> Result<()> {
    match condition.is_volatile() {
        true => Ok(()),
        false => arguments.iter_mut().try_for_each(|argument| put_behind(condition, argument, schema)),
    }
}

/// A `value` that may fail becomes NULL wherever `guard` is not true.
fn put_behind(guard: &Expr, value: &mut Expr, schema: &DFSchema) -> Result<()> {
    let is_behind = |part: &Expr| {
        matches!(part, Expr::Case(Case { expr: None, when_then_expr, else_expr: None })
            if matches!(when_then_expr.as_slice(), [(test, _)] if **test == *guard))
    };
    if may_fail_outside(value, schema, is_behind) {
        *value = when(guard.clone(), std::mem::take(value)).end()?;
    }
    Ok(())
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong("SELECT count(*) FROM t WHERE id <> 1 AND 100 / (id - 1) > 4", "3");
    super::still_wrong("SELECT count(*) FROM (SELECT count(*) FROM t HAVING (SELECT count(*) FROM t) > 100)", "0");
}
