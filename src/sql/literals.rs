//! Literals that are written for a column of a known type.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr as LogicalExpr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Statement, TypedString, UnaryOperator, Value, visit_expressions_mut,
};
use uuid::Uuid;

use crate::table::Type;

pub(super) fn is_default(value: &Expr) -> bool {
    matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// Spells a fraction that a double cannot hold as a cast of its text to a double. The value is
/// the same, and the planner still has the digits if it meets a decimal.
pub(super) fn keep_digits(statement: &mut Statement) {
    let _ = visit_expressions_mut(statement, |expr| {
        if let Expr::Value(literal) = &*expr
            && let Value::Number(digits, _) = &literal.value
            && digits.len() > f64::DIGITS as usize
            && digits.contains('.')
            && digits.parse::<f64>().is_ok_and(|number| number.to_string() != *digits)
        {
            let (value, data_type) = (Value::SingleQuotedString(digits.clone()).into(), DataType::DoublePrecision);
            *expr = Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false });
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The value of an expression without columns, if it has one before any row is read.
pub(super) fn constant(state: &SessionState, value: LogicalExpr) -> Result<Option<ScalarValue>> {
    let context = SimplifyContext::builder().with_config_options(Arc::clone(state.config_options()));
    let simplifier = ExprSimplifier::new(context.with_current_time().build());
    Ok(simplifier.simplify(simplifier.coerce(value, &DFSchema::empty())?)?.as_literal().cloned())
}

/// DataFusion would round a decimal through a double, and has no cast from text to a UUID.
pub(super) fn fit(expr: &mut Expr, to: &Type) {
    let (sign, literal) = match &*expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", expr.as_ref()),
        other => ("", other),
    };
    let literal = match literal {
        Expr::Value(literal) => literal.value.clone(),
        Expr::TypedString(TypedString { data_type: DataType::DoublePrecision, value, .. }) => {
            Value::Number(value.clone().into_string().unwrap_or_default(), false)
        }
        _ => return,
    };
    let fitted = match (&literal, to) {
        (Value::Number(digits, _), Type::Decimal { .. }) if !digits.contains(['e', 'E']) => {
            Some(Value::SingleQuotedString(format!("{sign}{digits}")))
        }
        (Value::SingleQuotedString(text), Type::Uuid) if sign.is_empty() => {
            Uuid::parse_str(text).ok().map(|uuid| Value::HexStringLiteral(uuid.simple().to_string()))
        }
        _ => None,
    };
    if let Some(fitted) = fitted {
        *expr = Expr::value(fitted);
    }
}
