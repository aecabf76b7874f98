//! The values that a query compares columns with.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{
    Expr, ExprWithAlias, Function, FunctionArg, FunctionArgExpr, FunctionArguments, TypedString, UnaryOperator, Value,
    visit_expressions, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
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

    /// `None` if it depends on a row, or cannot be worked out.
    pub(super) fn of(&self, expr: &Expr, of: &DataType) -> Option<Constant> {
        let value = match expr {
            Expr::Nested(inner) => return self.of(inner, of),
            Expr::Subquery(_) => return Some(Constant::Parameter),
            _ if any_part(expr, is_parameter) => return Some(Constant::Parameter),
            _ if let Some(text) = literal_text(expr) => (text.len() <= LONGEST_TEXT).then(|| text.into()),
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => None,
            _ => self.evaluate(expr),
        };
        let typed = |value: ScalarValue| {
            // A whole number may be compared with a fraction.
            let as_number = || value.cast_to(&DataType::Float64).ok().filter(|_| of.is_integer())?.cast_to(of).ok();
            value.cast_to(of).ok().or_else(as_number).filter(|value| !value.is_null())
        };
        value.and_then(typed).map(Constant::Known)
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
            if let Some(plain) = without_dialect(part) {
                *part = plain;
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

fn is_parameter(expr: &Expr) -> bool {
    match expr {
        Expr::Identifier(name) => name.value.starts_with(['@', '$']),
        Expr::Value(literal) => matches!(literal.value, Value::Placeholder(_)),
        _ => false,
    }
}

/// The date functions of Spark, Trino, BigQuery and Snowflake, which DataFusion lacks or reads otherwise.
fn without_dialect(expr: &Expr) -> Option<Expr> {
    let (name, arguments) = call_of(expr)?;
    let sign = if name.ends_with("sub") { "-" } else { "+" };
    let sql = match (name.trim_end_matches("add").trim_end_matches("sub"), arguments.as_slice()) {
        ("date" | "todate", [day, ..]) if arguments.len() < 3 && !name.ends_with(['d', 'b']) => {
            format!("CAST({day} AS DATE)")
        }
        ("totimestamp", [time, _]) => format!("CAST({time} AS TIMESTAMP)"),
        ("date" | "datetime" | "timestamp", [start, step @ Expr::Interval(_)]) => format!("({start}) {sign} {step}"),
        ("date", [start, days]) => format!("({start}) {sign} INTERVAL '{} day'", literal_text(days)?),
        ("date" | "timestamp", [unit, count, start]) => {
            format!(
                "({start}) {sign} INTERVAL '{} {}'",
                literal_text(count)?,
                literal_text(unit).unwrap_or(unit.to_string())
            )
        }
        _ => return None,
    };
    Parser::new(&GenericDialect).try_with_sql(&sql).ok()?.parse_expr().ok()
}

/// A function's name, in lower case and without underscores, and its arguments.
pub(super) fn call_of(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = expr else { return None };
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    Some((name.to_string().to_lowercase().replace('_', ""), arguments.collect::<Option<_>>()?))
}

fn any_part(expr: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    visit_expressions(expr, |part| if is_wanted(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}
