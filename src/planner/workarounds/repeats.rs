//! `COALESCE`, `BETWEEN` and `IN`, with each operand evaluated once.
//!
//! DataFusion writes them out with copies of their operands. That draws a volatile call twice, and doubles the plan
//! with each level. And it tries a list on no rows, to take whatever comes out for a constant.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{and_kleene, is_null, or_kleene};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{ColumnarValue, Expr, Operator};
use datafusion::physical_expr_common::datum::apply_cmp;

use super::casts::{CAST, TRY_CAST};
use super::floats::CANONICAL;
use super::guards::may_fail;
use super::in_turn::{Form, InTurn};
use super::nullability::NULLS_INSIDE;
use crate::planner::tree::{Compute, Kernel, arguments_of, as_first, boolean};

pub(crate) const FIRST_NOT_NULL: Kernel = Kernel {
    name: "first_not_null",
    returns: as_first,
    run: Compute::OnArrays(|values| {
        values[1..].iter().try_fold(Arc::clone(&values[0]), |so_far, next| match so_far.logical_null_count() {
            0 => Ok(so_far),
            _ => Ok(zip(&is_null(&so_far)?, next, &so_far)?),
        })
    }),
    may_fail: false,
};

pub(crate) const IS_BETWEEN: Kernel = Kernel {
    name: "is_between",
    returns: boolean,
    run: Compute::OnArrays(|values| {
        let (above, below) =
            (compare(&values[0], Operator::GtEq, &values[1])?, compare(&values[0], Operator::LtEq, &values[2])?);
        Ok(Arc::new(and_kleene(above.as_boolean(), below.as_boolean())?))
    }),
    may_fail: false,
};

pub(crate) const IS_ONE_OF: Kernel = Kernel {
    name: "is_one_of",
    returns: boolean,
    run: Compute::OnArrays(|values| {
        values[2..].iter().try_fold(compare(&values[0], Operator::Eq, &values[1])?, |so_far, item| {
            Ok(Arc::new(or_kleene(so_far.as_boolean(), compare(&values[0], Operator::Eq, item)?.as_boolean())?) as _)
        })
    }),
    may_fail: false,
};

fn compare(left: &ArrayRef, op: Operator, right: &ArrayRef) -> Result<ArrayRef> {
    apply_cmp(op, &ColumnarValue::Array(Arc::clone(left)), &ColumnarValue::Array(Arc::clone(right)))?
        .into_array(left.len())
}

/// Whether a copy of `value` costs nothing: a column or its field, perhaps cast.
pub(super) fn is_cheap(value: &Expr) -> bool {
    match value {
        Expr::Column(_) | Expr::Literal(..) => true,
        Expr::Cast(cast) => is_cheap(&cast.expr),
        _ => (CANONICAL.arguments(value).or(NULLS_INSIDE.arguments(value)).or(arguments_of(value, "get_field")))
            .or(CAST.arguments(value).or(TRY_CAST.arguments(value)))
            .is_some_and(|arguments| arguments.iter().all(is_cheap)),
    }
}

pub(super) fn coalesce(mut values: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
    let certain = values.iter().position(|value| value.as_literal().is_some_and(|value| !value.is_null()));
    values.truncate(certain.map_or(values.len(), |at| at + 1));
    match values.as_slice() {
        [_] => Ok(values.remove(0)),
        [_, rest @ ..] if rest.iter().any(|value| may_fail(value, schema)) => {
            InTurn::call(Form::First, values, false, schema)
        }
        _ => Ok(FIRST_NOT_NULL.call(values)),
    }
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong(
        "SELECT count(*) < 15000 FROM range(100000) WHERE random() BETWEEN 0.45 AND 0.55",
        "true",
    );
    super::still_wrong::still_wrong(
        "SELECT count(*) FROM t WHERE id IN (CASE WHEN a = 1 THEN 1 ELSE id END, 7, 8, 9)",
        "3",
    );
}
