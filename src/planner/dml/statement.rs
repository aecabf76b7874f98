//! A DELETE, UPDATE or MERGE, whichever way it has arrived.

use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::iceberg::RowLevelKind;
use crate::ops::Action;
use crate::runtime::RowLevelOperationMode;

pub(crate) struct RowLevelStatement {
    pub(crate) kind: RowLevelKind,
    /// A scan of the table, perhaps under an alias.
    pub(crate) target: LogicalPlan,
    pub(crate) source: Option<LogicalPlan>,
    /// `WHERE` or `ON`.
    pub(crate) condition: Option<Expr>,
    pub(crate) limit: Option<usize>,
    pub(crate) clauses: Vec<Clause>,
    pub(crate) mode: Option<RowLevelOperationMode>,
}

pub(crate) struct Clause {
    pub(crate) when: When,
    pub(crate) condition: Option<Expr>,
    pub(crate) action: Action,
    pub(crate) values: Values,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum When {
    Matched,
    OnlyInSource,
    OnlyInTarget,
}

pub(crate) enum Values {
    Given(Vec<Assignment>),
    /// `*`: each column from the source's column of that name.
    FromSource,
}

pub(crate) struct Assignment {
    /// A column, and the fields inside it.
    pub(crate) path: Vec<String>,
    /// `None` is `DEFAULT`.
    pub(crate) value: Option<Expr>,
}

impl Clause {
    /// The one clause of a DELETE or an UPDATE.
    pub(crate) fn only(action: Action, values: Vec<Assignment>) -> Self {
        Self { when: When::Matched, condition: None, action, values: Values::Given(values) }
    }
}

impl RowLevelStatement {
    /// Without a source, a limit or a mode of its own.
    pub(crate) fn new(kind: RowLevelKind, target: LogicalPlan, condition: Option<Expr>, clauses: Vec<Clause>) -> Self {
        Self { kind, target, source: None, condition, limit: None, clauses, mode: None }
    }
}
