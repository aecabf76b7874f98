//! From the DML plans that DataFusion makes to our own.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, TableReference, not_impl_err, plan_err};
use datafusion::logical_expr::dml::{InsertOp, MergeIntoAction, MergeIntoClause, MergeIntoClauseKind};
use datafusion::logical_expr::{
    DmlStatement, Expr, ExprSchemable, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType, Values, WriteOp, lit,
};
use itertools::Itertools;

use super::create_table::as_table_columns;
use super::row_level::{assignable, check_no_field_is_lost};
use super::sink::{Operation, Sink};
use super::{Clause, RowLevelStatement, When};
use crate::exec::Action;
use crate::scan::IcebergTable;
use crate::table::Field;

pub(super) fn lower_dml(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Dml(dml) = &plan else { return Ok(Transformed::no(plan)) };
    let Some(table) = IcebergTable::of(dml.target.as_ref()) else { return Ok(Transformed::no(plan)) };
    let write = |operation, input| Sink::plan(dml.table_name.clone(), table, operation, input);
    let rows = || as_table_columns(by_name(with_nullable_values(dml.input.as_ref().clone())?, table)?, table, false);
    check_implicit_casts(&dml.input, matches!(dml.op, WriteOp::Insert(_)))?;
    Ok(Transformed::yes(match &dml.op {
        WriteOp::Insert(InsertOp::Append) => write(Operation::Append, rows()?),
        WriteOp::Insert(InsertOp::Overwrite) => write(Operation::Overwrite, rows()?),
        WriteOp::Truncate => write(Operation::Truncate, LogicalPlanBuilder::empty(false).build()?),
        WriteOp::Delete => single_table("delete", &dml.input, Action::Delete, vec![])?.plan()?,
        WriteOp::Update => update(dml, table)?.plan()?,
        WriteOp::MergeInto(merge) => {
            let target = LogicalPlanBuilder::scan(dml.table_name.clone(), Arc::clone(&dml.target), None)?.build()?;
            let clauses = merge.clauses.iter().map(|clause| merge_clause(clause, table)).try_collect()?;
            let source = Some(dml.input.as_ref().clone());
            RowLevelStatement {
                statement: "merge",
                target,
                source,
                condition: Some(merge.on.clone()),
                limit: None,
                clauses,
            }
            .plan()?
        }
        other => return not_impl_err!("{other} is not supported on an Iceberg table; use MERGE INTO"),
    }))
}

/// `rows` has a column for each of `columns`, which are indexes in the table.
pub(crate) fn plan_insert(
    name: TableReference,
    table: &IcebergTable,
    rows: LogicalPlan,
    columns: &[usize],
    overwrites: bool,
) -> Result<LogicalPlan> {
    let given = rows.schema().columns();
    if given.len() != columns.len() {
        return plan_err!(
            "INSERT needs {} columns for table {}, but the rows have {}",
            columns.len(),
            table.name,
            given.len()
        );
    }
    if let Some(twice) = columns.iter().duplicates().next() {
        return plan_err!("column \"{}\" is given a value twice", table.columns()[*twice].name);
    }
    let value = |(index, field): (usize, &Field)| {
        let given = columns.iter().position(|column| *column == index).map(|at| Expr::Column(given[at].clone()));
        let value = given.or(table.get_column_default(&field.name).cloned()).unwrap_or(lit(ScalarValue::Null));
        Ok(assignable(value, field, rows.schema())?.alias(&field.name))
    };
    let values = table.columns().iter().enumerate().map(value).collect::<Result<Vec<_>>>()?;
    let operation = if overwrites { Operation::Overwrite } else { Operation::Append };
    Ok(Sink::plan(name, table, operation, LogicalPlanBuilder::from(rows).project(values)?.build()?))
}

/// DataFusion has already cast the rows to the table's types.
fn check_implicit_casts(rows: &LogicalPlan, is_insert: bool) -> Result<()> {
    let check = |value: &Expr, schema: &DFSchema| match value.clone().unalias() {
        Expr::Cast(cast) => check_no_field_is_lost(&cast.expr.get_type(schema)?, cast.field.data_type()),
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

/// DataFusion gives `VALUES` the table's NOT NULL, and then names the column `column1` in its error.
fn with_nullable_values(rows: LogicalPlan) -> Result<LogicalPlan> {
    let relaxed = rows.transform_up(|node| {
        let LogicalPlan::Values(values) = node else { return Ok(Transformed::no(node)) };
        let fields = values.schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect_vec()).try_into()?);
        Ok(Transformed::yes(LogicalPlan::Values(Values { schema, ..values })))
    });
    Ok(relaxed?.data)
}

/// A `DataFrame` that has exactly the table's columns may have them in any order.
fn by_name(rows: LogicalPlan, table: &IcebergTable) -> Result<LogicalPlan> {
    let column = |field: &Field| rows.schema().qualified_field_with_unqualified_name(&field.name).map(Expr::from);
    match table.columns().iter().map(column).collect::<Result<Vec<_>>>() {
        Ok(columns) if columns.len() == rows.schema().fields().len() => {
            LogicalPlanBuilder::from(rows).project(columns)?.build()
        }
        _ => Ok(rows),
    }
}

fn update(dml: &DmlStatement, table: &IcebergTable) -> Result<RowLevelStatement> {
    let LogicalPlan::Projection(projection) = dml.input.as_ref() else { return unknown_shape("update") };
    if projection.expr.len() != table.columns().len() {
        return unknown_shape("update");
    }
    let values = projection.expr.iter().map(|value| value.clone().unalias()).enumerate();
    let assigned = values
        .filter(|(index, value)| value.try_as_col().is_none_or(|column| column.name != table.columns()[*index].name));
    single_table("update", &projection.input, Action::Update, assigned.collect())
}

/// Takes apart `[Limit] [Filter] target`.
fn single_table(
    statement: &'static str,
    mut input: &LogicalPlan,
    action: Action,
    values: Vec<(usize, Expr)>,
) -> Result<RowLevelStatement> {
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
        return unknown_shape(statement);
    }
    let clauses = vec![Clause { when: When::Matched, condition: None, action, values }];
    Ok(RowLevelStatement { statement, target: input.clone(), source: None, condition, limit, clauses })
}

fn unknown_shape<T>(statement: &str) -> Result<T> {
    not_impl_err!(
        "this form of {} is not supported here; run it with serac_sql, or write it as MERGE INTO",
        statement.to_uppercase()
    )
}

fn merge_clause(clause: &MergeIntoClause, table: &IcebergTable) -> Result<Clause> {
    let when = match clause.kind {
        MergeIntoClauseKind::Matched => When::Matched,
        MergeIntoClauseKind::NotMatched | MergeIntoClauseKind::NotMatchedByTarget => When::OnlyInSource,
        MergeIntoClauseKind::NotMatchedBySource => When::OnlyInTarget,
    };
    let by_index = |(name, value): (&String, &Expr)| Ok((Clause::column_index(table, name)?, value.clone()));
    let (action, values): (_, Result<_>) = match &clause.action {
        MergeIntoAction::Delete => (Action::Delete, Ok(vec![])),
        MergeIntoAction::Update(values) => {
            (Action::Update, values.iter().map(|(name, value)| by_index((name, value))).collect())
        }
        MergeIntoAction::Insert { columns, values } if columns.is_empty() => {
            (Action::Insert, Ok(values.iter().cloned().enumerate().collect()))
        }
        MergeIntoAction::Insert { columns, values } => {
            (Action::Insert, columns.iter().zip(values).map(by_index).collect())
        }
    };
    Ok(Clause { when, condition: clause.predicate.clone(), action, values: values? })
}
