//! A statement as DataFusion has planned it, from plain `ctx.sql` or a `DataFrame`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::dml::{InsertOp, MergeIntoAction, MergeIntoClause, MergeIntoClauseKind};
use datafusion::logical_expr::{
    DmlStatement, Expr, ExprSchemable, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType, WriteOp,
};
use itertools::Itertools;

use super::assignments::{check_no_field_is_lost, check_no_field_is_missing, plan_insert};
use super::statement::{Assignment, Clause, RowLevelStatement, Values, When};
use crate::iceberg::{Field, RowLevelKind};
use crate::ops::{Action, Insert, OperationNode};
use crate::planner::tree::{Door, any_expression, any_node, any_part, scope_of};
use crate::planner::workarounds::check_nothing_was_lost;
use crate::scan::IcebergProvider;

pub(crate) fn from_plan(plan: LogicalPlan, door: Door) -> Result<LogicalPlan> {
    let LogicalPlan::Dml(dml) = &plan else { return Ok(plan) };
    let Some(table) = IcebergProvider::of(dml.target.as_ref()) else { return Ok(plan) };
    let (name, rows) = (dml.table_name.clone(), dml.input.as_ref());
    check_implicit_casts(rows, matches!(dml.op, WriteOp::Insert(_)))?;
    let lowered = match &dml.op {
        WriteOp::Insert(op @ (InsertOp::Append | InsertOp::Overwrite)) => plan_insert(
            name,
            table,
            rows.clone(),
            &columns_of(rows, table),
            Insert::of_sql(*op == InsertOp::Overwrite),
        )?,
        WriteOp::Truncate => OperationNode::new(Insert::Truncate, name, table, None)?.into(),
        WriteOp::Delete => single_table(RowLevelKind::Delete, rows, Clause::only(Action::Delete, vec![]))?.plan()?,
        WriteOp::Update => update(dml, table)?.plan()?,
        WriteOp::MergeInto(merge) => RowLevelStatement {
            kind: RowLevelKind::Merge,
            target: LogicalPlanBuilder::scan(name, Arc::clone(&dml.target), None)?.build()?,
            source: Some(rows.clone()),
            condition: Some(merge.on.clone()),
            limit: None,
            mode: None,
            clauses: merge.clauses.iter().map(|clause| merge_clause(clause, table)).collect(),
        }
        .plan()?,
        other => return not_impl_err!("{other} is not supported on an Iceberg table; use MERGE INTO"),
    };
    if door == Door::Plain {
        check_selected_numbers(&lowered)?;
    }
    Ok(lowered)
}

/// A number that a query selects, and that is cast to a decimal further up, has been a double on the way.
fn check_selected_numbers(plan: &LogicalPlan) -> Result<()> {
    let (mut finest, mut numbers) = (None, vec![]);
    any_node(plan, |node| {
        let scope = scope_of(node).unwrap_or_else(|_| DFSchema::empty().into());
        any_expression(node, |expr| {
            if let (
                LogicalPlan::Projection(_) | LogicalPlan::Values(_),
                Expr::Literal(ScalarValue::Float64(Some(number)), _),
            ) = (node, expr.clone().unalias())
            {
                numbers.push(number);
            }
            any_part(expr, |part| {
                if let Expr::Cast(cast) = part
                    && let DataType::Decimal128(_, scale) = cast.field.data_type()
                    && cast.expr.any_column_refs()
                    && cast.expr.get_type(&scope).is_ok_and(|of| of.is_floating())
                {
                    finest = finest.max(Some(*scale));
                }
                false
            })
        })
    });
    finest.map_or(Ok(()), |scale| numbers.into_iter().try_for_each(|number| check_nothing_was_lost(number, scale)))
}

/// DataFusion has already cast the rows to the table's types.
fn check_implicit_casts(rows: &LogicalPlan, is_insert: bool) -> Result<()> {
    let check = |value: &Expr, schema: &DFSchema| match value.clone().unalias() {
        Expr::Cast(cast) => {
            let (from, to) = (cast.expr.get_type(schema)?, cast.field.data_type());
            check_no_field_is_lost(&from, to).and_then(|()| check_no_field_is_missing(&from, to))
        }
        _ => Ok(()),
    };
    let LogicalPlan::Projection(projection) = rows else { return Ok(()) };
    if let LogicalPlan::Values(values) = projection.input.as_ref() {
        values.values.iter().flatten().try_for_each(|value| check(value, &DFSchema::empty()))?;
    }
    // It has done that to a `VALUES` deep inside the query too, where '007' would become 7.
    let has_lost = |value: &Expr| match value {
        Expr::Cast(cast) if cast.field.data_type().is_numeric() => {
            let is_fraction = matches!(*cast.expr, Expr::Literal(ScalarValue::Float64(_), _));
            (is_fraction && cast.field.data_type().is_integer())
                || matches!(*cast.expr, Expr::Literal(ScalarValue::Utf8(_), _))
        }
        _ => false,
    };
    let is_miscast =
        |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Values(own) if own.values.iter().flatten().any(has_lost)));
    if is_insert && !matches!(*projection.input, LogicalPlan::Values(_)) && projection.input.exists(is_miscast)? {
        return not_impl_err!(
            "DataFusion casts a VALUES inside an INSERT's query to the table's columns; run it with serac_sql"
        );
    }
    projection.expr.iter().try_for_each(|value| check(value, projection.input.schema()))
}

/// A `DataFrame` that has exactly the table's columns may have them in any order.
fn columns_of(rows: &LogicalPlan, table: &IcebergProvider) -> Vec<usize> {
    let by_name = |field: &FieldRef| table.columns().iter().position(|own| own.name == *field.name());
    let named: Option<Vec<_>> = rows.schema().fields().iter().map(by_name).collect();
    named
        .filter(|named| named.len() == table.columns().len() && named.iter().all_unique())
        .unwrap_or((0..table.columns().len()).collect())
}

fn assignment(column: &str, value: &Expr) -> Assignment {
    Assignment { path: vec![column.into()], value: Some(value.clone().unalias()) }
}

fn update(dml: &DmlStatement, table: &IcebergProvider) -> Result<RowLevelStatement> {
    let LogicalPlan::Projection(projection) = dml.input.as_ref() else { return unknown_shape(RowLevelKind::Update) };
    if projection.expr.len() != table.columns().len() {
        return unknown_shape(RowLevelKind::Update);
    }
    let is_changed = |(field, value): &(&Field, &Expr)| {
        (*value).clone().unalias().try_as_col().is_none_or(|own| own.name != field.name)
    };
    let mut columns = table.columns().iter().zip(&projection.expr);
    let mut assigned = columns.clone().filter(is_changed).collect_vec();
    // `SET a = a` leaves no trace, and an update has to set something.
    if assigned.is_empty() {
        assigned.extend(columns.next());
    }
    let assignments = assigned.into_iter().map(|(field, value)| assignment(&field.name, value));
    let clause = Clause::only(Action::Update, assignments.collect());
    single_table(RowLevelKind::Update, &projection.input, clause)
}

/// Takes apart `[Limit] [Filter] target`.
fn single_table(kind: RowLevelKind, mut input: &LogicalPlan, clause: Clause) -> Result<RowLevelStatement> {
    let (mut limit, mut condition) = (None, None);
    if let LogicalPlan::Limit(node) = input {
        let (SkipType::Literal(0), FetchType::Literal(fetch)) = (node.get_skip_type()?, node.get_fetch_type()?) else {
            return not_impl_err!("the LIMIT of a DELETE must be a number");
        };
        (limit, input) = (fetch, &node.input);
    }
    if let LogicalPlan::Filter(node) = input {
        (condition, input) = (Some(node.predicate.clone()), &node.input);
    }
    if RowLevelStatement::table_of(input).is_none() {
        return unknown_shape(kind);
    }
    Ok(RowLevelStatement { limit, ..RowLevelStatement::new(kind, input.clone(), condition, vec![clause]) })
}

fn unknown_shape<T>(kind: RowLevelKind) -> Result<T> {
    not_impl_err!(
        "this form of {} is not supported here; run it with serac_sql, or write it as MERGE INTO",
        kind.to_string().to_uppercase()
    )
}

fn merge_clause(clause: &MergeIntoClause, table: &IcebergProvider) -> Clause {
    let when = match clause.kind {
        MergeIntoClauseKind::Matched => When::Matched,
        MergeIntoClauseKind::NotMatched | MergeIntoClauseKind::NotMatchedByTarget => When::OnlyInSource,
        MergeIntoClauseKind::NotMatchedBySource => When::OnlyInTarget,
    };
    let (action, values) = match &clause.action {
        MergeIntoAction::Delete => (Action::Delete, vec![]),
        MergeIntoAction::Update(values) => {
            (Action::Update, values.iter().map(|(name, value)| assignment(name, value)).collect())
        }
        MergeIntoAction::Insert { columns, values } if columns.is_empty() => (
            Action::Insert,
            table.columns().iter().zip(values).map(|(field, value)| assignment(&field.name, value)).collect(),
        ),
        MergeIntoAction::Insert { columns, values } => {
            (Action::Insert, columns.iter().zip(values).map(|(name, value)| assignment(name, value)).collect())
        }
    };
    Clause { when, condition: clause.predicate.clone(), action, values: Values::Given(values) }
}
