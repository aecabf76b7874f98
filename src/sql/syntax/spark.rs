//! Spark's operators, and those of its calls that are no functions of their arguments' values.

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, UnaryOperator, Value,
};

use super::expressions::{call, text};
use crate::functions::has_expansion;

/// Those of Spark's functions that give a list. No statement that has one has a meaning of DataFusion's to keep.
const LISTS: [&str; 7] = ["array", "collect_list", "collect_set", "regexp_extract_all", "slice", "sort_array", "split"];

pub(super) fn mend(state: &SessionState, expr: &mut Expr) -> Result<()> {
    let defaults = &state.config_options().catalog;
    *expr = match &*expr {
        Expr::RLike { negated, expr: value, pattern, .. } => {
            let name = if state.scalar_functions().contains_key("rlike") { "rlike" } else { "regexp_like" };
            let matches = call(name, vec![*value.clone(), *pattern.clone()]);
            if *negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: matches.into() } } else { matches }
        }
        Expr::CompoundFieldAccess { root, access_chain } if calls(root, &["split", "regexp_extract_all"]) => {
            if matches!(access_chain.first(), Some(AccessExpr::Subscript(_))) && has_spark_functions(state) {
                return plan_err!(
                    "a list's first item is [1] here and [0] in Spark; to count from 0, write get({root}, index)"
                );
            }
            return Ok(());
        }
        Expr::CompoundFieldAccess { root, access_chain } if calls(root, &["from_json"]) => {
            let by_name = |access: &AccessExpr| match access {
                AccessExpr::Dot(Expr::Identifier(name)) => AccessExpr::Dot(text(&name.value)),
                other => other.clone(),
            };
            Expr::CompoundFieldAccess { root: root.clone(), access_chain: access_chain.iter().map(by_name).collect() }
        }
        Expr::Function(function) if function.over.is_none() && function.filter.is_none() => {
            let name = function.name.to_string().to_ascii_lowercase();
            let Some(arguments) = plain_arguments(&function.args) else { return Ok(()) };
            let is_free = !state.scalar_functions().contains_key(&name);
            match (name.as_str(), arguments.as_slice()) {
                ("current_catalog", []) if is_free => text(&defaults.default_catalog),
                ("current_schema" | "current_database", []) if is_free => text(&defaults.default_schema),
                ("explode", [list]) if is_free => call("unnest", vec![(*list).clone()]),
                ("concat_ws", [separator, list])
                    if quoted(separator).is_some() && calls(list, &LISTS) && has_spark_functions(state) =>
                {
                    let joined = call("array_to_string", vec![(*list).clone(), (*separator).clone()]);
                    call("coalesce", vec![joined, text("")])
                }
                // DataFusion's takes only a map.
                ("element_at", [list, place]) if calls(list, &LISTS) && has_spark_functions(state) => {
                    call("array_element", vec![(*list).clone(), (*place).clone()])
                }
                ("timestampadd" | "dateadd" | "date_add", [Expr::Identifier(unit), count, time])
                    if has_spark_functions(state) =>
                {
                    call("timestampadd", vec![text(&unit.value), (*count).clone(), (*time).clone()])
                }
                ("timestampdiff" | "datediff" | "date_diff", [Expr::Identifier(unit), start, end])
                    if has_spark_functions(state) =>
                {
                    call("timestampdiff", vec![text(&unit.value), (*start).clone(), (*end).clone()])
                }
                ("to_json", [row @ Expr::Struct { .. }]) => call("to_json", vec![with_field_names(row)]),
                // DataFusion's takes a zone there, and none has these letters.
                ("from_unixtime", [seconds, pattern])
                    if quoted(pattern).is_some_and(|own| ["yy", "MM", "HH"].iter().any(|run| own.contains(*run))) =>
                {
                    call("to_char", vec![call("to_timestamp_seconds", vec![(*seconds).clone()]), (*pattern).clone()])
                }
                ("date_trunc", [unit, time]) if let Some(unit) = quoted(unit).and_then(long_unit) => {
                    call("date_trunc", vec![text(unit), (*time).clone()])
                }
                ("trunc", [date, unit]) if let Some(unit) = quoted(unit).filter(|own| own.parse::<i64>().is_err()) => {
                    as_date(call("date_trunc", vec![text(date_unit(unit)?), as_date((*date).clone())]))
                }
                _ => return Ok(()),
            }
        }
        _ => return Ok(()),
    };
    Ok(())
}

/// A host may have functions of its own under their names.
fn has_spark_functions(state: &SessionState) -> bool {
    state.scalar_functions().get("split").is_some_and(|split| has_expansion(&split.call(vec![])))
}

fn calls(expr: &Expr, names: &[&str]) -> bool {
    matches!(expr, Expr::Function(call) if names.contains(&call.name.to_string().to_ascii_lowercase().as_str()))
}

fn quoted(expr: &Expr) -> Option<&str> {
    let Expr::Value(constant) = expr else { return None };
    if let Value::SingleQuotedString(text) = &constant.value { Some(text.as_str()) } else { None }
}

/// Spark names a field after its column, and DataFusion after its place.
fn with_field_names(row: &Expr) -> Expr {
    let Expr::Struct { values, fields } = row else { return row.clone() };
    let named = |(at, value): (usize, &Expr)| {
        let (value, name) = match value {
            Expr::Named { expr, name } => (&**expr, Some(name)),
            Expr::Identifier(name) => (value, Some(name)),
            Expr::CompoundIdentifier(names) => (value, names.last()),
            _ => (value, None),
        };
        let name = name.cloned().unwrap_or_else(|| Ident::new(format!("col{}", at + 1)));
        Expr::Named { expr: with_field_names(value).into(), name }
    };
    Expr::Struct { values: values.iter().enumerate().map(named).collect(), fields: fields.clone() }
}

fn long_unit(unit: &str) -> Option<&'static str> {
    match unit.to_ascii_lowercase().as_str() {
        "yyyy" | "yy" => Some("year"),
        "mon" | "mm" => Some("month"),
        "dd" => Some("day"),
        _ => None,
    }
}

pub(super) fn plain_arguments(arguments: &FunctionArguments) -> Option<Vec<&Expr>> {
    match arguments {
        FunctionArguments::None => Some(vec![]),
        FunctionArguments::List(list) if list.clauses.is_empty() && list.duplicate_treatment.is_none() => list
            .args
            .iter()
            .map(|own| if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = own { Some(value) } else { None })
            .collect(),
        _ => None,
    }
}

fn as_date(value: Expr) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: value.into(), data_type: DataType::Date, array: false, format: None }
}

fn date_unit(unit: &str) -> Result<&'static str> {
    Ok(match unit.to_ascii_lowercase().as_str() {
        "year" | "yyyy" | "yy" => "year",
        "quarter" => "quarter",
        "month" | "mon" | "mm" => "month",
        "week" => "week",
        _ => return plan_err!("trunc of a date takes 'year', 'quarter', 'month' or 'week', not '{unit}'"),
    })
}
