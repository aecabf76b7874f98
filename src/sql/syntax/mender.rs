//! One walk over a statement, which applies the other files' changes.

use itertools::Itertools;
use std::collections::HashSet;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Ident, JoinConstraint, Query, Select, SelectItem, Statement, Subscript, TableFactor,
    TableWithJoins, Value, VisitMut, VisitorMut,
};

use super::mended::{Mended, refuse};
use super::{expressions, lateral_views, precedence, queries, statements, using, windows};
use crate::planner::{Place, take_ignored};
use crate::sql::walk::{Flow, Part, each_part_of, flow, walk};
use crate::sql::words::normalize;

pub(crate) fn mend(state: &SessionState, tree: &mut impl VisitMut) -> Result<Mended> {
    let mut table_names = HashSet::new();
    each_part_of(tree, &mut |part| {
        let name = match part {
            Part::Relation(
                TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. },
            ) => Some(&alias.name),
            Part::Relation(TableFactor::Table { name, .. }) => name.0.last().and_then(|last| last.as_ident()),
            _ => None,
        };
        table_names.extend(name.map(|name| normalize(state, name)));
    })?;
    let mut mender = Mender { state, mended: Mended::default(), depth: 0, top_depth: 0, table_names };
    walk(tree, &mut mender).map(|()| mender.mended)
}

struct Mender<'a> {
    state: &'a SessionState,
    mended: Mended,
    /// The number of queries around the part at hand.
    depth: usize,
    /// The depth of the statement's own expressions.
    top_depth: usize,
    table_names: HashSet<String>,
}

impl VisitorMut for Mender<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        self.top_depth = usize::from(matches!(statement, Statement::Query(_) | Statement::Insert(_)));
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
        let mut has_several_tables = false;
        for select in queries::selects(&mut query.body) {
            let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
            self.mended
                .bare_names
                .extend(select.projection.iter().any(is_star).then(|| ("*".into(), Place::AmongTables)));
            has_several_tables |= select.from.len() > 1 || select.from.iter().any(hides_several_tables);
        }
        if has_several_tables || !query.pipe_operators.is_empty() {
            self.note_bare_names(query, 1)?;
        }
        Flow::Continue(())
    }

    fn post_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        let has_join = match &*statement {
            Statement::Delete(delete) => delete.using.is_some(),
            Statement::Update(update) => update.from.is_some() || !update.table.joins.is_empty(),
            Statement::Merge(merge) => matches!(merge.source, TableFactor::NestedJoin { .. }),
            _ => false,
        };
        if has_join {
            self.note_bare_names(statement, 0)?;
        }
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        self.mended.needs_serac |= !select.lateral_views.is_empty();
        let view_names = select.lateral_views.iter().filter_map(|view| view.lateral_view_name.0.last()?.as_ident());
        self.table_names.extend(view_names.map(|name| normalize(self.state, name)));
        flow(lateral_views::respell_as_joins(select))?;
        let joins = select.from.iter().flat_map(|table| &table.joins);
        self.mended.natural_outer_joins +=
            joins.filter(|join| queries::outer_condition(join) == Some(&JoinConstraint::Natural)).count();
        self.name_fields(select);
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
        if self.depth > self.top_depth {
            self.subscript_fields(expr);
        }
        flow(expressions::mend(self.state, expr, &mut self.mended).and_then(|()| super::spark::mend(self.state, expr)))
    }
}

/// Whether two of its columns may have one name.
fn hides_several_tables(table: &TableWithJoins) -> bool {
    !table.joins.is_empty()
        || matches!(table.relation, TableFactor::NestedJoin { .. } | TableFactor::Derived { alias: None, .. })
}

impl Mender<'_> {
    /// DataFusion would name `s.x` after all of its path. A name that another column has, or may have, is left to it.
    fn name_fields(&self, select: &mut Select) {
        let name_of = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                Some(normalize(self.state, name))
            }
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(names)) => {
                names.last().map(|name| normalize(self.state, name))
            }
            _ => None,
        };
        if select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)))
        {
            return;
        }
        let counts = select.projection.iter().filter_map(name_of).counts();
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(names)) = &*item
                && let [.., owner, field] = names.as_slice()
                && !self.table_names.contains(&normalize(self.state, owner))
                && counts[&normalize(self.state, field)] == 1
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: field.clone() };
            }
        }
    }

    /// DataFusion finds `t.s.x` in an enclosing query only if it is spelled `t.s['x']`.
    fn subscript_fields(&self, expr: &mut Expr) {
        let is_table = |name: &Ident| self.table_names.contains(&normalize(self.state, name));
        let Expr::CompoundIdentifier(names) = expr else { return };
        if names.len() > 2 && is_table(&names[0]) && !names[1..].iter().any(is_table) {
            let field =
                |name| Subscript::Index { index: Expr::value(Value::SingleQuotedString(normalize(self.state, &name))) };
            let access_chain = names.split_off(2).into_iter().map(field).map(AccessExpr::Subscript).collect();
            *expr = Expr::CompoundFieldAccess { root: expr.clone().into(), access_chain };
        }
    }

    /// The tree's own expressions stand inside `own_depth` queries of it.
    fn note_bare_names(&mut self, tree: &mut impl VisitMut, own_depth: usize) -> Flow {
        let mut names = BareNames { depth: 0, own_depth, found: vec![] };
        flow(walk(tree, &mut names))?;
        self.mended.bare_names.extend(names.found.iter().map(|(name, place)| (normalize(self.state, name), *place)));
        Flow::Continue(())
    }
}

struct BareNames {
    depth: usize,
    own_depth: usize,
    found: Vec<(Ident, Place)>,
}

impl VisitorMut for BareNames {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, _: &mut Query) -> Flow {
        self.depth += 1;
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.depth -= 1;
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        if let Expr::Identifier(name) = expr {
            let place = if self.depth == self.own_depth { Place::AmongTables } else { Place::InTheirSubquery };
            self.found.push((name.clone(), place));
        }
        Flow::Continue(())
    }
}
