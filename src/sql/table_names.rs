//! The names in a statement that mean tables or views, and not a query of its own `WITH` or a function.

use std::ptr;

use datafusion::common::{DataFusionError, Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    FromTable, Ident, Insert, ObjectName, Query, Statement, TableFactor, TableObject, VisitMut, VisitorMut,
};

use super::walk::{Flow, flow, walk};
use super::words::normalize;

pub(super) fn each_table_name(
    state: &SessionState,
    tree: &mut impl VisitMut,
    visit: &mut dyn FnMut(&mut ObjectName) -> Result<()>,
) -> Result<()> {
    walk(tree, &mut Names { state, visit, scopes: vec![], is_at_function: false })
}

pub(super) fn quoted_name(name: &TableReference) -> ObjectName {
    ObjectName::from(name.to_vec().into_iter().map(|part| Ident::with_quote('"', part)).collect::<Vec<_>>())
}

struct Names<'a> {
    state: &'a SessionState,
    visit: &'a mut dyn FnMut(&mut ObjectName) -> Result<()>,
    /// One for each query around the current place.
    scopes: Vec<Scope>,
    is_at_function: bool,
}

/// The queries of a `WITH`. Each sees those before it.
#[derive(Default)]
struct Scope {
    queries: Vec<(String, *const Query)>,
    is_recursive: bool,
    visible: usize,
}

impl VisitorMut for Names<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        if let Some(outer) = self.scopes.last_mut()
            && let Some(at) = outer.queries.iter().position(|(_, own)| ptr::eq(*own, query))
        {
            outer.visible = at + usize::from(outer.is_recursive);
        }
        self.scopes.push(query.with.as_ref().map_or_else(Scope::default, |with| {
            let named =
                with.cte_tables.iter().map(|own| (normalize(self.state, &own.alias.name), &raw const *own.query));
            Scope { queries: named.collect(), is_recursive: with.recursive, visible: with.cte_tables.len() }
        }));
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        self.scopes.pop();
        if let Some(outer) =
            self.scopes.last_mut().filter(|outer| outer.queries.iter().any(|own| ptr::eq(own.1, query)))
        {
            outer.visible = outer.queries.len();
        }
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> Flow {
        self.is_at_function = matches!(relation, TableFactor::Table { args: Some(_), .. });
        Flow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> Flow {
        let bare = name.0.first().and_then(|part| part.as_ident()).filter(|_| name.0.len() == 1);
        let is_query = bare.map(|name| normalize(self.state, name)).is_some_and(|name| {
            self.scopes.iter().flat_map(|scope| &scope.queries[..scope.visible]).any(|(own, _)| *own == name)
        });
        if std::mem::take(&mut self.is_at_function) || is_query { Flow::Continue(()) } else { flow((self.visit)(name)) }
    }
}

/// The table whose rows an INSERT, DELETE, UPDATE or MERGE changes.
pub(super) fn changed_table(statement: &Statement) -> Option<&ObjectName> {
    let relation = match statement {
        Statement::Insert(Insert { table: TableObject::TableName(name), .. }) => return Some(name),
        Statement::Update(update) => &update.table.relation,
        Statement::Merge(merge) => &merge.table,
        Statement::Delete(delete) => {
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
            &from.first()?.relation
        }
        _ => return None,
    };
    if let TableFactor::Table { name, .. } = relation { Some(name) } else { None }
}
