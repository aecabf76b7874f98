//! From the syntax of a condition to what bounds can check of it.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator,
};

use super::constants::{Constant, Constants, literal_text};
use super::terms::Terms;
use crate::layout::{Edge, ValueSet};

/// The share of the rows that a comparison with a parameter is taken to let through.
const HALF: f32 = 0.5;
/// That of an equality: one value.
const FEW: f32 = 0.0;

pub(super) struct ConditionReader<'a> {
    /// The column of the table that an expression names.
    pub(super) column_of: &'a dyn Fn(&Expr) -> Option<usize>,
    pub(super) types: &'a [DataType],
    pub(super) constants: &'a Constants,
}

impl ConditionReader<'_> {
    /// The rows of which `expr` is true or, with `is_negated`, false.
    pub(super) fn read(&self, expr: &Expr, is_negated: bool) -> Terms {
        self.try_to_read(expr, is_negated).unwrap_or_else(Terms::any_row)
    }

    fn try_to_read(&self, expr: &Expr, is_negated: bool) -> Option<Terms> {
        use BinaryOperator::{And, Eq, GtEq, LtEq, Or};
        match expr {
            Expr::Nested(inner) => self.try_to_read(inner, is_negated),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.try_to_read(expr, !is_negated),
            Expr::IsTrue(inner) | Expr::IsFalse(inner) if !is_negated => {
                self.try_to_read(inner, matches!(expr, Expr::IsFalse(_)))
            }
            Expr::BinaryOp { op: op @ (And | Or), .. } => {
                let join = if (*op == And) != is_negated { Terms::and } else { Terms::or };
                operands(expr, op).into_iter().map(|operand| self.read(operand, is_negated)).reduce(join)
            }
            Expr::BinaryOp { left, op, right } => self
                .comparison(left, op, right, is_negated)
                .or_else(|| self.comparison(right, &mirrored(op), left, is_negated)),
            Expr::IsNotDistinctFrom(column, value) if !is_negated => self.comparison(column, &Eq, value, false),
            Expr::Between { expr, negated, low, high } => {
                let is_outside = *negated != is_negated;
                let side = |op, end| self.comparison(expr, op, end, is_outside).unwrap_or_else(Terms::any_row);
                let join = if is_outside { Terms::or } else { Terms::and };
                Some(join(side(&GtEq, low), side(&LtEq, high)))
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                let column = (self.column_of)(inner)?;
                let null = ValueSet::of([ScalarValue::try_from(&self.types[column]).ok()?]);
                self.among(column, null, matches!(expr, Expr::IsNotNull(_)) != is_negated)
            }
            Expr::InList { expr, list, negated } => {
                let (column, is_outside, mut values) = ((self.column_of)(expr)?, *negated != is_negated, vec![]);
                for item in list {
                    match self.constants.of(item, &self.types[column])? {
                        Constant::Known(value) => values.push(value),
                        Constant::Parameter => return (!is_outside).then(|| Terms::of_parameter(column, FEW)),
                    }
                }
                self.among(column, ValueSet::of(values), is_outside)
            }
            Expr::Like { expr, pattern, negated, any: false, .. } if *negated == is_negated => {
                let pattern = literal_text(pattern)?;
                let prefix = pattern.split(['%', '_', '\\']).next()?;
                self.starting_with(expr, prefix, prefix.len() == pattern.len())
            }
            Expr::Function(call) if !is_negated => {
                let name = call.name.to_string().to_lowercase().replace('_', "");
                let [column, prefix] = arguments(&call.args).filter(|_| name == "startswith")?;
                self.starting_with(column, &literal_text(prefix)?, false)
            }
            _ => {
                let column = (self.column_of)(expr).filter(|column| self.types[*column] == DataType::Boolean)?;
                self.among(column, ValueSet::of([(!is_negated).into()]), false)
            }
        }
    }

    fn comparison(&self, column: &Expr, op: &BinaryOperator, value: &Expr, is_negated: bool) -> Option<Terms> {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
        let column =
            (self.column_of)(column).filter(|_| matches!(op, Eq | NotEq | Spaceship | Lt | LtEq | Gt | GtEq))?;
        let is_outside = matches!(op, NotEq | Lt | LtEq) != is_negated;
        let values = match (self.constants.of(value, &self.types[column])?, op) {
            (Constant::Known(value), Gt | LtEq) => ValueSet::between(Edge::after(value), None),
            (Constant::Known(value), GtEq | Lt) => ValueSet::between(Edge::before(value), None),
            (Constant::Known(value), _) => ValueSet::of([value]),
            (Constant::Parameter, Lt | LtEq | Gt | GtEq) => return Some(Terms::of_parameter(column, HALF)),
            (Constant::Parameter, _) => return (!is_outside).then(|| Terms::of_parameter(column, FEW)),
        };
        self.among(column, values, is_outside)
    }

    fn starting_with(&self, column: &Expr, prefix: &str, is_whole: bool) -> Option<Terms> {
        let column = (self.column_of)(column).filter(|column| self.types[*column].is_string() && !prefix.is_empty())?;
        let text = |text: String| ScalarValue::from(text).cast_to(&self.types[column]).ok();
        let last = if is_whole { prefix.into() } else { format!("{prefix}{}", char::MAX) };
        self.among(column, ValueSet::between(Edge::before(text(prefix.into())?), Some(Edge::after(text(last)?))), false)
    }

    /// NULL is neither among values nor outside them.
    fn among(&self, column: usize, values: ValueSet, is_outside: bool) -> Option<Terms> {
        if !is_outside {
            return Some(Terms::of_values(column, values));
        }
        let not_null = ValueSet::between(Edge::after(ScalarValue::try_from(&self.types[column]).ok()?), None);
        Some(Terms::of_values(column, not_null.combined(&values, |is_value, is_among| is_value && !is_among)))
    }
}

/// The operands of a chain of `op`, which may be too long for recursion.
pub(super) fn operands<'a>(expr: &'a Expr, op: &BinaryOperator) -> Vec<&'a Expr> {
    let (mut waiting, mut found) = (vec![expr], vec![]);
    while let Some(expr) = waiting.pop() {
        match expr {
            Expr::BinaryOp { left, op: own, right } if own == op => waiting.extend([&**right, &**left]),
            Expr::Nested(inner) => waiting.push(inner),
            _ => found.push(expr),
        }
    }
    found
}

fn mirrored(op: &BinaryOperator) -> BinaryOperator {
    match op {
        BinaryOperator::Lt => BinaryOperator::Gt,
        BinaryOperator::LtEq => BinaryOperator::GtEq,
        BinaryOperator::Gt => BinaryOperator::Lt,
        BinaryOperator::GtEq => BinaryOperator::LtEq,
        other => other.clone(),
    }
}

fn arguments(arguments: &FunctionArguments) -> Option<[&Expr; 2]> {
    use FunctionArg::Unnamed;
    let FunctionArguments::List(list) = arguments else { return None };
    let [Unnamed(FunctionArgExpr::Expr(a)), Unnamed(FunctionArgExpr::Expr(b))] = &list.args[..] else { return None };
    Some([a, b])
}
