//! Keeps what may fail behind what guards it, and a volatile call where it was written.
//!
//! DataFusion evaluates both sides of an AND for all rows, reorders conditions, and moves them below joins and other
//! filters. It is left to do so only with those that are *movable*: they cannot fail, and give the same each time.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, Volatility, when};

use super::in_turn::{Form, InTurn};
use super::{casts, overflow};
use crate::planner::tree::{Kernel, any_part, chain, each_part, with_spare_stack};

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

pub(crate) fn is_movable(expr: &Expr, schema: &DFSchema) -> bool {
    !may_fail(expr, schema) && !expr.is_volatile()
}

pub(crate) fn may_fail(expr: &Expr, schema: &DFSchema) -> bool {
    may_fail_outside(expr, schema, |_| false)
}

/// Whether `expr` may fail in a part that `is_left_out` does not cover.
fn may_fail_outside(expr: &Expr, schema: &DFSchema, is_left_out: impl Fn(&Expr) -> bool) -> bool {
    let search = each_part(expr, &mut |part| {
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
        _ if let Some(call) = InTurn::of(expr) => *call.may_fail.get_or_init(|| {
            let inputs = DFSchema::try_from(Arc::clone(&call.inputs));
            inputs.map_or(true, |inputs| call.steps.iter().any(|step| with_spare_stack(|| may_fail(step, &inputs))))
        }),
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
pub(crate) fn is_join_key(condition: &Expr) -> bool {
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

/// An aggregate's arguments are computed for the rows that its FILTER drops too.
pub(super) fn behind_filter(arguments: &mut [Expr], condition: &Expr, schema: &DFSchema) -> Result<()> {
    match condition.is_volatile() {
        true => Ok(()),
        false => arguments.iter_mut().try_for_each(|argument| put_behind(condition, argument, schema)),
    }
}

/// A `value` that may fail becomes NULL wherever `guard` is not true.
pub(super) fn put_behind(guard: &Expr, value: &mut Expr, schema: &DFSchema) -> Result<()> {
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
    super::still_wrong::still_wrong("SELECT count(*) FROM t WHERE id <> 1 AND 100 / (id - 1) > 4", "3");
    super::still_wrong::still_wrong(
        "SELECT count(*) FROM (SELECT count(*) FROM t HAVING (SELECT count(*) FROM t) > 100)",
        "0",
    );
}
