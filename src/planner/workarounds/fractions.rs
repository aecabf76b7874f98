//! A literal with a point is exact where it meets a decimal. DataFusion reads it as a double, and then
//! computes in doubles.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Float64Type};
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err, not_impl_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, ScalarUDF, binary_expr, lit};

use super::choices::CHOOSING_FUNCTIONS;
use crate::planner::tree::{Compute, Door, Kernel, text_of};

/// A double that still has its digits. `serac_sql` spells so each number that a double cannot hold.
pub(crate) const LONG_NUMBER: Kernel = Kernel {
    name: "long_number",
    returns: |_| Ok(DataType::Float64),
    run: Compute::OnArrays(|values| Ok(cast(&values[0], &DataType::Float64)?)),
    may_fail: false,
};

pub(crate) fn long_number() -> ScalarUDF {
    LONG_NUMBER.into()
}

/// Whether a double is too short for these digits.
pub(crate) fn is_long_number(digits: &str) -> bool {
    let significant = digits.split(['e', 'E']).next().unwrap_or(digits).replace('.', "");
    significant.trim_matches('0').len() > f64::DIGITS as usize && digits.parse::<u64>().is_err()
}

/// Makes literals exact beside a decimal that has `scale` digits after its point.
#[derive(Clone, Copy)]
pub(super) struct Exactly<'a> {
    pub(super) schema: &'a DFSchema,
    pub(super) door: Door,
    pub(super) scale: i8,
}

impl Exactly<'_> {
    /// `value` without doubles, if only literals make it one.
    pub(super) fn rewrite(self, value: &Expr) -> Result<Option<Expr>> {
        let each = |parts: &mut dyn Iterator<Item = &Expr>| -> Result<Option<Vec<Expr>>> {
            Ok(parts.map(|part| self.rewrite(part)).collect::<Result<Vec<_>>>()?.into_iter().collect())
        };
        Ok(match value {
            Expr::Literal(ScalarValue::Float64(None), _) => Some(lit(ScalarValue::Null)),
            Expr::Literal(ScalarValue::Float64(Some(number)), _) if number.is_finite() => {
                if self.door == Door::Plain {
                    check_nothing_was_lost(*number, self.scale)?;
                }
                decimal(&number.to_string())
            }
            _ if let Some([digits]) = LONG_NUMBER.arguments(value) => text_of(digits).and_then(decimal),
            Expr::Negative(inner) => self.rewrite(inner)?.map(|inner| Expr::Negative(inner.into())),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Modulo),
                right,
            }) => each(&mut [left, right].into_iter().map(AsRef::as_ref))?
                .map(|mut both| binary_expr(both.remove(0), *op, both.remove(0))),
            _ if value.get_type(self.schema).is_ok_and(|of| of.is_integer() || of.is_decimal() || of.is_null()) => {
                Some(value.clone())
            }
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
                each(&mut results.map(AsRef::as_ref))?.map(|results| {
                    let mut results = results.into_iter().map(Box::new);
                    let tests = case.when_then_expr.iter().map(|(test, _)| test.clone());
                    Expr::Case(Case::new(case.expr.clone(), tests.zip(&mut results).collect(), results.next()))
                })
            }
            Expr::ScalarFunction(call) if CHOOSING_FUNCTIONS.contains(&call.name()) => each(&mut call.args.iter())?
                .map(|args| Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&call.func), args))),
            _ => None,
        })
    }
}

/// DataFusion's parser has kept only the double, which may stand for a neighbour of the number that was written.
pub(crate) fn check_nothing_was_lost(number: f64, scale: i8) -> Result<()> {
    let whole_digits = number.abs().log10().floor() + 1.0;
    match is_long_number(&number.abs().to_string()) || whole_digits + f64::from(scale) > f64::DIGITS.into() {
        true => not_impl_err!(
            "DataFusion has read the number {number} as a double, which has fewer digits than the decimal that it meets; run the statement with serac_sql, or write CAST('{number}' AS DECIMAL(…))"
        ),
        false => Ok(()),
    }
}

/// The decimal literal of the fewest digits that holds `text`.
pub(super) fn decimal(text: &str) -> Option<Expr> {
    let text = text.trim();
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let fraction = fraction.trim_end_matches('0');
    let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    let unscaled: i128 = format!("{whole}{fraction}").parse().ok().or(digits
        .parse::<f64>()
        .ok()
        .filter(|zero| *zero == 0.0)
        .map(|_| 0))?;
    let unscaled = unscaled.checked_mul(10i128.checked_pow(scale.min(0).unsigned_abs())?)?;
    let scale = i8::try_from(scale.max(0)).ok()?;
    let precision = (unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1).max(scale as u8);
    (precision <= DECIMAL128_MAX_PRECISION).then(|| lit(ScalarValue::Decimal128(Some(unscaled), precision, scale)))
}

/// Goes through each double's shortest digits, as Spark does. Arrow's product makes 1.100000000000000128 of 1.1.
pub(super) fn to_decimals(floats: &ArrayRef, precision: u8, scale: i8, is_safe: bool) -> Result<ArrayRef> {
    let (doubles, factor) = (cast(floats, &DataType::Float64)?, 10f64.powi(scale.into()));
    let is_single = floats.data_type() == &DataType::Float32;
    let limit = 10i128.pow(precision.into());
    let convert = |number: f64| {
        let (product, to) = (number * factor, DataType::Decimal128(precision, scale));
        let is_clear = !is_single && product.abs() < 1e11 && (product.fract().abs() - 0.5).abs() > 1e-3;
        let digits = || if is_single { (number as f32).to_string() } else { number.to_string() };
        let unscaled = match is_clear {
            true => Some(product.round() as i128),
            false => match ScalarValue::from(digits()).cast_to(&to) {
                Ok(ScalarValue::Decimal128(unscaled, ..)) => unscaled,
                _ => None,
            },
        };
        match unscaled.filter(|unscaled| unscaled.abs() < limit) {
            None if !is_safe => exec_err!("overflow: {} does not fit {to}", digits()),
            unscaled => Ok(unscaled),
        }
    };
    let decimals = doubles.as_primitive::<Float64Type>().iter().map(|number| number.map_or(Ok(None), convert));
    Ok(Arc::new(decimals.collect::<Result<Decimal128Array>>()?.with_precision_and_scale(precision, scale)?))
}

/// The nearest doubles. Arrow rounds twice where a decimal has more digits than a double.
pub(super) fn to_doubles(decimals: &ArrayRef, scale: i8) -> ArrayRef {
    let factor = 10f64.powi(scale.into());
    let doubles: Float64Array = decimals.as_primitive::<Decimal128Type>().unary(|unscaled| {
        match unscaled.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && (0..=22).contains(&scale) {
            true => unscaled as i64 as f64 / factor,
            false => format!("{unscaled}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN),
        }
    });
    Arc::new(doubles)
}

#[test]
fn datafusion_still_needs_it() {
    let sum = "CAST('1234567890123456789.12' AS DECIMAL(22, 2)) + 0.01";
    super::still_wrong::still_wrong(&format!("SELECT {sum}"), "1234567890123456789.13");
    super::still_wrong::still_wrong("SELECT CAST(1.1 AS DECIMAL(38, 18))", "1.100000000000000000");
}
