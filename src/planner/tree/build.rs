//! Building plans and expressions.

use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, Filter, Join, JoinConstraint, JoinType, LogicalPlan, Operator, Projection, SortExpr,
    binary_expr, lit,
};
use itertools::Itertools;

/// The operands of a chain of `op`, from the left. It uses no stack, however long the chain is.
pub(crate) fn operands(expr: Expr, op: Operator) -> Vec<Expr> {
    let (mut found, mut pending) = (vec![], vec![expr]);
    while let Some(part) = pending.pop() {
        match part {
            Expr::BinaryExpr(BinaryExpr { left, op: own, right }) if own == op => pending.extend([*right, *left]),
            other => found.push(other),
        }
    }
    found
}

pub(crate) fn conjuncts(expr: Expr) -> Vec<Expr> {
    operands(expr, Operator::And)
}

/// Joins conditions by AND or OR, in their order, as a tree of the least depth.
pub(crate) fn chain(op: Operator, parts: impl IntoIterator<Item = Expr>) -> Expr {
    parts.into_iter().tree_reduce(|left, right| binary_expr(left, op, right)).unwrap_or(lit(op == Operator::And))
}

pub(crate) fn all(parts: impl IntoIterator<Item = Expr>) -> Expr {
    chain(Operator::And, parts)
}

pub(crate) fn any(parts: impl IntoIterator<Item = Expr>) -> Expr {
    chain(Operator::Or, parts)
}

pub(crate) fn columns_of(schema: &DFSchema) -> Vec<Expr> {
    schema.iter().map(Expr::from).collect()
}

pub(crate) fn project(input: LogicalPlan, columns: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Projection::try_new(columns.into_iter().collect(), input.into()).map(LogicalPlan::Projection)
}

/// The input's columns, then `more`.
pub(crate) fn extend(input: LogicalPlan, more: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let columns = columns_of(input.schema());
    project(input, columns.into_iter().chain(more))
}

/// `values` under the names that `schema` has for its columns.
pub(crate) fn project_as(input: LogicalPlan, values: Vec<Expr>, schema: &DFSchema) -> Result<LogicalPlan> {
    let named = values.into_iter().zip(schema.iter()).map(|(value, (qualifier, field))| {
        match value == Expr::from((qualifier, field)) {
            true => value,
            false => value.unalias().alias_qualified(qualifier.cloned(), field.name()),
        }
    });
    project(input, named)
}

pub(crate) fn filter(input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conditions.is_empty() {
        true => Ok(input),
        false => Filter::try_new(all(conditions), input.into()).map(LogicalPlan::Filter),
    }
}

pub(crate) fn join(left: LogicalPlan, kind: JoinType, right: LogicalPlan, on: Vec<Expr>) -> Result<LogicalPlan> {
    let condition = (!on.is_empty() || kind != JoinType::Inner).then(|| all(on));
    let nulls = datafusion::common::NullEquality::NullEqualsNothing;
    Join::try_new(left.into(), right.into(), vec![], condition, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}

/// Only the columns of `schema`.
pub(crate) fn restricted(plan: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    if plan.schema().fields().len() == schema.fields().len() { Ok(plan) } else { project(plan, columns_of(schema)) }
}

/// `row_number()` among the rows of equal `keys`.
pub(crate) fn numbered(keys: &[Expr], order: Vec<SortExpr>) -> Expr {
    let mut number = partitioned(row_number(), keys);
    if let Expr::WindowFunction(window) = &mut number {
        window.params.order_by = order;
    }
    number
}

pub(crate) fn aggregate(input: LogicalPlan, groups: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Aggregate::try_new(input.into(), groups, calls).map(LogicalPlan::Aggregate)
}

pub(crate) fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

pub(crate) fn partitioned(mut window: Expr, keys: &[Expr]) -> Expr {
    if let Expr::WindowFunction(window) = &mut window {
        window.params.partition_by.splice(..0, keys.iter().cloned());
    }
    window
}
