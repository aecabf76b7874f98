//! A DELETE, UPDATE or MERGE, whichever way it has arrived.

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::ops::Action;

pub(super) struct RowLevelStatement {
    /// `delete`, `update` or `merge`.
    pub(super) statement: &'static str,
    /// A scan of the table, perhaps under an alias.
    pub(super) target: LogicalPlan,
    pub(super) source: Option<LogicalPlan>,
    /// `WHERE` or `ON`.
    pub(super) condition: Option<Expr>,
    pub(super) limit: Option<usize>,
    pub(super) clauses: Vec<Clause>,
}

pub(super) struct Clause {
    pub(super) when: When,
    pub(super) condition: Option<Expr>,
    pub(super) action: Action,
    pub(super) values: Values,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Matched,
    OnlyInSource,
    OnlyInTarget,
}

pub(super) enum Values {
    Given(Vec<Assignment>),
    /// `*`: each column from the source's column of that name.
    FromSource,
}

pub(super) struct Assignment {
    /// A column, and the fields inside it.
    pub(super) path: Vec<String>,
    /// `None` is `DEFAULT`.
    pub(super) value: Option<Expr>,
}

impl Clause {
    /// The one clause of a DELETE or an UPDATE.
    pub(super) fn only(action: Action, values: Vec<Assignment>) -> Self {
        Self { when: When::Matched, condition: None, action, values: Values::Given(values) }
    }
}
