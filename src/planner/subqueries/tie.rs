//! A subquery as a relation that can be joined to the outer rows.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan, Operator, Window};
use itertools::Itertools;

use super::outer::{Correlated, OuterValues};
use super::push::{Pusher, Start};
use super::unnester::Lifter;
use crate::planner::tree::{
    aggregate, any_expression, any_node, any_part, columns_of, conjuncts, filter, has_subquery, is_never_null,
    map_inputs, numbered, project, replace, scope_of,
};
use crate::planner::workarounds::{identity, is_movable};

/// For each outer row, the subquery's rows are those of `rows` whose keys equal the outer row's.
pub(super) struct Tied {
    /// The subquery's columns and the keys. It may still hold subqueries of its own.
    pub(super) rows: LogicalPlan,
    /// Over the outer rows, and a column of `rows`.
    pub(super) keys: Vec<(Expr, Expr)>,
}

/// For each outer row, the subquery's rows are those of `rows` that pass `conditions`, perhaps repeated.
pub(super) struct Matched {
    pub(super) rows: LogicalPlan,
    pub(super) values: Vec<Expr>,
    pub(super) conditions: Vec<Expr>,
}

impl Lifter<'_> {
    /// With `is_used_warily`, the caller computes what may fail, and must get no row that no outer row asks for.
    pub(super) fn tie(&mut self, Correlated { plan, values }: Correlated, is_used_warily: bool) -> Result<Tied> {
        if values.is_empty() {
            return Ok(Tied { rows: without_marks(plan)?, keys: vec![] });
        }
        let (start, outer_keys) = match equalities(&plan, &values).filter(|_| !is_used_warily) {
            Some(pairs) => {
                let (outer, inner): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
                (Start::Equalities(inner), outer.into_iter().map(|key| values.over_outer_rows(key)).try_collect()?)
            }
            None => {
                // Outer rows with equal values share one result, and so would share one draw.
                let draws = any_node(&plan, |node| any_expression(node, Expr::is_volatile));
                let key = if draws { self.row_number()? } else { self.identity_of(&values.exprs)? };
                let (named, _) = self.unnester.all_named("key", [key.clone()].into_iter().chain(values.exprs.clone()));
                let rows = self.rows_for_domain()?;
                (Start::Domain(aggregate(rows, named, vec![])?), vec![key])
            }
        };
        let pushed = Pusher { unnester: self.unnester, values: &values, start }.push(plan)?;
        Ok(Tied { rows: pushed.plan, keys: outer_keys.into_iter().zip(pushed.keys).collect() })
    }

    /// A key that differs in each outer row.
    fn row_number(&mut self) -> Result<Expr> {
        let (number, key) = self.unnester.named("row", numbered(&[], vec![]));
        self.rows = LogicalPlan::Window(Window::try_new(vec![number], std::mem::take(&mut self.rows).into())?);
        Ok(key)
    }

    /// A key that is never NULL, and that differs wherever the values do.
    fn identity_of(&self, values: &[Expr]) -> Result<Expr> {
        let schema = self.rows.schema();
        Ok(match values {
            [only] if is_never_null(only, schema) && only.get_type(schema)?.is_integer() => only.clone(),
            _ => identity(values.into()),
        })
    }

    /// For a semi or an anti join, to which repeated rows and any kind of condition are the same.
    pub(super) fn matched(&mut self, subquery: Correlated, needs_values: bool) -> Result<Matched> {
        let schema = Arc::clone(subquery.plan.schema());
        let outputs = if needs_values { columns_of(&schema) } else { vec![] };
        let (rows, values, conditions) = match flatten(&subquery.plan, outputs.clone(), &subquery.values)? {
            Some(flat) => flat,
            None => {
                let Tied { rows, keys } = self.tie(subquery, false)?;
                let (outer, inner): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
                let (named_keys, keys) = self.unnester.all_named("key", inner);
                let (named_values, values) = self.unnester.all_named("value", outputs);
                let rows = self.unnester.unnest(project(rows, [named_keys, named_values].concat())?)?;
                let conditions = outer.into_iter().zip(keys).map(|(outer, inner)| outer.eq(inner)).collect();
                return Ok(Matched { rows, values, conditions });
            }
        };
        // Under fresh names, the columns differ from the outer ones even if the table is the same.
        let used = conditions.iter().flat_map(Expr::column_refs).sorted().dedup().cloned().map(Expr::Column);
        let used = used.collect_vec();
        let (named_columns, renamed) = self.unnester.all_named("inner", used.clone());
        let (named_values, values) = self.unnester.all_named("value", values);
        let condition = |condition| {
            let own = replace(condition, |part| used.iter().position(|own| own == part).map(|at| renamed[at].clone()));
            subquery.values.over_outer_rows(own?)
        };
        let conditions = conditions.into_iter().map(condition).try_collect()?;
        let rows = self.unnester.unnest(project(rows, [named_columns, named_values].concat())?)?;
        Ok(Matched { rows, values, conditions })
    }
}

/// A `LATERAL` relation that uses no outer value is an ordinary one.
fn without_marks(plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Subquery(inner) => Ok(Arc::unwrap_or_clone(inner.subquery)),
        LogicalPlan::SubqueryAlias(_) => map_inputs(plan, without_marks),
        other => Ok(other),
    }
}

/// Rows that are not correlated, the outputs over them, and the conditions that tie them to the outer row.
type Selection = (LogicalPlan, Vec<Expr>, Vec<Expr>);

/// Takes the plan apart, if it is such a selection.
fn flatten(plan: &LogicalPlan, outputs: Vec<Expr>, values: &OuterValues) -> Result<Option<Selection>> {
    if !values.reach(plan) {
        return Ok(Some((plan.clone(), outputs, vec![])));
    }
    let through = |input: &LogicalPlan, exprs: Vec<Expr>| {
        let source = |part: &Expr| Some(exprs[plan.schema().maybe_index_of_column(part.try_as_col()?)?].clone());
        let outputs: Vec<_> = outputs.iter().map(|output| replace(output.clone(), source)).try_collect()?;
        let is_plain = |output: &Expr| is_movable(output, input.schema()) && !values.are_in(output);
        if outputs.iter().all(is_plain) { flatten(input, outputs, values) } else { Ok(None) }
    };
    match plan {
        LogicalPlan::Projection(node) => through(&node.input, node.expr.iter().cloned().map(Expr::unalias).collect()),
        LogicalPlan::SubqueryAlias(node) => through(&node.input, columns_of(node.input.schema())),
        LogicalPlan::Distinct(Distinct::All(input)) => flatten(input, outputs, values),
        LogicalPlan::Sort(node) if node.fetch.is_none() => flatten(&node.input, outputs, values),
        LogicalPlan::Filter(node) if !values.reach(&node.input) => {
            let stays_inside =
                |part: &Expr| !values.are_in(part) && (has_subquery(part) || is_movable(part, node.input.schema()));
            let (own, tying): (Vec<_>, Vec<_>) = conjuncts(node.predicate.clone()).into_iter().partition(stays_inside);
            match tying.iter().any(has_subquery) {
                true => Ok(None),
                false => Ok(Some((filter(node.input.as_ref().clone(), own)?, outputs, tying))),
            }
        }
        _ => Ok(None),
    }
}

/// The pairs `(outer, inner)`, if one filter's equalities are all that ties the subquery to the outer row.
/// The inner sides then stand in for the domain. They may be more than it, so nothing that is computed from
/// them may fail, and nothing may give a row for a key that has none.
fn equalities(plan: &LogicalPlan, values: &OuterValues) -> Option<Vec<(Expr, Expr)>> {
    let scope = scope_of(plan).ok()?;
    let is_harmless = |expr: &Expr| is_movable(expr, &scope) && !values.are_in(expr);
    match plan {
        LogicalPlan::Filter(node) if !values.reach(&node.input) => {
            let tying = conjuncts(node.predicate.clone()).into_iter().filter(|part| !is_harmless(part));
            tying.map(|condition| equality(condition, values, &scope)).collect()
        }
        LogicalPlan::Aggregate(node)
            if node.group_expr.is_empty() || matches!(node.group_expr[0], Expr::GroupingSet(_)) =>
        {
            None
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Subquery(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Distinct(_)
            if !any_expression(plan, |expr| !is_harmless(expr)) =>
        {
            equalities(plan.inputs()[0], values)
        }
        _ => None,
    }
}

fn equality(condition: Expr, values: &OuterValues, scope: &DFSchema) -> Option<(Expr, Expr)> {
    let is_usable = is_movable(&condition, scope) && !any_part(&condition, has_subquery);
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
    let (outer, inner) = if values.are_in(&left) { (*left, *right) } else { (*right, *left) };
    // Grouping must tell keys apart exactly as `=` does.
    let is_plain = inner.get_type(scope).is_ok_and(|of| !of.is_floating() && !of.is_nested());
    (is_usable && is_plain && !outer.any_column_refs() && !values.are_in(&inner)).then_some((outer, inner))
}
