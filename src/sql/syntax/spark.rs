//! Spark's operators, and those of its calls that are no functions of their arguments' values.

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
};

use super::expressions::{call, text};

pub(super) fn mend(state: &SessionState, expr: &mut Expr) -> Result<()> {
    let defaults = &state.config_options().catalog;
    *expr = match &*expr {
        Expr::RLike { negated, expr: value, pattern, .. } => {
            let matches = call("regexp_like", vec![*value.clone(), *pattern.clone()]);
            if *negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: matches.into() } } else { matches }
        }
        Expr::Function(function) if function.over.is_none() && function.filter.is_none() => {
            let name = function.name.to_string().to_ascii_lowercase();
            let Some(arguments) = plain_arguments(&function.args) else { return Ok(()) };
            let is_free = !state.scalar_functions().contains_key(&name);
            match (name.as_str(), arguments.as_slice()) {
                ("current_catalog", []) if is_free => text(&defaults.default_catalog),
                ("current_schema" | "current_database", []) if is_free => text(&defaults.default_schema),
                ("explode", [list]) if is_free => call("unnest", vec![(*list).clone()]),
                ("trunc", [date, Expr::Value(unit)])
                    if let Value::SingleQuotedString(unit) = &unit.value
                        && unit.parse::<i64>().is_err() =>
                {
                    as_date(call("date_trunc", vec![text(date_unit(unit)?), as_date((*date).clone())]))
                }
                _ => return Ok(()),
            }
        }
        _ => return Ok(()),
    };
    Ok(())
}

fn plain_arguments(arguments: &FunctionArguments) -> Option<Vec<&Expr>> {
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
