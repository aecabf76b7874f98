//! From the syntax of a condition to what bounds can check of it.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr, UnaryOperator};

use super::constants::{Constant, Constants, call_of, literal_text};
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
            Expr::BinaryOp { left, op: BinaryOperator::PGLikeMatch, right } if !is_negated => self.like(left, right),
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
            Expr::InList { expr, list, negated } => self.in_list(expr, list, *negated != is_negated),
            Expr::AnyOp { left, compare_op: Eq, right, .. } => match uncast(right) {
                Expr::Array(list) => self.in_list(left, &list.elem, is_negated),
                other => self
                    .in_list(left, std::slice::from_ref(other), is_negated)
                    .filter(|_| literal_text(other).is_none()),
            },
            Expr::Like { expr, pattern, negated, any: false, .. } if *negated == is_negated => self.like(expr, pattern),
            Expr::Function(_) if !is_negated => match call_of(expr)? {
                (name, arguments) if name == "startswith" && arguments.len() == 2 => {
                    self.starting_with(arguments[0], &literal_text(arguments[1])?, false)
                }
                _ => None,
            },
            _ => {
                let column = (self.column_of)(expr).filter(|column| self.types[*column] == DataType::Boolean)?;
                self.among(column, ValueSet::of([(!is_negated).into()]), false)
            }
        }
    }

    /// Also through the cast of text to text that PostgreSQL's logs have.
    fn column(&self, expr: &Expr) -> Option<usize> {
        let is_to_text = |of: &ast::DataType| {
            matches!(of, ast::DataType::Text | ast::DataType::Varchar(_) | ast::DataType::String(_))
        };
        match expr {
            Expr::Cast { expr, data_type, .. } if is_to_text(data_type) => {
                (self.column_of)(expr).filter(|column| self.types[*column].is_string())
            }
            _ => (self.column_of)(expr),
        }
    }

    /// The column of times whose day `expr` is.
    fn day_of(&self, expr: &Expr) -> Option<usize> {
        let time = match (expr, call_of(expr)) {
            (Expr::Cast { expr, data_type: ast::DataType::Date, .. }, _) => expr,
            (_, Some((name, arguments))) if ["date", "todate"].contains(&&*name) && arguments.len() == 1 => {
                arguments[0]
            }
            _ => return None,
        };
        (self.column_of)(time)
            .filter(|column| matches!(self.types[*column], DataType::Timestamp(..) | DataType::Date32))
    }

    /// The edges around the values of the column that equal a constant. `None` inside for a parameter.
    fn around(&self, column: usize, is_day: bool, value: &Expr) -> Option<Option<[Edge; 2]>> {
        let of = &self.types[column];
        Some(match self.constants.of(value, if is_day { &DataType::Date32 } else { of })? {
            Constant::Known(ScalarValue::Date32(Some(day))) if is_day => {
                let start = |day| ScalarValue::Date32(Some(day)).cast_to(of).ok().map(Edge::before);
                Some([start(day)?, start(day.checked_add(1)?)?])
            }
            Constant::Known(value) => Some([Edge::before(value.clone()), Edge::after(value)]),
            Constant::Parameter => None,
        })
    }

    fn in_list(&self, column: &Expr, list: &[Expr], is_outside: bool) -> Option<Terms> {
        let (column, mut values) = (self.column(column)?, vec![]);
        for item in list {
            match self.constants.of(item, &self.types[column])? {
                Constant::Known(value) => values.push(value),
                Constant::Parameter => return (!is_outside).then(|| Terms::of_parameter(column, FEW)),
            }
        }
        self.among(column, ValueSet::of(values), is_outside)
    }

    fn like(&self, column: &Expr, pattern: &Expr) -> Option<Terms> {
        let pattern = literal_text(uncast(pattern))?;
        let prefix = pattern.split(['%', '_', '\\']).next()?;
        self.starting_with(column, prefix, prefix.len() == pattern.len())
    }

    fn comparison(&self, column: &Expr, op: &BinaryOperator, value: &Expr, is_negated: bool) -> Option<Terms> {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
        let (column, is_day) =
            self.column(column).map(|own| (own, false)).or_else(|| Some((self.day_of(column)?, true)))?;
        let is_outside = matches!(op, NotEq | Lt | LtEq) != is_negated;
        let values = match (self.around(column, is_day, value)?, op) {
            (Some([_, end]), Gt | LtEq) => ValueSet::between(end, None),
            (Some([start, _]), GtEq | Lt) => ValueSet::between(start, None),
            (Some([start, end]), Eq | NotEq | Spaceship) => ValueSet::between(start, Some(end)),
            (None, Lt | LtEq | Gt | GtEq) => return Some(Terms::of_parameter(column, HALF)),
            (None, Eq | NotEq | Spaceship) => return (!is_outside).then(|| Terms::of_parameter(column, FEW)),
            _ => return None,
        };
        self.among(column, values, is_outside)
    }

    fn starting_with(&self, column: &Expr, prefix: &str, is_whole: bool) -> Option<Terms> {
        let column = self.column(column).filter(|column| self.types[*column].is_string() && !prefix.is_empty())?;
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

fn uncast(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => uncast(expr),
        _ => expr,
    }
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
