//! Which of a statement's conditions reach each of its scans of the table.
//!
//! It goes by names alone, so the statement's other tables and functions need not exist here.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Cte, Expr, FromTable, Ident, JoinConstraint, JoinOperator, ObjectName, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, Statement, TableAlias, TableFactor, TableWithJoins, UpdateTableFromKind,
    Visit, Visitor,
};
use itertools::Itertools;

use super::conditions::{ConditionReader, operands};
use super::constants::Constants;
use super::terms::Terms;

/// Each use of a common table expression is followed anew, which nesting could multiply.
const MOST_RELATIONS: usize = 1000;
const MOST_OUTPUTS: usize = 2000;

/// The table as a log names it. All names are in lower case.
pub(super) struct Subject {
    pub(super) name: String,
    /// A table of the same name in one of these is another table.
    pub(super) other_schemas: Vec<String>,
    /// The number of each column, by its dotted path.
    pub(super) columns: HashMap<String, usize>,
    pub(super) types: Vec<DataType>,
    pub(super) constants: Constants,
}

/// A scan, and a dotted path in the table.
type Origin = (usize, String);

#[derive(Clone)]
enum Output {
    Column(String, Vec<Origin>),
    /// All the columns of a scan.
    Table(usize),
}

#[derive(Clone, Default)]
struct Source {
    alias: Option<String>,
    outputs: Vec<Output>,
    /// Whether an outer join gives it NULLs that are not in the table.
    is_padded: bool,
}

#[derive(Default)]
struct Scope {
    sources: Vec<Source>,
    /// Other columns that a join makes equal to the table's.
    equals: Vec<(Vec<String>, Vec<Origin>)>,
}

struct Scans<'a> {
    subject: &'a Subject,
    filters: Vec<Terms>,
    relations: usize,
}

impl Subject {
    pub(super) fn scans_in(&self, statements: &[Statement]) -> Vec<Terms> {
        let mut scans = Scans { subject: self, filters: vec![], relations: 0 };
        statements.iter().for_each(|statement| scans.statement(statement, &[]));
        scans.filters
    }

    pub(super) fn scan_where(&self, condition: &Expr) -> Terms {
        let mut scans = Scans { subject: self, filters: vec![Terms::any_row()], relations: 0 };
        let source = Source { alias: Some(self.name.clone()), outputs: vec![Output::Table(0)], is_padded: false };
        scans.apply(&mut Scope { sources: vec![source], equals: vec![] }, condition, 0..1);
        scans.filters.remove(0)
    }

    fn is_named(&self, name: &[String]) -> bool {
        match name {
            [.., schema, table] => *table == self.name && !self.other_schemas.contains(schema),
            _ => name.first() == Some(&self.name),
        }
    }
}

impl Scans<'_> {
    fn statement(&mut self, statement: &Statement, ctes: &[&Cte]) {
        let (from, condition) = match statement {
            Statement::Explain { analyze: false, .. } | Statement::CreateView(_) => return,
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
                (from.iter().chain(delete.using.iter().flatten()).cloned().collect(), delete.selection.as_ref())
            }
            Statement::Update(update) => {
                let others = update.from.iter().flat_map(|from| {
                    let (UpdateTableFromKind::BeforeSet(tables) | UpdateTableFromKind::AfterSet(tables)) = from;
                    tables
                });
                ([&update.table].into_iter().chain(others).cloned().collect(), update.selection.as_ref())
            }
            Statement::Merge(merge) => {
                let alone = |relation: &TableFactor| TableWithJoins { relation: relation.clone(), joins: vec![] };
                (vec![alone(&merge.table), alone(&merge.source)], Some(&*merge.on))
            }
            other => return self.subqueries(other, ctes),
        };
        self.filtered(&from, condition, ctes);
    }

    fn query(&mut self, query: &Query, outer: &[&Cte]) -> Vec<Output> {
        let ctes = outer.iter().copied().chain(query.with.iter().flat_map(|with| &with.cte_tables)).collect_vec();
        let outputs = self.body(&query.body, &ctes);
        // No filter passes a limit.
        if query.limit_clause.is_some() || query.fetch.is_some() { vec![] } else { outputs }
    }

    fn body(&mut self, body: &SetExpr, ctes: &[&Cte]) -> Vec<Output> {
        match body {
            SetExpr::Select(select) => self.select(select, ctes),
            SetExpr::Query(query) => self.query(query, ctes),
            SetExpr::SetOperation { left, right, .. } => {
                let (left, right) = (self.body(left, ctes), self.body(right, ctes));
                let names = left
                    .iter()
                    .map_while(|own| if let Output::Column(name, _) = own { Some(name.clone()) } else { None });
                let right = renamed(right, names);
                left.into_iter().chain(right).take(MOST_OUTPUTS).collect()
            }
            SetExpr::Insert(own) | SetExpr::Update(own) | SetExpr::Delete(own) | SetExpr::Merge(own) => {
                self.statement(own, ctes);
                vec![]
            }
            _ => vec![],
        }
    }

    fn select(&mut self, select: &Select, ctes: &[&Cte]) -> Vec<Output> {
        let scope = self.filtered(&select.from, select.selection.as_ref(), ctes);
        self.subqueries(&select.projection, ctes);
        self.subqueries(&select.having, ctes);
        let of_sources = |alias: Option<String>| {
            let sources = scope.sources.iter().filter(|source| alias.is_none() || source.alias == alias);
            sources.flat_map(|source| source.outputs.clone()).collect()
        };
        let column = |name: Option<String>, expr| {
            vec![Output::Column(name.unwrap_or_default(), scope.origins(expr, self.subject))]
        };
        let outputs = select.projection.iter().flat_map(|item| match item {
            SelectItem::UnnamedExpr(expr) => column(parts_of(expr).and_then(|mut parts| parts.pop()), expr),
            SelectItem::ExprWithAlias { expr, alias } => column(Some(lower(alias)), expr),
            SelectItem::Wildcard(_) => of_sources(None),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                of_sources(parts(name).pop())
            }
            _ => vec![],
        });
        outputs.take(MOST_OUTPUTS).collect()
    }

    fn filtered(&mut self, from: &[TableWithJoins], condition: Option<&Expr>, ctes: &[&Cte]) -> Scope {
        let mut scope = Scope::default();
        from.iter().for_each(|table| self.joined(table, &mut scope, ctes));
        if let Some(condition) = condition {
            let all = 0..scope.sources.len();
            self.apply(&mut scope, condition, all);
            self.subqueries(condition, ctes);
        }
        scope
    }

    fn joined(&mut self, table: &TableWithJoins, scope: &mut Scope, ctes: &[&Cte]) {
        use JoinOperator::*;
        let first = scope.sources.len();
        self.relation(&table.relation, scope, ctes);
        for join in &table.joins {
            let middle = scope.sources.len();
            self.relation(&join.relation, scope, ctes);
            let end = scope.sources.len();
            // The condition drops no row of a side that the join keeps whole.
            let (constraint, filtered, padded) = match &join.join_operator {
                Join(on) | Inner(on) | CrossJoin(on) | Semi(on) | LeftSemi(on) | RightSemi(on) => {
                    (on, first..end, 0..0)
                }
                Left(on) | LeftOuter(on) | Anti(on) | LeftAnti(on) => (on, middle..end, middle..end),
                Right(on) | RightOuter(on) | RightAnti(on) => (on, first..middle, first..middle),
                FullOuter(on) => (on, 0..0, first..end),
                _ => continue,
            };
            if let JoinConstraint::On(condition) = constraint {
                self.apply(scope, condition, filtered);
                self.subqueries(condition, ctes);
            }
            scope.sources[padded].iter_mut().for_each(|source| source.is_padded = true);
        }
    }

    fn relation(&mut self, relation: &TableFactor, scope: &mut Scope, ctes: &[&Cte]) {
        self.relations += 1;
        let aliased = |outputs, alias: &TableAlias| renamed(outputs, alias.columns.iter().map(|own| lower(&own.name)));
        let (outputs, name, alias) = match relation {
            _ if self.relations > MOST_RELATIONS => return,
            TableFactor::Table { name, alias, args: None, .. } => {
                let mut name = parts(name);
                let outputs = match ctes.iter().rposition(|cte| name == [lower(&cte.alias.name)]) {
                    Some(at) => aliased(self.query(&ctes[at].query, &ctes[..at]), &ctes[at].alias),
                    None if self.subject.is_named(&name) => {
                        self.filters.push(Terms::any_row());
                        vec![Output::Table(self.filters.len() - 1)]
                    }
                    None => vec![],
                };
                (outputs, name.pop(), alias)
            }
            TableFactor::Derived { subquery, alias, .. } => (self.query(subquery, ctes), None, alias),
            TableFactor::NestedJoin { table_with_joins, .. } => return self.joined(table_with_joins, scope, ctes),
            _ => return,
        };
        scope.sources.push(match alias {
            Some(alias) => {
                Source { alias: Some(lower(&alias.name)), outputs: aliased(outputs, alias), is_padded: false }
            }
            None => Source { alias: name, outputs, is_padded: false },
        });
    }

    /// Adds `condition` to the scans behind some of the scope's sources.
    fn apply(&mut self, scope: &mut Scope, condition: &Expr, sources: std::ops::Range<usize>) {
        let subject = self.subject;
        let is_padded = |source: &Source| {
            source.outputs.iter().flat_map(Output::scans).map(|scan| (scan, source.is_padded)).collect_vec()
        };
        let scans = scope.sources[sources].iter().flat_map(is_padded).unique().collect_vec();
        for conjunct in operands(condition, &BinaryOperator::And).into_iter().filter(|_| !scans.is_empty()) {
            if let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = conjunct
                && let Some((left_name, right_name)) = parts_of(left).zip(parts_of(right))
            {
                let equals = [(left_name, scope.origins(right, subject)), (right_name, scope.origins(left, subject))];
                scope.equals.extend(equals.into_iter().filter(|(_, origins)| !origins.is_empty()));
            }
        }
        for (scan, is_padded) in scans {
            let column_of = |expr: &Expr| {
                let mut own = scope.origins(expr, subject).into_iter().filter(|(own, _)| *own == scan);
                own.find_map(|(_, path)| subject.columns.get(&path).copied())
            };
            let reader =
                ConditionReader { column_of: &column_of, types: &subject.types, constants: &subject.constants };
            let mut terms = reader.read(condition, false);
            for term in terms.0.iter_mut().filter(|_| is_padded) {
                term.retain(|filter| !filter.values.as_ref().is_some_and(|values| values.has_null()));
            }
            self.filters[scan] = std::mem::replace(&mut self.filters[scan], Terms(vec![])).and(terms);
        }
    }

    fn subqueries(&mut self, part: &impl Visit, ctes: &[&Cte]) {
        let _ = part.visit(&mut Outermost { depth: 0, found: &mut |query| drop(self.query(query, ctes)) });
    }
}

impl Output {
    fn scans(&self) -> Vec<usize> {
        match self {
            Self::Column(_, origins) => origins.iter().map(|(scan, _)| *scan).collect(),
            Self::Table(scan) => vec![*scan],
        }
    }
}

impl Scope {
    fn origins(&self, expr: &Expr, subject: &Subject) -> Vec<Origin> {
        let Some(name) = parts_of(expr) else { return vec![] };
        let find = |source: &Source, path: &[String]| {
            let of_output = |output: &Output| match output {
                Output::Column(own, origins) if *own == path[0] => {
                    let inside = |(scan, own): &Origin| (*scan, [own].into_iter().chain(&path[1..]).join("."));
                    origins.iter().map(inside).collect()
                }
                Output::Table(scan) if subject.columns.contains_key(&path.join(".")) => vec![(*scan, path.join("."))],
                _ => vec![],
            };
            source.outputs.iter().flat_map(of_output).collect_vec()
        };
        let source = |at: usize| Some((self.sources.iter().find(|own| own.alias.as_ref() == Some(&name[at - 1]))?, at));
        let mut origins = match (1..name.len()).find_map(source) {
            Some((source, at)) => find(source, &name[at..]),
            None => self.sources.iter().flat_map(|source| find(source, &name)).collect(),
        };
        origins.extend(self.equals.iter().filter(|(own, _)| *own == name).flat_map(|(_, origins)| origins.clone()));
        origins.into_iter().unique().collect()
    }
}

/// Visits the queries that are inside no other.
struct Outermost<'a> {
    depth: usize,
    found: &'a mut dyn FnMut(&Query),
}

impl Visitor for Outermost<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if self.depth == 0 {
            (self.found)(query);
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

fn renamed(mut outputs: Vec<Output>, names: impl Iterator<Item = String>) -> Vec<Output> {
    let columns = outputs.iter_mut().map_while(|own| if let Output::Column(name, _) = own { Some(name) } else { None });
    columns.zip(names).for_each(|(own, name)| *own = name);
    outputs
}

fn lower(name: &Ident) -> String {
    name.value.to_lowercase()
}

fn parts(name: &ObjectName) -> Vec<String> {
    // BigQuery quotes a whole dotted name.
    let split = |part: &Ident| match part.quote_style {
        Some('`') => lower(part).split('.').map(String::from).collect(),
        _ => vec![lower(part)],
    };
    name.0.iter().filter_map(|part| part.as_ident()).flat_map(split).collect()
}

fn parts_of(expr: &Expr) -> Option<Vec<String>> {
    match expr {
        Expr::Identifier(name) => Some(vec![lower(name)]),
        Expr::CompoundIdentifier(names) => Some(names.iter().map(lower).collect()),
        Expr::Nested(inner) => parts_of(inner),
        _ => None,
    }
}
