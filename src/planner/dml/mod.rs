//! The front end for INSERT, DELETE, UPDATE and MERGE.
//!
//! A statement arrives as a syntax tree (`from_syntax`) or as DataFusion's plan (`from_plan`). Those two only
//! fill in a [`RowLevelStatement`], or name the rows to insert. What that means is decided once, in `assignments`
//! and `changed_rows`.

mod assignments;
mod changed_rows;
mod from_plan;
mod from_syntax;

use datafusion::logical_expr::{Expr, LogicalPlan};

pub(crate) use self::assignments::assignable;
pub(super) use self::assignments::{as_table_columns, plan_insert};
pub(super) use self::from_plan::from_plan;
pub(crate) use self::from_syntax::{EVERY_COLUMN, from_syntax};
use crate::exec::Action;

struct RowLevelStatement {
    /// `delete`, `update` or `merge`.
    statement: &'static str,
    /// A scan of the table, perhaps under an alias.
    target: LogicalPlan,
    source: Option<LogicalPlan>,
    /// `WHERE` or `ON`.
    condition: Option<Expr>,
    limit: Option<usize>,
    clauses: Vec<Clause>,
}

struct Clause {
    when: When,
    condition: Option<Expr>,
    action: Action,
    values: Values,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    Matched,
    OnlyInSource,
    OnlyInTarget,
}

enum Values {
    Given(Vec<Assignment>),
    /// `*`: each column from the source's column of that name.
    FromSource,
}

struct Assignment {
    /// A column, and the fields inside it.
    path: Vec<String>,
    /// `None` is `DEFAULT`.
    value: Option<Expr>,
}

impl Clause {
    /// The one clause of a DELETE or an UPDATE.
    fn only(action: Action, values: Vec<Assignment>) -> Self {
        Self { when: When::Matched, condition: None, action, values: Values::Given(values) }
    }
}
