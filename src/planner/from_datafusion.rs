//! From the DML plans that DataFusion makes to our own.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::dml::{InsertOp, MergeIntoAction, MergeIntoClause, MergeIntoClauseKind};
use datafusion::logical_expr::{
    DmlStatement, Expr, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType, Values, WriteOp,
};
use itertools::Itertools;

use super::create_table::as_table_columns;
use super::sink::{Operation, Sink};
use super::{Clause, RowLevelStatement, When};
use crate::exec::Action;
use crate::scan::IcebergTable;

pub(super) fn lower_dml(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Dml(dml) = &plan else { return Ok(Transformed::no(plan)) };
    let Some(table) = IcebergTable::of(dml.target.as_ref()) else { return Ok(Transformed::no(plan)) };
    let write = |operation, input| Sink::plan(dml.table_name.clone(), table, operation, input);
    let rows = || as_table_columns(by_name(with_nullable_values(dml.input.as_ref().clone())?, table)?, table, false);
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
    let column =
        |field: &crate::table::Field| rows.schema().qualified_field_with_unqualified_name(&field.name).map(Expr::from);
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
