//! Literals that are written for a column of a known type.

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{Expr, SetExpr, Statement, TableObject, UnaryOperator, Value};
use uuid::Uuid;

use super::find_iceberg_table;
use super::parser::normalize;
use crate::table::Type;

/// Fits the literals of `INSERT … VALUES` to their columns.
pub(super) async fn fit_insert(state: &SessionState, statement: &mut Statement) -> Result<()> {
    let Statement::Insert(insert) = statement else { return Ok(()) };
    let rows = insert.source.as_mut().map(|query| query.body.as_mut());
    let (TableObject::TableName(name), Some(SetExpr::Values(values))) = (&insert.table, rows) else { return Ok(()) };
    let folds = state.config_options().sql_parser.enable_ident_normalization;
    let Some(table) = find_iceberg_table(state, &object_name_to_table_reference(name.clone(), folds)?).await? else {
        return Ok(());
    };
    let named = insert.columns.iter().map(|name| {
        let name = normalize(state, name.0.last()?.as_ident()?);
        table.columns().iter().find(|field| field.name == name)
    });
    let fields: Vec<_> =
        if insert.columns.is_empty() { table.columns().iter().map(Some).collect() } else { named.collect() };
    for row in &mut values.rows {
        for (value, field) in row.iter_mut().zip(&fields) {
            field.iter().for_each(|field| fit(value, &field.field_type));
        }
    }
    Ok(())
}

/// DataFusion would round a decimal through a double, and has no cast from text to a UUID.
pub(super) fn fit(expr: &mut Expr, to: &Type) {
    let (sign, literal) = match &*expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", expr.as_ref()),
        other => ("", other),
    };
    let Expr::Value(literal) = literal else { return };
    let fitted = match (&literal.value, to) {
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
