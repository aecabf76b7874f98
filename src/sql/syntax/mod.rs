//! Makes DataFusion's planner read a statement as the standard does, or refuses the statement.
//!
//! The parser accepts the syntax of many engines, and the planner drops what it does not know. So each part of the
//! tree is either planned, rewritten here to something that is, or refused by name.

mod expressions;
mod limits;
mod precedence;
mod queries;
mod statements;
mod using;
mod windows;

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, Query, Select, SelectItem, Statement, TableFactor, Visit, VisitMut, VisitorMut, visit_expressions,
};

pub(super) use self::limits::check_lengths;
pub(super) use self::precedence::disguise_distinct;
pub(super) use self::statements::check_file_options;
use super::parser::normalize;
use crate::planner::workarounds::ignored_clauses::take_ignored;

/// What has been learnt of a statement on the way.
#[derive(Default)]
pub(super) struct Mended {
    /// Whether it now has a form that only a Serac statement gives the right meaning.
    pub(super) needs_serac: bool,
    /// The names that stand without a table, and `*`.
    pub(super) bare_names: HashSet<String>,
}

pub(super) fn mend(state: &SessionState, tree: &mut impl VisitMut) -> Result<Mended> {
    let mut mender = Mender { state, mended: Mended::default(), depth: 0 };
    match tree.visit(&mut mender) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(mender.mended),
    }
}

/// Refuses the first of these that is there.
fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses.iter().find(|(is_there, _)| *is_there).map_or(Ok(()), |(_, name)| not_impl_err!("{name} is not supported"))
}

struct Mender<'a> {
    state: &'a SessionState,
    mended: Mended,
    /// The number of queries around the part at hand.
    depth: usize,
}

type Flow = ControlFlow<DataFusionError>;

fn flow(outcome: Result<()>) -> Flow {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Mender<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        flow(statements::check(statement).and_then(|()| statements::spread_subqueries(statement)))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        self.depth += 1;
        flow(queries::mend_query(query))
    }

    /// After the queries inside, so that what is added here is not mended twice.
    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        self.depth -= 1;
        flow(windows::resolve(self.state, query).and_then(|()| using::merge_columns(self.state, query)))?;
        for select in queries::selects(&mut query.body) {
            let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
            self.mended.bare_names.extend(select.projection.iter().any(is_star).then(|| "*".into()));
        }
        if self.depth == 0 {
            self.note_bare_names(query);
        }
        Flow::Continue(())
    }

    fn post_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        if !matches!(statement, Statement::Query(_) | Statement::Insert(_)) {
            self.note_bare_names(statement);
        }
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        flow(queries::mend_select(self.state, select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Flow {
        queries::name_repeated_items(select);
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> Flow {
        flow(take_ignored(relation).map_or(Ok(()), |clause| refuse([(true, clause)])))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        precedence::restore_distinct(expr);
        precedence::regroup(expr);
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(expressions::mend(self.state, expr, &mut self.mended))
    }
}

impl Mender<'_> {
    fn note_bare_names(&mut self, tree: &impl Visit) {
        let _ = visit_expressions(tree, |expr| {
            if let Expr::Identifier(name) = expr {
                self.mended.bare_names.insert(normalize(self.state, name));
            }
            ControlFlow::<()>::Continue(())
        });
    }
}
