//! A view's text between Serac's SQL and Spark's. A view must give both the same rows, or else one of them an error.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::{self as logical, ExprSchemable, LogicalPlan, Operator};
use datafusion::sql::sqlparser::ast::{
    DateTimeField, Expr, FunctionArguments, NamedWindowExpr, OrderByExpr, OrderByKind, Query, Select, Value,
    VisitorMut, WindowType,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::planner::any_typed_part;
use crate::sql::quotes::with_standard_quotes;
use crate::sql::walk::{Flow, Part, each_part_of, walk};

pub(super) const NAME: &str = "spark";

/// Both engines have these, with other results.
const DIFFERING_FUNCTIONS: [&str; 25] = [
    "array_agg",
    "array_contains",
    "array_position",
    "array_remove",
    "array_sort",
    "base64",
    "cardinality",
    "chr",
    "concat",
    "decode",
    "element_at",
    "encode",
    "from_unixtime",
    "initcap",
    "isnan",
    "log",
    "median",
    "overlay",
    "regexp_instr",
    "regexp_replace",
    "size",
    "to_char",
    "to_hex",
    "date_part",
    "datepart",
];

/// In a pattern of these, Serac reads two backslashes as one.
const TAKE_PATTERNS: [&str; 4] = ["regexp_extract", "regexp_extract_all", "rlike", "split"];

fn respelled(sql: &str, respell: impl Fn(Token) -> Result<String>) -> Result<String> {
    Tokenizer::new(&GenericDialect, sql)
        .with_unescape(false)
        .tokenize()
        .map_err(ParserError::from)?
        .into_iter()
        .map(respell)
        .collect()
}

/// In Spark, double quotes hold a text too, and a backslash escapes.
pub(super) fn from_spark(sql: &str) -> Result<String> {
    let standard = with_standard_quotes(sql);
    let has_own_doubles = sql.replace("\\'", "").contains("''");
    respelled(&standard, |token| {
        let text = match token {
            // Spark 3 reads two texts there, and Spark 4 a quote.
            Token::SingleQuotedString(text) if has_own_doubles && text.contains("''") => {
                return not_impl_err!("it is written for Spark, where two quotes in '{text}' may mean something else");
            }
            Token::SingleQuotedString(text) => text,
            Token::Word(word) if word.quote_style == Some('"') => word.value.replace('\'', "''"),
            other => return Ok(other.to_string()),
        };
        if text.split("\\\\").any(|part| part.contains('\\')) {
            return not_impl_err!("it is written for Spark, where a backslash in '{text}' means something else");
        }
        Ok(format!("'{}'", text.replace("\\\\", "\\")))
    })
}

/// Spark runs a view's text of any dialect if there is none of its own. So one that it would misread gets a text that fails.
pub(super) fn to_spark(text: &str, query: &Query, plan: &LogicalPlan) -> Result<String> {
    let mut query = query.clone();
    let mut difference = difference(&mut query, plan)?;
    let mut orders = NullOrders(false);
    walk(&mut query, &mut orders)?;
    let text = if orders.0 { query.to_string() } else { text.into() };
    if orders.0
        && !Parser::new(&GenericDialect)
            .try_with_sql(&text)
            .and_then(|mut own| own.parse_query())
            .is_ok_and(|own| *own == query)
    {
        difference = Some("the order of NULL".into());
    }
    if let Some(difference) = difference {
        let message =
            format!("this view is written for Serac, where {difference} means something else").replace('\'', "");
        let nulls = vec!["NULL"; plan.schema().fields().len()].join(", ");
        return Ok(format!("SELECT {nulls} FROM range(1) WHERE assert_true(id < 0, '{message}') IS NULL"));
    }
    respelled(&text, |token| {
        Ok(match token {
            Token::SingleQuotedString(text) => format!("'{}'", text.replace('\\', "\\\\").replace("''", "\\'")),
            Token::Word(word) if word.quote_style == Some('"') => {
                format!("`{}`", word.value.replace("\"\"", "\"").replace('`', "``"))
            }
            other => other.to_string(),
        })
    })
}

/// The first part of a query that the two engines would not read alike.
pub(super) fn difference(query: &mut Query, plan: &LogicalPlan) -> Result<Option<String>> {
    use DateTimeField::{Day, Hour, Minute, Month, Quarter, Week, Year};
    let has_doubled_backslash = |expr: &Expr| expr.to_string().contains("\\\\");
    let mut found = None;
    each_part_of(query, &mut |part| {
        let Part::Value(expr) = part else { return };
        let is_place = |start: &Expr| matches!(start, Expr::Value(own) if matches!(&own.value, Value::Number(digits, _) if digits != "0"));
        let difference = match &*expr {
            Expr::Function(call) => {
                let name = call.name.to_string().to_ascii_lowercase();
                let arguments = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
                let has_own_pattern = name.contains("date") || name.contains("timestamp");
                let is_other = (has_own_pattern && arguments.iter().any(|argument| argument.to_string().contains('%')))
                    || (name.ends_with("trim") && arguments.len() > 1)
                    || (matches!(name.as_str(), "left" | "right")
                        && arguments.last().is_some_and(|count| count.to_string().parse::<u32>().is_err()))
                    || (TAKE_PATTERNS.contains(&name.as_str()) && has_doubled_backslash(expr));
                (is_other || DIFFERING_FUNCTIONS.contains(&name.as_str())).then_some(name)
            }
            Expr::Substring { substring_from: Some(start), .. } if !is_place(start) => {
                Some("such a start of a substring".into())
            }
            Expr::Extract { field, .. } if !matches!(field, Year | Quarter | Month | Week(_) | Day | Hour | Minute) => {
                Some(format!("EXTRACT({field})"))
            }
            Expr::CompoundFieldAccess { .. }
                if expr.to_string().split('[').skip(1).any(|index| !index.starts_with('\'')) =>
            {
                Some("an index in a list".into())
            }
            Expr::RLike { pattern, .. } if has_doubled_backslash(pattern) => Some("such a pattern".into()),
            Expr::Trim { trim_characters: Some(_), .. } => Some("trim".into()),
            _ => None,
        };
        found = found.take().or(difference);
    })?;
    any_typed_part(plan, &mut |part, schema| {
        found = found.take().or_else(|| typed_difference(part, schema).map(String::from));
        found.is_some()
    });
    Ok(found)
}

fn typed_difference(part: &logical::Expr, schema: &DFSchema) -> Option<&'static str> {
    let of = |value: &logical::Expr| value.get_type(schema).unwrap_or(DataType::Null);
    match part {
        logical::Expr::BinaryExpr(own)
            if own.op == Operator::Divide && (of(part).is_integer() || of(part).is_decimal()) =>
        {
            Some("the division of whole numbers or decimals")
        }
        logical::Expr::BinaryExpr(own) if own.op == Operator::Minus && of(&own.right) == DataType::Date32 => {
            Some("the difference of dates")
        }
        logical::Expr::BinaryExpr(own)
            if own.op.is_numerical_operators()
                && of(part) == DataType::Float64
                && is_decimal_in_spark(part, schema) =>
        {
            Some("arithmetic on a number with a point")
        }
        logical::Expr::ScalarFunction(call)
            if call.name() == "concat_ws" && call.args.iter().any(|own| of(own).is_nested()) =>
        {
            Some("concat_ws of a list")
        }
        logical::Expr::Cast(cast) => match (of(&cast.expr), cast.field.data_type()) {
            (DataType::Timestamp(..) | DataType::Float32 | DataType::Float64, to) if to.is_string() => {
                Some("a cast of such a value to text")
            }
            (from, to) if from.is_nested() && to.is_string() => Some("a cast of such a value to text"),
            (DataType::Timestamp(..), to) if to.is_numeric() => Some("a cast of a timestamp to a number"),
            _ => None,
        },
        _ => None,
    }
}

/// Spark's `0.1` is a decimal, and so is what it makes of whole numbers.
fn is_decimal_in_spark(value: &logical::Expr, schema: &DFSchema) -> bool {
    let is_whole = |value: &logical::Expr| value.get_type(schema).is_ok_and(|of| of.is_integer());
    let is_exact = |value: &logical::Expr| match value {
        logical::Expr::Cast(cast) => is_whole(&cast.expr),
        other => is_whole(other) || is_decimal_in_spark(other, schema),
    };
    match value {
        logical::Expr::Literal(number, _) => number.data_type() == DataType::Float64,
        logical::Expr::Negative(inner) => is_decimal_in_spark(inner, schema),
        logical::Expr::BinaryExpr(own) => {
            [&own.left, &own.right].iter().all(|side| is_exact(side))
                && [&own.left, &own.right].iter().any(|side| is_decimal_in_spark(side, schema))
        }
        _ => false,
    }
}

/// Says in each order where NULL goes, since Spark puts it first. It notes whether it has changed one.
struct NullOrders(bool);

impl NullOrders {
    fn settle(&mut self, keys: &mut [OrderByExpr]) {
        for key in keys.iter_mut().filter(|key| key.options.nulls_first.is_none()) {
            (key.options.nulls_first, self.0) = (Some(key.options.asc == Some(false)), true);
        }
    }
}

impl VisitorMut for NullOrders {
    type Break = datafusion::common::DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|order| &mut order.kind) {
            self.settle(keys);
        }
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        for window in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = &mut window.1 {
                self.settle(&mut window.order_by);
            }
        }
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        if let Expr::Function(call) = expr
            && let Some(WindowType::WindowSpec(window)) = &mut call.over
        {
            self.settle(&mut window.order_by);
        }
        Flow::Continue(())
    }
}
