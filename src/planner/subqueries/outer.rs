//! The outer values of a subquery.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, Result, not_impl_err, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::unnester::Unnester;
use crate::planner::tree::{
    any_expression, any_node, any_part, map_expressions, map_nodes, parts_up, replace, subquery_of_mut,
};
use crate::planner::workarounds::map_free;

/// A subquery in which each outer value has a name of its own, so that no inner table can hide it.
pub(super) struct Correlated {
    pub(super) plan: LogicalPlan,
    pub(super) values: OuterValues,
}

#[derive(Clone, Default)]
pub(super) struct OuterValues {
    names: Vec<Column>,
    /// Over the outer rows.
    pub(super) exprs: Vec<Expr>,
}

impl Correlated {
    pub(super) fn find(unnester: &mut Unnester, plan: LogicalPlan, outer: &DFSchema) -> Result<Self> {
        Self { plan, values: OuterValues::default() }.with_new_references(unnester, outer)
    }

    /// Names the references to `outer` that have no name yet.
    pub(super) fn with_new_references(self, unnester: &mut Unnester, outer: &DFSchema) -> Result<Self> {
        let Self { plan, mut values } = self;
        let plan = map_free(plan, &mut vec![], &mut |reference| {
            if values.are_in(&reference) {
                return Ok(reference);
            }
            let value = replace(reference, |part| match part {
                Expr::OuterReferenceColumn(_, column) => Some(Expr::Column(column.clone())),
                _ => None,
            })?;
            if let Some(column) = value.column_refs().into_iter().find(|column| !outer.has_column(column)) {
                return plan_err!(
                    "a subquery cannot use {column} here: after GROUP BY it can use what is grouped, and in ORDER BY what is selected"
                );
            }
            let of = value.get_type(outer)?;
            let at = values.exprs.iter().position(|known| *known == value).unwrap_or_else(|| {
                values.names.push(Column::new_unqualified(unnester.fresh("outer")));
                values.exprs.push(value);
                values.exprs.len() - 1
            });
            let name = values.names[at].clone();
            Ok(Expr::OuterReferenceColumn(Field::new(&name.name, of, true).into(), name))
        })?;
        if !values.is_empty() {
            check_supported(&plan, &values)?;
        }
        Ok(Self { plan, values })
    }
}

fn check_supported(plan: &LogicalPlan, values: &OuterValues) -> Result<()> {
    let is_outer_aggregate = |part: &Expr| {
        matches!(part, Expr::AggregateFunction(call)
            if call.params.args.iter().any(|argument| values.are_in(argument)) && !part.any_column_refs())
    };
    if any_node(plan, |node| any_expression(node, |expr| any_part(expr, is_outer_aggregate))) {
        return not_impl_err!("an aggregate of outer columns alone belongs to the outer query; compute it there");
    }
    Ok(())
}

impl OuterValues {
    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    fn index_of(&self, part: &Expr) -> Option<usize> {
        let Expr::OuterReferenceColumn(_, column) = part else { return None };
        self.names.iter().position(|name| name == column)
    }

    /// Whether `expr` or a subquery of it uses one.
    pub(super) fn are_in(&self, expr: &Expr) -> bool {
        let in_subquery =
            |part: &Expr| crate::planner::tree::subquery_of(part).is_some_and(|inner| self.reach(&inner.subquery));
        any_part(expr, |part| self.index_of(part).is_some() || in_subquery(part))
    }

    pub(super) fn reach(&self, plan: &LogicalPlan) -> bool {
        any_node(plan, |node| any_expression(node, |expr| any_part(expr, |part| self.index_of(part).is_some())))
    }

    /// `expr`, with each value read from the outer rows.
    pub(super) fn over_outer_rows(&self, expr: Expr) -> Result<Expr> {
        replace(expr, |part| self.index_of(part).map(|at| self.exprs[at].clone()))
    }

    /// `expr`, with each value read from its place in `columns`. To its subqueries those columns are outer ones.
    pub(super) fn over_columns(&self, expr: Expr, columns: &[Expr]) -> Result<Expr> {
        let rewritten = parts_up(expr, &mut |mut part| {
            if let Some(at) = self.index_of(&part) {
                return Ok(Transformed::yes(columns[at].clone()));
            }
            if let Some(inner) = subquery_of_mut(&mut part) {
                inner.subquery = self.as_outer_columns(inner.subquery.as_ref().clone(), columns)?.into();
            }
            Ok(Transformed::yes(part))
        });
        Ok(rewritten?.data)
    }

    pub(super) fn as_outer_columns(&self, plan: LogicalPlan, columns: &[Expr]) -> Result<LogicalPlan> {
        let renamed = |part: &Expr| match (part, &columns[self.index_of(part)?]) {
            (Expr::OuterReferenceColumn(field, _), Expr::Column(column)) => {
                Some(Expr::OuterReferenceColumn(Arc::clone(field), column.clone()))
            }
            _ => None,
        };
        map_nodes(plan, |node| map_expressions(node, |expr| replace(expr, renamed)))
    }
}
