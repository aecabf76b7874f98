//! Gives a literal the type of the column that it is compared with or cast to.
//!
//! DataFusion reads every time as nanoseconds, which end in 2262, and every fraction as a double.
//! It then cuts the finer side of a comparison, and has no cast from text to a UUID.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, cast, lit, not,
};
use uuid::Uuid;

use super::in_lists;

const MICRO_DIGITS: usize = 6;

/// A time without a zone that meets a column with one is read in `zone`, the session's.
pub(super) fn fit_literals(node: LogicalPlan, zone: Option<&str>) -> Result<Transformed<LogicalPlan>> {
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    node.map_expressions(|expr| {
        if matches!(expr, Expr::Column(_) | Expr::Literal(..) | Expr::GroupingSet(_)) {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        let apply = |rewritten: Option<Expr>, part| Ok(rewritten.map_or(Transformed::no(part), Transformed::yes));
        let fitted = expr.transform_up(|part| {
            apply(rewrite(&part, &schema, zone), part)?.transform_data(|part| apply(in_lists::shield(&part), part))
        })?;
        Ok(if fitted.transformed { fitted.update_data(|expr| name.restore(expr)) } else { fitted })
    })
}

fn rewrite(expr: &Expr, schema: &DFSchema, zone: Option<&str>) -> Option<Expr> {
    use Operator::*;
    let fit_to = |value: &Expr, literal: &Expr| fit(Written::of(literal)?, &value.get_type(schema).ok()?, zone);
    let compare = |value: &Expr, op, literal: &Expr| {
        let (value, Fitted { literal, is_exact }) = (value.clone(), fit_to(value, literal)?);
        Some(match op {
            _ if is_exact => binary_expr(value, op, literal),
            Gt | GtEq => value.gt(literal),
            Lt | LtEq => value.lt_eq(literal),
            IsDistinctFrom | IsNotDistinctFrom => lit(op == IsDistinctFrom),
            Eq => value.clone().gt(literal.clone()).and(value.lt_eq(literal)),
            _ => value.clone().gt(literal.clone()).or(value.lt_eq(literal)),
        })
    };
    let compare_anyhow = |value: &Expr, op, other: &Expr| {
        compare(value, op, other).unwrap_or_else(|| binary_expr(value.clone(), op, other.clone()))
    };
    let negated_if = |is_negated: bool, expr| if is_negated { not(expr) } else { expr };
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
        {
            compare(left, *op, right)
                .or_else(|| compare(right, op.swap()?, left))
                .or_else(|| column_first(left, *op, right))
        }
        Expr::Between(Between { expr, negated, low, high }) if !expr.is_volatile() => {
            fit_to(expr, low).or_else(|| fit_to(expr, high))?;
            Some(negated_if(*negated, compare_anyhow(expr, GtEq, low).and(compare_anyhow(expr, LtEq, high))))
        }
        Expr::InList(InList { expr, list, negated })
            if !expr.get_type(schema).ok()?.is_floating() && list.iter().any(|item| fit_to(expr, item).is_some()) =>
        {
            let possible = list.iter().filter_map(|item| match fit_to(expr, item) {
                Some(fitted) => fitted.is_exact.then_some(fitted.literal),
                None => Some(item.clone()),
            });
            Some(match possible.collect::<Vec<_>>() {
                none if none.is_empty() => negated_if(*negated, compare(expr, Eq, &list[0])?),
                possible => expr.as_ref().clone().in_list(possible, *negated),
            })
        }
        Expr::Cast(outer)
            if matches!(*outer.expr, Expr::Cast(_))
                || matches!(outer.field.data_type(), DataType::Timestamp(_, Some(own)) if **own == *"UTC") =>
        {
            let to = Some(outer.field.data_type()).filter(|to| !to.is_floating())?;
            fit(Written::of(&outer.expr)?, to, zone).filter(|fitted| fitted.is_exact).map(|fitted| {
                match fitted.literal {
                    same if same.get_type(schema).is_ok_and(|of| of == *to) => same,
                    other => cast(other, to.clone()),
                }
            })
        }
        _ => None,
    }
}

/// DataFusion takes `5 = a AND a = 5` for a contradiction, and turns only a bare literal around itself.
fn column_first(left: &Expr, op: Operator, right: &Expr) -> Option<Expr> {
    let is_constant = !left.any_column_refs() && !left.contains_outer() && left.as_literal().is_none();
    (is_constant && right.any_column_refs()).then_some(binary_expr(right.clone(), op.swap()?, left.clone()))
}

/// A literal as it stood in the SQL.
enum Written {
    Text(String),
    Fraction(String),
    Time(String),
    Timestamp(String, Option<Arc<str>>),
}

impl Written {
    fn of(expr: &Expr) -> Option<Self> {
        let text = |expr: &Expr| Some(expr.as_literal()?.try_as_str()??.to_owned());
        match expr {
            Expr::Literal(ScalarValue::Float64(Some(number)), _) => Some(Self::Fraction(number.to_string())),
            Expr::Negative(inner) => match Self::of(inner)? {
                Self::Fraction(digits) => Some(Self::Fraction(format!("-{digits}"))),
                _ => None,
            },
            Expr::Cast(typed) => match typed.field.data_type() {
                DataType::Float64 => text(&typed.expr).map(Self::Fraction),
                DataType::Time64(TimeUnit::Nanosecond) => text(&typed.expr).map(Self::Time),
                DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
                    Some(Self::Timestamp(text(&typed.expr)?, zone.clone()))
                }
                _ => None,
            },
            _ => text(expr).map(Self::Text),
        }
    }
}

struct Fitted {
    /// The largest value of the type that is not above what was written.
    literal: Expr,
    is_exact: bool,
}

fn fit(written: Written, to: &DataType, zone: Option<&str>) -> Option<Fitted> {
    let in_micros = |text: &str, to: DataType| {
        let finer = text.split_once('.').map_or("", |(_, fraction)| fraction).bytes().take_while(u8::is_ascii_digit);
        let is_exact = finer.skip(MICRO_DIGITS).all(|digit| digit == b'0');
        Some(Fitted { literal: lit(ScalarValue::from(text).cast_to(&to).ok()?), is_exact })
    };
    match (written, to) {
        (Written::Text(text) | Written::Timestamp(text, None), DataType::Timestamp(TimeUnit::Microsecond, Some(_)))
            if zone.is_some() =>
        {
            let local = in_micros(&text, DataType::Timestamp(TimeUnit::Microsecond, zone.map(Arc::from)))?;
            Some(Fitted { literal: lit(local.literal.as_literal()?.cast_to(to).ok()?), ..local })
        }
        (Written::Text(text), DataType::Timestamp(TimeUnit::Microsecond, _))
        | (Written::Text(text) | Written::Time(text), DataType::Time64(TimeUnit::Microsecond)) => {
            in_micros(&text, to.clone())
        }
        (Written::Timestamp(text, zone), DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            in_micros(&text, DataType::Timestamp(TimeUnit::Microsecond, zone))
        }
        // The optimizer orders -0.0 below 0.0, though a comparison does not.
        (Written::Fraction(digits), DataType::Float32 | DataType::Float64) => {
            let is_negative_zero = digits.parse::<f64>().is_ok_and(|number| number == 0.0 && number.is_sign_negative());
            is_negative_zero.then(|| Fitted { literal: lit(0.0), is_exact: true })
        }
        (Written::Text(text), DataType::FixedSizeBinary(16)) => {
            let bytes = Uuid::parse_str(&text).ok()?.as_bytes().to_vec();
            Some(Fitted { literal: lit(ScalarValue::FixedSizeBinary(16, Some(bytes))), is_exact: true })
        }
        (Written::Fraction(digits), &DataType::Decimal128(precision, scale @ 0..)) => {
            let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
            let (kept, cut) = fraction.split_at_checked(fraction.len().min(scale as usize))?;
            let is_exact = cut.bytes().all(|digit| digit == b'0');
            let value: i128 = format!("{whole}{kept:0<width$}", width = scale as usize).parse().ok()?;
            let value = value.checked_sub((!is_exact && digits.starts_with('-')).into())?;
            let fits =
                value.unsigned_abs() < 10u128.pow(precision.into()) && cut.bytes().all(|digit| digit.is_ascii_digit());
            fits.then(|| Fitted { literal: lit(ScalarValue::Decimal128(Some(value), precision, scale)), is_exact })
        }
        _ => None,
    }
}
