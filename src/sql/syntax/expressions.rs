//! Expressions: row values, `ANY` over a list, numbers, casts, and the clauses of a call.

use datafusion::common::{DataFusionError, Result, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, DuplicateTreatment, ExactNumberInfo, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Ident, Query, SelectItem,
    SetExpr, TableFactor, TimezoneInfo, TypedString, UnaryOperator, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::mended::{Mended, refuse};
use crate::planner::{is_long_number, long_number};
use crate::sql::walk::{Flow, walk};

/// The parts of `expr` are mended already.
pub(super) fn mend(state: &SessionState, expr: &mut Expr, mended: &mut Mended) -> Result<()> {
    if let Expr::AnyOp { left, compare_op, right, .. } = expr
        && !matches!(**right, Expr::Subquery(_))
    {
        *expr = any_of_list(take(left), compare_op, take(right))?;
    }
    let mut operands: Vec<&mut Expr> = vec![];
    match expr {
        Expr::Value(literal) => {
            if let Value::Number(digits, _) = &literal.value
                && is_long_number(digits)
                && !state.config_options().sql_parser.parse_float_as_decimal
            {
                *expr = call(long_number().name(), vec![text(digits)]);
            } else if let Value::SingleQuotedRawStringLiteral(raw) | Value::DoubleQuotedRawStringLiteral(raw) =
                &literal.value
            {
                *expr = text(raw);
            }
        }
        // The planner would put the sign into the text, before its first part.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } if matches!(**inner, Expr::Interval(_)) => {
            let written = inner.to_string();
            if written.split_whitespace().count() > 3 || written.contains(['-', ':']) {
                **inner = Expr::Nested(take(inner).into());
            }
        }
        Expr::Cast { kind, expr: value, data_type, .. } => {
            mend_cast(state, value, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))?
        }
        Expr::TypedString(TypedString { data_type, .. }) => mend_type(data_type)?,
        Expr::Trim { trim_characters: Some(characters), .. } => {
            refuse([(characters.len() > 1, "TRIM with several lists of characters")])?
        }
        Expr::Function(function) => check_call(state, function)?,
        Expr::BinaryOp { left, op, right } if opposite(op).is_some() => {
            operands.extend([left.as_mut(), right.as_mut()])
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
            operands.extend([left.as_mut(), right.as_mut()])
        }
        Expr::IsNull(row) | Expr::IsNotNull(row) => operands.push(row),
        Expr::InList { expr, list, .. } => operands.extend([expr.as_mut()].into_iter().chain(list)),
        Expr::Between { expr, low, high, .. } => operands.extend([expr, low, high].map(AsMut::as_mut)),
        Expr::Case { operand: Some(row), conditions, .. } => {
            operands
                .extend([row.as_mut()].into_iter().chain(conditions.iter_mut().map(|branch| &mut branch.condition)));
        }
        Expr::InSubquery { expr, subquery, .. } => {
            if let Some(width) = as_row(expr) {
                select_as_row(subquery, width)?;
                mended.needs_serac = true;
            }
        }
        Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. } => {
            operands.extend([left.as_mut(), right.as_mut()])
        }
        _ => {}
    }
    if let Some(width) = operands.iter_mut().filter_map(|operand| as_row(operand)).max() {
        mended.needs_serac = true;
        for operand in operands {
            if let Expr::Subquery(subquery) = without_brackets(operand) {
                select_as_row(subquery, width)?;
            }
        }
    }
    Ok(())
}

fn any_of_list(value: Expr, op: &BinaryOperator, list: Expr) -> Result<Expr> {
    Ok(match (list, opposite(op)) {
        (Expr::Array(list), Some(BinaryOperator::NotEq)) if !list.elem.is_empty() => {
            Expr::InList { expr: value.into(), list: list.elem, negated: false }
        }
        // The planner minds a NULL in the list for ALL, and not for ANY.
        (list, Some(compare_op)) => {
            let all = Expr::AllOp { left: value.into(), compare_op, right: list.into() };
            Expr::UnaryOp { op: UnaryOperator::Not, expr: all.into() }
        }
        (_, None) => return not_impl_err!("ANY takes a comparison, not {op}"),
    })
}

fn opposite(comparison: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    let pairs = [[Eq, NotEq], [Lt, GtEq], [Gt, LtEq]];
    pairs.iter().find_map(|pair| Some(pair[1 - pair.iter().position(|own| own == comparison)?].clone()))
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(super) fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: vec![] }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: vec![],
    })
}

fn without_brackets(mut expr: &mut Expr) -> &mut Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// Spells `(a, b)` as the struct that the planner takes whatever `a` is. Returns the number of its parts.
fn as_row(expr: &mut Expr) -> Option<usize> {
    let expr = without_brackets(expr);
    match expr {
        Expr::Tuple(values) => {
            values.iter_mut().for_each(|value| _ = as_row(value));
            *expr = Expr::Struct { values: std::mem::take(values), fields: vec![] };
            as_row(expr)
        }
        Expr::Struct { values, .. } => Some(values.len()),
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
            if name.to_string().eq_ignore_ascii_case("row") =>
        {
            Some(list.args.len())
        }
        _ => None,
    }
}

/// Makes a subquery of several columns one of a single row value, since the planner takes no other.
pub(super) fn select_as_row(subquery: &mut Query, width: usize) -> Result<()> {
    if let SetExpr::Select(select) = subquery.body.as_mut()
        && let [SelectItem::UnnamedExpr(only) | SelectItem::ExprWithAlias { expr: only, .. }] =
            select.projection.as_mut_slice()
        && as_row(only).is_some()
    {
        return Ok(());
    }
    let names = (0..width).map(|at| format!("c{at}")).join(", ");
    let frame = format!("SELECT struct({names}) FROM (SELECT 1) AS __row ({names})");
    let mut frame = Parser::new(&GenericDialect).try_with_sql(&frame)?.parse_query()?;
    if let SetExpr::Select(select) = frame.body.as_mut()
        && let TableFactor::Derived { subquery: inner, .. } = &mut select.from[0].relation
    {
        std::mem::swap(inner.as_mut(), subquery);
    }
    *subquery = *frame;
    Ok(())
}

fn mend_type(data_type: &mut DataType) -> Result<()> {
    use ExactNumberInfo::{Precision, PrecisionAndScale};
    match data_type {
        DataType::Float(Precision(25..=53)) => *data_type = DataType::DoublePrecision,
        DataType::Decimal(Precision(77..) | PrecisionAndScale(77.., _) | PrecisionAndScale(_, 77..))
        | DataType::Numeric(Precision(77..) | PrecisionAndScale(77.., _) | PrecisionAndScale(_, 77..))
        | DataType::Float(Precision(54..) | PrecisionAndScale(..)) => return plan_err!("there is no type {data_type}"),
        _ => {}
    }
    Ok(())
}

fn mend_cast(state: &SessionState, value: &mut Expr, to: &mut DataType, is_try: bool) -> Result<()> {
    // In the plan it would look like TIMESTAMP, which has microseconds unless its operand has more.
    if let DataType::Timestamp(Some(9), zone) = to {
        let own = state
            .config_options()
            .execution
            .time_zone
            .as_ref()
            .filter(|_| matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone));
        let zone = own.map_or("None".into(), |zone| format!("Some({zone:?})"));
        *value = call(
            if is_try { "arrow_try_cast" } else { "arrow_cast" },
            vec![take(value), text(&format!("Timestamp(Nanosecond, {zone})"))],
        );
    }
    mend_type(to)
}

fn check_call(state: &SessionState, function: &Function) -> Result<()> {
    let Function { name, uses_odbc_syntax: _, parameters, args, filter, null_treatment, over, within_group } = function;
    let name = name.to_string().to_ascii_lowercase();
    let (is_distinct, arguments, clauses) = match args {
        FunctionArguments::List(list) => {
            (list.duplicate_treatment == Some(DuplicateTreatment::Distinct), &list.args[..], &list.clauses[..])
        }
        FunctionArguments::Subquery(_) => {
            return not_impl_err!("a subquery as the argument of {name} needs brackets of its own");
        }
        FunctionArguments::None => (false, &[][..], &[][..]),
    };
    let order = clauses
        .iter()
        .flat_map(|clause| if let FunctionArgumentClause::OrderBy(keys) = clause { &keys[..] } else { &[] });
    let order = order.chain(within_group).collect_vec();
    let is_scalar = !state.aggregate_functions().contains_key(&name) && !state.window_functions().contains_key(&name);
    let is_scalar = is_scalar || (state.scalar_functions().contains_key(&name) && over.is_none());
    let is_plain = !is_distinct
        && clauses.is_empty()
        && filter.is_none()
        && null_treatment.is_none()
        && over.is_none()
        && order.is_empty();
    let is_known = state.scalar_functions().contains_key(&name)
        || state.higher_order_functions().contains_key(&name)
        || name == "unnest";
    if is_scalar && is_known && !is_plain {
        return plan_err!(
            "{name} is not an aggregate, so it takes no DISTINCT, ORDER BY, FILTER, IGNORE NULLS or OVER"
        );
    }
    let is_literal =
        |argument: &FunctionArg| matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(_))));
    refuse([
        (*parameters != FunctionArguments::None, "a call with two lists of arguments"),
        (is_distinct && matches!(arguments, [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]), "DISTINCT *"),
        (
            matches!(arguments, [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_))]),
            "a table's * as an argument",
        ),
        (order.iter().any(|key| matches!(key.expr, Expr::Value(_))), "a constant in an aggregate's ORDER BY"),
        (
            name.contains("percentile")
                && within_group.is_empty()
                && !order.is_empty()
                && !arguments.first().is_some_and(is_literal),
            "a percentile of one column in the order of another",
        ),
    ])
}

/// Visits the parts of an expression that are not inside a subquery.
pub(crate) fn each_own_part(expr: &mut impl VisitMut, visit: &mut dyn FnMut(&mut Expr)) {
    struct OwnParts<'a>(usize, &'a mut dyn FnMut(&mut Expr));
    impl VisitorMut for OwnParts<'_> {
        type Break = DataFusionError;

        fn pre_visit_query(&mut self, _: &mut Query) -> Flow {
            self.0 += 1;
            Flow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> Flow {
            self.0 -= 1;
            Flow::Continue(())
        }

        fn post_visit_expr(&mut self, part: &mut Expr) -> Flow {
            if self.0 == 0 {
                self.1(part);
            }
            Flow::Continue(())
        }
    }
    // This visitor never fails.
    let _ = walk(expr, &mut OwnParts(0, visit));
}
