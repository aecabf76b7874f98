//! What the rewriting of one statement's subqueries keeps track of.

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::planner::workarounds::Simplifier;

pub(super) struct Unnester {
    /// For the plans that go inside a table, where the rule's own walk does not reach.
    pub(super) simplifier: Simplifier,
    pub(super) names: usize,
    /// False in a session whose planner cannot run a scalar subquery.
    pub(super) keeps_scalars: bool,
}

pub(super) struct Lifter<'a> {
    pub(super) unnester: &'a mut Unnester,
    /// The operator's input, and the columns that have been joined to it.
    pub(super) rows: LogicalPlan,
    /// The conditions under which the expression at hand is evaluated.
    pub(super) guards: Vec<Expr>,
}
