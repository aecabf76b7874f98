//! INSERT into an Iceberg table.

use datafusion::catalog::TableProvider;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, Query, SelectItem, SetExpr, Statement, TableObject, Value,
};
use datafusion::sql::unparser::expr_to_sql;
use itertools::Itertools;

use super::find_iceberg_table;
use super::literals::{fit, is_default};
use super::parser::normalize;
use crate::planner::{Clause, plan_insert};
use crate::table::Field;

/// Fits an INSERT's literals to their columns. One with a query is also planned, since DataFusion
/// would cast every `VALUES` inside that query to the table's columns.
pub(super) async fn plan(state: &SessionState, statement: &mut Statement) -> Result<Option<LogicalPlan>> {
    let Statement::Insert(insert) = statement else { return Ok(None) };
    let (TableObject::TableName(name), Some(source)) = (&insert.table, &mut insert.source) else { return Ok(None) };
    let name =
        object_name_to_table_reference(name.clone(), state.config_options().sql_parser.enable_ident_normalization)?;
    let Some(table) = find_iceberg_table(state, &name).await? else { return Ok(None) };
    let index = |column: &ObjectName| {
        let name = column.0.iter().exactly_one().ok().and_then(|part| part.as_ident());
        let name = name.ok_or_else(|| plan_datafusion_err!("INSERT takes whole columns, not {column}"))?;
        Clause::column_index(&table, &normalize(state, name))
    };
    let columns: Vec<_> = match insert.columns.is_empty() {
        true => (0..table.columns().len()).collect(),
        false => insert.columns.iter().map(index).try_collect()?,
    };
    let fields = columns.iter().map(|index| &table.columns()[*index]).collect_vec();
    if let SetExpr::Values(values) = source.body.as_mut() {
        for (value, field) in values.rows.iter_mut().flat_map(|row| row.iter_mut().zip(&fields)) {
            if is_default(value) {
                *value = table.get_column_default(&field.name).map_or(Ok(Expr::value(Value::Null)), expr_to_sql)?;
            }
            fit(value, &field.field_type);
        }
        return Ok(None);
    }
    let is_plain =
        insert.on.is_none() && insert.or.is_none() && insert.returning.is_none() && insert.partitioned.is_none();
    if !is_plain || insert.replace_into || insert.ignore {
        return Ok(None);
    }
    fit_select(source, &fields);
    let rows = state.statement_to_plan(DataFusionStatement::Statement(Statement::Query(source.clone()).into())).await?;
    plan_insert(name, &table, rows, &columns, insert.overwrite).map(Some)
}

fn fit_select(query: &mut Query, fields: &[&Field]) {
    let SetExpr::Select(select) = query.body.as_mut() else { return };
    for (at, (item, field)) in select.projection.iter_mut().zip(fields).enumerate() {
        match item {
            SelectItem::ExprWithAlias { expr, .. } => fit(expr, &field.field_type),
            // DataFusion refuses `SELECT 0, 0` for its equal names.
            SelectItem::UnnamedExpr(expr) if !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) => {
                fit(expr, &field.field_type);
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::new(format!("__value_{at}")) };
            }
            SelectItem::UnnamedExpr(_) => {}
            // After a wildcard, the places are not known.
            _ => return,
        }
    }
}
