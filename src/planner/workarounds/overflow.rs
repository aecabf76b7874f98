//! Arithmetic that fails when it overflows. DataFusion's wraps around, or gives a decimal of 39 digits.

use datafusion::arrow::array::{ArrayRef, AsArray, Datum, Scalar, new_empty_array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Decimal128Type, Decimal256Type};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr};
use datafusion::physical_expr_common::datum::apply;

use super::casts::keeps_values;
use crate::planner::tree::{Compute, Kernel, as_first};

type Computed = std::result::Result<ArrayRef, ArrowError>;

macro_rules! checked {
    ($name:literal, $op:ident, $compute:expr) => {
        Kernel {
            name: $name,
            returns: |types| BinaryTypeCoercer::new(&types[0], &Operator::$op, &types[1]).get_result_type(),
            run: Compute::OnValues(|values| {
                apply(&values[0], &values[1], |left, right| $compute(left, right).and_then(within_precision))
            }),
            may_fail: true,
        }
    };
}

pub(crate) const ADD: Kernel = checked!("checked_add", Plus, numeric::add);
pub(crate) const SUBTRACT: Kernel = checked!("checked_subtract", Minus, numeric::sub);
pub(crate) const MULTIPLY: Kernel = checked!("checked_multiply", Multiply, numeric::mul);
pub(crate) const DIVIDE: Kernel = checked!("rounded_divide", Divide, divide_decimals);
pub(crate) const NEGATE: Kernel = Kernel {
    name: "checked_negate",
    returns: as_first,
    run: Compute::OnArrays(|values| Ok(numeric::neg(&values[0])?)),
    may_fail: true,
};

/// `expr`, an operator on typed operands, with a check if it needs one.
pub(super) fn checked(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let is_decimal_division =
        |op, left: &Expr| op == Operator::Divide && matches!(left.get_type(schema), Ok(DataType::Decimal128(..)));
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_decimal_division(op, &left) => {
            DIVIDE.call([*left, *right])
        }
        _ if !may_overflow(&expr, schema) => expr,
        Expr::Negative(value) => NEGATE.call([*value]),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Plus => ADD.call([*left, *right]),
            Operator::Minus => SUBTRACT.call([*left, *right]),
            Operator::Multiply => MULTIPLY.call([*left, *right]),
            _ => binary_expr(*left, op, *right),
        },
        other => other,
    })
}

/// Whether the types leave it open. An `INT` plus a literal, for one, always fits the `BIGINT` that it is.
pub(super) fn may_overflow(expr: &Expr, schema: &DFSchema) -> bool {
    use Operator::*;
    let is_exact = |value: &Expr| value.get_type(schema).is_ok_and(|of| largest(&of).is_some());
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Plus | Minus | Multiply, right })
            if is_exact(left) && is_exact(right) => {}
        Expr::Negative(value) if value.get_type(schema).is_ok_and(|of| of.is_integer()) => {}
        _ => return false,
    }
    let Ok(of) = expr.get_type(schema) else { return true };
    // Arrow brings both sides to one scale in 128 bits, which the margin also leaves room for.
    of.is_unsigned_integer()
        || magnitude(expr, schema).zip(largest(&of)).is_none_or(|(own, most)| own * 1.000001 >= most)
}

fn largest(of: &DataType) -> Option<f64> {
    match of {
        DataType::Decimal32(all, scale)
        | DataType::Decimal64(all, scale)
        | DataType::Decimal128(all, scale)
        | DataType::Decimal256(all, scale) => Some(10f64.powi(i32::from(*all) - i32::from(*scale))),
        _ if of.is_integer() => Some(2f64.powi(of.primitive_width()? as i32 * 8 - i32::from(of.is_signed_integer()))),
        _ => None,
    }
}

/// A bound on the absolute value of an exact number.
fn magnitude(expr: &Expr, schema: &DFSchema) -> Option<f64> {
    match expr {
        Expr::Literal(value, _) => match value.cast_to(&DataType::Float64) {
            Ok(ScalarValue::Float64(number)) => Some(number.unwrap_or(0.0).abs()),
            _ => None,
        },
        Expr::Cast(cast) if cast.expr.get_type(schema).is_ok_and(|of| keeps_values(&of, cast.field.data_type())) => {
            magnitude(&cast.expr, schema)
        }
        Expr::Negative(value) => magnitude(value, schema),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) => {
            Some(magnitude(left, schema)? + magnitude(right, schema)?)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right }) => {
            Some(magnitude(left, schema)? * magnitude(right, schema)?)
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::Modulo, right, .. }) => magnitude(right, schema),
        _ => largest(&expr.get_type(schema).ok()?),
    }
}

fn within_precision(values: ArrayRef) -> Computed {
    let is_too_long = match values.data_type() {
        DataType::Decimal128(precision, _) => {
            let (numbers, limit) = (values.as_primitive::<Decimal128Type>(), 10u128.pow((*precision).into()));
            // The quick look includes the slots of NULLs.
            numbers.values().iter().fold(false, |any, number| any | (number.unsigned_abs() >= limit))
                && numbers.validate_decimal_precision(*precision).is_err()
        }
        DataType::Decimal256(precision, _) => {
            values.as_primitive::<Decimal256Type>().validate_decimal_precision(*precision).is_err()
        }
        _ => false,
    };
    match is_too_long {
        true => Err(ArrowError::ArithmeticOverflow(format!("a result does not fit {}", values.data_type()))),
        false => Ok(values),
    }
}

/// Arrow cuts a quotient off, where Spark rounds it. So this divides with one more digit, in 256 bits.
fn divide_decimals(left: &dyn Datum, right: &dyn Datum) -> Computed {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let widened = |side: &dyn Datum, more: i8| -> std::result::Result<Box<dyn Datum>, ArrowError> {
        let (values, is_scalar) = side.get();
        let scale = if let DataType::Decimal128(_, scale) = values.data_type() { *scale } else { 0 };
        let wide =
            cast_with_options(values, &DataType::Decimal256(DECIMAL256_MAX_PRECISION / 2 + 1, scale + more), &strict)?;
        Ok(if is_scalar { Box::new(Scalar::new(wide)) } else { Box::new(wide) })
    };
    let [left_type, right_type] = [left, right].map(|side| new_empty_array(side.get().0.data_type()));
    let quotients = numeric::div(widened(left, 1)?.as_ref(), widened(right, 0)?.as_ref())?;
    cast_with_options(&quotients, numeric::div(&left_type, &right_type)?.data_type(), &strict)
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT max(CAST(id * 50000 AS INT) * CAST(60000 AS INT)) FROM t", "an error");
    super::still_wrong::still_wrong("SELECT CAST(2 AS DECIMAL(3, 2)) / CAST(3 AS DECIMAL(1, 0))", "0.666667");
}
