//! Rows that a plan uses twice. Unless they are certain to come out the same, and cheap, they are computed once.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use itertools::Itertools;

use super::unnester::Unnester;
use crate::planner::repeatable::can_be_read_again;
use crate::planner::shared_rows::SharedRows;
use crate::planner::tree::{
    any_expression, any_node, any_part, columns_of, map_nodes, project, project_as, provider_of,
};
use crate::planner::workarounds::free_columns;

/// A larger plan is not copied, or each level of nested subqueries would double the whole.
const MOST_COPIED_NODES: usize = 24;

impl Unnester {
    /// A plan of the same rows, each copy of which gives the same ones.
    pub(super) fn reusable(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match can_be_read_again(&plan) && !any_node(&plan, may_differ) {
            true => self.reusable_if_large(plan),
            false if reads_work_table(&plan) => not_impl_err!(
                "in a recursive query, a subquery cannot depend on rows that come from LIMIT, a window, an aggregate or a volatile function"
            ),
            false => self.shared(plan),
        }
    }

    pub(super) fn reusable_if_large(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let mut nodes = 0..;
        let is_large = any_node(&plan, |_| nodes.next() > Some(MOST_COPIED_NODES));
        if is_large && !reads_work_table(&plan) { self.shared(plan) } else { Ok(plan) }
    }

    /// DataFusion copies a `WITH` query to each of its uses, where it would draw anew.
    pub(super) fn share_common_tables(&mut self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        while let Some(table) = drawn_twice(&plan).pop() {
            let shared = self.shared(table.clone())?;
            plan = map_nodes(plan, |node| Ok(if node == table { shared.clone() } else { node }))?;
        }
        Ok(plan)
    }

    fn shared(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let schema = Arc::clone(plan.schema());
        let input = project(plan, self.all_named("shared", columns_of(&schema)).0)?;
        let input = self.unnest(input)?;
        let input = self.simplifier.plan(TypeCoercion::new().analyze(input, &Default::default())?)?;
        let rows = provider_as_source(Arc::new(SharedRows::new(input)));
        let scan = LogicalPlanBuilder::scan(self.fresh("shared"), rows, None)?.build()?;
        let columns = columns_of(scan.schema());
        project_as(scan, columns, &schema)
    }
}

/// The named relations that stand in the plan more than once and whose rows are left to chance, the innermost last.
pub(super) fn drawn_twice(plan: &LogicalPlan) -> Vec<LogicalPlan> {
    let draws = |node: &LogicalPlan| matches!(node, LogicalPlan::Limit(_)) || any_expression(node, Expr::is_volatile);
    if !any_node(plan, draws) {
        return vec![];
    }
    let mut named = vec![];
    any_node(plan, |node| {
        named.extend(matches!(node, LogicalPlan::SubqueryAlias(_)).then(|| node.clone()));
        false
    });
    let is_closed =
        |table: &LogicalPlan| free_columns(table).is_ok_and(|free| free.is_empty()) && !reads_work_table(table);
    named.into_iter().duplicates().filter(|table| any_node(table, draws) && is_closed(table)).collect()
}

/// Whether the node's rows can depend on chance, or on the order in which its input comes.
fn may_differ(node: &LogicalPlan) -> bool {
    let depends_on_order = |part: &Expr| match part {
        Expr::AggregateFunction(call) => !matches!(call.func.name(), "count" | "min" | "max"),
        _ => false,
    };
    match node {
        LogicalPlan::Limit(_) | LogicalPlan::Window(_) | LogicalPlan::Distinct(Distinct::On(_)) => true,
        _ => {
            node.fetch().is_ok_and(|fetch| fetch.is_some())
                || any_expression(node, |expr| expr.is_volatile() || any_part(expr, depends_on_order))
        }
    }
}

/// Whether the plan is part of a recursive term, and so gives other rows in each round.
fn reads_work_table(plan: &LogicalPlan) -> bool {
    !any_node(plan, |node| matches!(node, LogicalPlan::RecursiveQuery(_)))
        && any_node(plan, |node| provider_of(node).is_some_and(|table| table.is::<CteWorkTable>()))
}
