//! The clauses of a merge.

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::names::ColumnPath;
use super::row_level::{and, assignments, over};
use crate::ops::Action;
use crate::planner::{Clause, Values, When};

/// What a merge does to one kind of row. [`Matched`], [`NotMatched`] and [`NotMatchedBySource`] make them.
#[derive(Debug)]
#[must_use]
pub struct MergeClause {
    when: When,
    condition: Option<Expr>,
    action: Action,
    /// `None` takes every column from the source.
    values: Option<Vec<(ColumnPath, Expr)>>,
}

/// A row of the table with its source row.
#[derive(Debug)]
pub struct Matched(pub(super) Option<Expr>);

/// A source row that matches no row of the table.
#[derive(Debug)]
pub struct NotMatched(pub(super) Option<Expr>);

/// A row of the table that has no source row.
#[derive(Debug)]
pub struct NotMatchedBySource(pub(super) Option<Expr>);

impl Matched {
    /// The clause applies only where `condition` is true. Several conditions must all be true.
    pub fn filter(mut self, condition: Expr) -> Self {
        and(&mut self.0, condition);
        self
    }

    /// Sets columns to values, which may use both rows.
    pub fn update(self, values: impl IntoIterator<Item = (impl Into<ColumnPath>, Expr)>) -> MergeClause {
        MergeClause::new(When::Matched, self.0, Action::Update).with(values)
    }

    /// Sets every column to the source's column of its name. The source may have more.
    pub fn update_all(self) -> MergeClause {
        MergeClause::new(When::Matched, self.0, Action::Update)
    }

    /// Removes the row.
    pub fn delete(self) -> MergeClause {
        MergeClause::new(When::Matched, self.0, Action::Delete)
    }
}

impl NotMatched {
    /// The clause applies only where `condition` is true. Several conditions must all be true.
    pub fn filter(mut self, condition: Expr) -> Self {
        and(&mut self.0, condition);
        self
    }

    /// Adds a row with these values. Its other columns get their default values, or NULL.
    pub fn insert(self, values: impl IntoIterator<Item = (impl Into<ColumnPath>, Expr)>) -> MergeClause {
        MergeClause::new(When::OnlyInSource, self.0, Action::Insert).with(values)
    }

    /// Adds a row with each column from the source's column of its name. The source may have more.
    pub fn insert_all(self) -> MergeClause {
        MergeClause::new(When::OnlyInSource, self.0, Action::Insert)
    }
}

impl NotMatchedBySource {
    /// The clause applies only where `condition` is true. Several conditions must all be true.
    pub fn filter(mut self, condition: Expr) -> Self {
        and(&mut self.0, condition);
        self
    }

    /// Sets columns to values, which may use the row's old ones.
    pub fn update(self, values: impl IntoIterator<Item = (impl Into<ColumnPath>, Expr)>) -> MergeClause {
        MergeClause::new(When::OnlyInTarget, self.0, Action::Update).with(values)
    }

    /// Removes the row.
    pub fn delete(self) -> MergeClause {
        MergeClause::new(When::OnlyInTarget, self.0, Action::Delete)
    }
}

impl MergeClause {
    fn new(when: When, condition: Option<Expr>, action: Action) -> Self {
        Self { when, condition, action, values: None }
    }

    fn with(self, values: impl IntoIterator<Item = (impl Into<ColumnPath>, Expr)>) -> Self {
        Self { values: Some(values.into_iter().map(|(column, value)| (column.into(), value)).collect()), ..self }
    }

    pub(super) fn resolve(&self, target: &LogicalPlan, source: &LogicalPlan) -> Result<Clause> {
        let tables = match self.when {
            When::Matched => &[target, source][..],
            When::OnlyInSource => &[source],
            When::OnlyInTarget => &[target],
        };
        let values = match (&self.values, self.action) {
            (Some(values), _) => Values::Given(assignments(values, tables)?),
            (None, Action::Delete) => Values::Given(vec![]),
            (None, _) => Values::FromSource,
        };
        let condition = self.condition.as_ref().map(|condition| over(condition, tables)).transpose()?;
        Ok(Clause { when: self.when, condition, action: self.action, values })
    }
}
