//! The values that a query compares columns with.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{
    Expr, ExprWithAlias, TypedString, UnaryOperator, Value, visit_expressions, visit_expressions_mut,
};
use parking_lot::Mutex;

const LONGEST_TEXT: usize = 256;
const MOST_REMEMBERED: usize = 10_000;
/// Only functions with such a word in their name are evaluated. Others may be costly.
const EVALUATED: [&str; 3] = ["date", "time", "now"];

pub(super) enum Constant {
    Known(ScalarValue),
    /// It is the same for every row, but the text does not give it.
    Parameter,
}

pub(super) struct Constants {
    state: SessionState,
    evaluated: Mutex<HashMap<String, Option<ScalarValue>>>,
}

impl Constants {
    pub(super) fn new(state: SessionState) -> Self {
        Self { state, evaluated: Mutex::default() }
    }

    /// `None` if it depends on a row.
    pub(super) fn of(&self, expr: &Expr, of: &DataType) -> Option<Constant> {
        let value = match expr {
            Expr::Nested(inner) => return self.of(inner, of),
            Expr::Subquery(_) => None,
            Expr::Identifier(name) if name.value.starts_with(['@', '$']) => None,
            Expr::Value(literal) if literal.value == Value::Null => return None,
            _ if let Some(text) = literal_text(expr) => (text.len() <= LONGEST_TEXT).then(|| text.into()),
            _ if any_part(expr, |part| matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_))) => {
                return None;
            }
            _ => self.evaluate(expr),
        };
        let typed = |value: ScalarValue| {
            // A whole number may be compared with a fraction.
            let as_number = || value.cast_to(&DataType::Float64).ok().filter(|_| of.is_integer())?.cast_to(of).ok();
            value.cast_to(of).ok().or_else(as_number).filter(|value| !value.is_null())
        };
        Some(value.and_then(typed).map_or(Constant::Parameter, Constant::Known))
    }

    fn evaluate(&self, expr: &Expr) -> Option<ScalarValue> {
        let is_costly = |part: &Expr| {
            let is_evaluated = |name: String| EVALUATED.iter().any(|word| name.contains(word));
            matches!(part, Expr::Function(call) if !is_evaluated(call.name.to_string().to_lowercase()))
        };
        let text = Some(expr.to_string()).filter(|text| text.len() <= LONGEST_TEXT && !any_part(expr, is_costly))?;
        if let Some(known) = self.evaluated.lock().get(&text) {
            return known.clone();
        }
        let (mut expr, schema) = (expr.clone(), DFSchema::empty());
        let _ = visit_expressions_mut(&mut expr, |part| {
            // As in `INTERVAL '90' DAY (3)`, which DataFusion refuses.
            if let Expr::Interval(interval) = part {
                interval.leading_precision = None;
            }
            ControlFlow::<()>::Continue(())
        });
        let context = SimplifyContext::builder().with_config_options(self.state.config_options().clone());
        let simplifier = ExprSimplifier::new(context.with_current_time().build());
        let planned = self.state.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &schema);
        let simplified = planned.and_then(|planned| simplifier.simplify(simplifier.coerce(planned, &schema)?));
        let value = simplified.ok().and_then(|simplified| simplified.unalias().as_literal().cloned());
        let mut evaluated = self.evaluated.lock();
        if evaluated.len() < MOST_REMEMBERED {
            evaluated.insert(text, value.clone());
        }
        value
    }
}

pub(super) fn literal_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(literal) | Expr::TypedString(TypedString { value: literal, .. }) => match &literal.value {
            Value::Number(digits, _) => Some(digits.clone()),
            Value::Boolean(value) => Some(value.to_string()),
            Value::HexStringLiteral(_) => None,
            other => other.clone().into_string(),
        },
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", literal_text(expr)?)),
        _ => None,
    }
}

fn any_part(expr: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    visit_expressions(expr, |part| if is_wanted(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}
