//! Finds a column such as `Amount` by a name without quotes, which DataFusion would put in lower case.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, FromTable, GroupByExpr, Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart,
    OrderByKind, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, Statement, TableAlias,
    TableFactor, TableWithJoins, UpdateTableFromKind, VisitorMut,
};
use itertools::Itertools;

use super::file_tables::{FileTables, path_of};
use super::syntax::each_own_part;
use super::table_names::{changed_table, each_table_name};
use super::walk::{Flow, Part, each_part_of, flow, walk};
use super::words::normalize;

/// A table in a FROM.
#[derive(Clone)]
struct Relation {
    name: Option<String>,
    columns: Vec<FieldRef>,
}

enum Scope {
    /// A query: the tables of its `WITH`, and once its body has been seen, those that its ORDER BY sees.
    Query(Vec<Relation>, Option<Vec<Relation>>),
    Tables(Vec<Relation>),
    /// Around a subquery in FROM, which does not see the tables beside it.
    Wall,
}

struct Speller<'a> {
    state: &'a SessionState,
    tables: HashMap<ObjectName, Fields>,
    files: &'a FileTables,
    scopes: Vec<Scope>,
}

fn has_capitals(field: &FieldRef) -> bool {
    field.name().contains(|letter: char| letter.is_ascii_uppercase())
        || matches!(field.data_type(), DataType::Struct(fields) if fields.iter().any(has_capitals))
}

pub(super) async fn respell(state: &SessionState, statement: &mut Statement, files: &FileTables) -> Result<()> {
    if !state.config_options().sql_parser.enable_ident_normalization {
        return Ok(());
    }
    let (mut names, mut tables, mut is_needed) =
        (vec![], HashMap::new(), files.fields().any(|field| has_capitals(&field)));
    each_table_name(state, statement, &mut |name| {
        names.push(name.clone());
        Ok(())
    })?;
    for name in names.into_iter().unique() {
        // The planner says what is wrong with a name.
        if let Ok(reference) = object_name_to_table_reference(name.clone(), true)
            && path_of(&name).is_none()
            && let Ok(schema) = state.schema_for_ref(reference.clone())
            && let Some(table) = schema.table(reference.table()).await?
        {
            is_needed |= table.schema().fields().iter().any(has_capitals);
            tables.insert(name, table.schema().fields().clone());
        }
    }
    // Spark minds no letter case in backticks either.
    each_part_of(statement, &mut |part| {
        if let Part::Value(expr) = part {
            is_needed |= names_in(expr).iter().any(|name| name.quote_style == Some('`'))
        }
    })?;
    if is_needed { walk(statement, &mut Speller { state, tables, files, scopes: vec![] }) } else { Ok(()) }
}

/// For an expression over one table.
pub(super) fn respell_over(state: &SessionState, expr: &mut Expr, table: &str, columns: &Fields) -> Result<()> {
    let scopes = vec![Scope::Tables(vec![Relation { name: Some(table.into()), columns: columns.to_vec() }])];
    walk(expr, &mut Speller { state, tables: HashMap::new(), files: &FileTables::default(), scopes })
}

fn names_in(expr: &Expr) -> &[Ident] {
    match expr {
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(names) => names,
        _ => &[],
    }
}

fn untyped(name: String) -> FieldRef {
    Arc::new(Field::new(name, DataType::Null, true))
}

impl Speller<'_> {
    fn relations(&self, from: &[TableWithJoins]) -> Vec<Relation> {
        let factors = from
            .iter()
            .flat_map(|table| [&table.relation].into_iter().chain(table.joins.iter().map(|join| &join.relation)));
        factors.flat_map(|factor| self.relation(factor)).collect()
    }

    fn relation(&self, factor: &TableFactor) -> Vec<Relation> {
        let (alias, name, columns) = match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.relations(std::slice::from_ref(table_with_joins));
            }
            TableFactor::Derived { subquery, alias, .. } => (alias, None, self.columns_of(subquery)),
            TableFactor::Table { name, alias, .. } => {
                let last = name.0.last().and_then(ObjectNamePart::as_ident).map(|last| normalize(self.state, last));
                let queries = self
                    .scopes
                    .iter()
                    .rev()
                    .flat_map(|scope| if let Scope::Query(own, _) = scope { &own[..] } else { &[] });
                let query = queries.into_iter().find(|query| name.0.len() == 1 && query.name == last);
                let stored = || {
                    self.files
                        .columns_of(factor)
                        .or_else(|| self.tables.get(name).cloned())
                        .map(|fields| fields.to_vec())
                };
                (alias, last.clone(), query.map(|query| query.columns.clone()).or_else(stored).unwrap_or_default())
            }
            _ => return vec![],
        };
        vec![self.aliased(alias.as_ref(), Relation { name, columns })]
    }

    fn aliased(&self, alias: Option<&TableAlias>, relation: Relation) -> Relation {
        let Some(alias) = alias else { return relation };
        let renamed = alias.columns.iter().map(|column| untyped(normalize(self.state, &column.name))).collect_vec();
        Relation {
            name: Some(normalize(self.state, &alias.name)),
            columns: if renamed.is_empty() { relation.columns } else { renamed },
        }
    }

    /// Those that have a name which can be written.
    #[recursive::recursive]
    fn columns_of(&self, query: &Query) -> Vec<FieldRef> {
        let mut body = query.body.as_ref();
        while let SetExpr::SetOperation { left, .. } = body {
            body = left;
        }
        let mut inner = Speller { state: self.state, tables: self.tables.clone(), files: self.files, scopes: vec![] };
        let queries =
            self.scopes.iter().filter_map(|scope| if let Scope::Query(own, _) = scope { Some(own) } else { None });
        inner.scopes.extend(queries.map(|own| Scope::Query(own.clone(), None)));
        inner.enter(query);
        let select = match body {
            SetExpr::Select(select) => select,
            SetExpr::Query(query) => return inner.columns_of(query),
            _ => return vec![],
        };
        let relations = inner.relations(&select.from);
        let all = || relations.iter().flat_map(|relation| relation.columns.clone());
        let found = |name: &Ident| {
            self.among(&all().collect_vec(), name)
                .ok()
                .flatten()
                .unwrap_or_else(|| untyped(normalize(self.state, name)))
        };
        let columns = select.projection.iter().flat_map(|item| match item {
            SelectItem::ExprWithAlias { alias, expr } => {
                let of =
                    if let Expr::Identifier(name) = expr { found(name).data_type().clone() } else { DataType::Null };
                vec![Arc::new(Field::new(normalize(self.state, alias), of, true))]
            }
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => vec![found(name)],
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(names)) => {
                let mut names = names.clone();
                let _ = self.in_relations(&relations, &mut names);
                Vec::from_iter(names.last().map(|last| {
                    if last.quote_style.is_some() { found(last) } else { untyped(normalize(self.state, last)) }
                }))
            }
            SelectItem::Wildcard(_) => all().collect(),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                let last = name.0.last().and_then(ObjectNamePart::as_ident).map(|last| normalize(self.state, last));
                relations
                    .iter()
                    .filter(|relation| relation.name == last)
                    .flat_map(|relation| relation.columns.clone())
                    .collect()
            }
            _ => vec![],
        });
        columns.collect()
    }

    fn enter(&mut self, query: &Query) {
        self.scopes.push(Scope::Query(vec![], None));
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let relation =
                self.aliased(Some(&table.alias), Relation { name: None, columns: self.columns_of(&table.query) });
            if let Some(Scope::Query(queries, _)) = self.scopes.last_mut() {
                queries.push(relation);
            }
        }
    }

    /// The column that a name means: the one that it always has, or else the only one in another letter case.
    fn among(&self, columns: &[FieldRef], name: &Ident) -> Result<Option<FieldRef>> {
        let plain = normalize(self.state, name);
        if let Some(column) = columns.iter().find(|column| *column.name() == plain) {
            return Ok(Some(Arc::clone(column)));
        }
        let similar =
            columns.iter().filter(|column| name.quote_style != Some('"') && column.name().eq_ignore_ascii_case(&plain));
        match similar.unique_by(|column| column.name()).collect_vec().as_slice() {
            [one, other, ..] => {
                plan_err!("{name} is ambiguous: write \"{}\" or \"{}\", in double quotes", one.name(), other.name())
            }
            only => Ok(only.first().map(|column| Arc::clone(column))),
        }
    }

    /// Respells a column and the fields after it, and says whether the column is there.
    fn respell_path(&self, columns: &[FieldRef], names: &mut [Ident]) -> Result<bool> {
        let [name, rest @ ..] = names else { return Ok(false) };
        let Some(column) = self.among(columns, name)? else { return Ok(false) };
        if *column.name() != normalize(self.state, name) {
            *name = Ident::with_quote_and_span('"', name.span, column.name());
        }
        if let DataType::Struct(fields) = column.data_type() {
            self.respell_path(fields, rest)?;
        }
        Ok(true)
    }

    fn in_relations(&self, relations: &[Relation], names: &mut [Ident]) -> Result<bool> {
        for at in 0..(names.len() - 1).min(3) {
            let qualifier = Some(normalize(self.state, &names[at]));
            if let Some(relation) = relations.iter().find(|relation| relation.name == qualifier)
                && self.respell_path(&relation.columns, &mut names[at + 1..])?
            {
                return Ok(true);
            }
        }
        let (typed, plain) = (&names[0], normalize(self.state, &names[0]));
        let owner =
            |name: &str| relations.iter().position(|own| own.columns.iter().any(|column| column.name() == name));
        if owner(&typed.value).zip(owner(&plain)).is_some_and(|(one, other)| one != other) {
            return plan_err!("{typed} is ambiguous: two tables have it, in different letter case; name the table");
        }
        self.respell_path(&relations.iter().flat_map(|relation| relation.columns.clone()).collect_vec(), names)
    }

    fn respell_name(&self, names: &mut [Ident]) -> Result<()> {
        let visible = self.scopes.iter().rev().take_while(|scope| !matches!(scope, Scope::Wall));
        let mut visible = visible.filter_map(|scope| match scope {
            Scope::Tables(relations) | Scope::Query(_, Some(relations)) => Some(relations),
            _ => None,
        });
        let written = names[0].clone();
        for relations in visible.by_ref() {
            if self.in_relations(relations, names)? {
                break;
            }
        }
        let plain = normalize(self.state, &written);
        if names[0] != written && visible.flatten().flat_map(|outer| &outer.columns).any(|outer| *outer.name() == plain)
        {
            return plan_err!(
                "{written} is ambiguous: write {} for the subquery's column, or name the outer table",
                names[0]
            );
        }
        Ok(())
    }

    /// A name of the select list wins, unless a column is spelled exactly as the name is typed, or the select list
    /// itself calls a column so.
    fn keep_aliases<'e>(
        &self,
        items: &[SelectItem],
        relations: &[Relation],
        exprs: impl Iterator<Item = &'e mut Expr>,
        whole_wins: bool,
    ) {
        let aliases = items.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(untyped(normalize(self.state, alias))),
            _ => None,
        });
        let aliases = aliases.collect_vec();
        let mut called = vec![];
        for item in items {
            let (SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr)) = item else { continue };
            each_own_part(&mut expr.clone(), &mut |part| {
                called.extend(names_in(part).last().filter(|name| name.quote_style != Some('"')).cloned())
            });
        }
        let means_column = |name: &Ident| {
            let is_called = called.iter().any(|own| own.value.eq_ignore_ascii_case(&name.value));
            relations.iter().flat_map(|own| &own.columns).any(|column| {
                *column.name() == name.value || (is_called && column.name().eq_ignore_ascii_case(&name.value))
            })
        };
        for expr in exprs {
            let is_whole = whole_wins && matches!(expr, Expr::Identifier(_));
            each_own_part(expr, &mut |part| {
                if let Expr::Identifier(name) = part
                    && let Ok(Some(alias)) = self.among(&aliases, name)
                    && (is_whole || !means_column(name))
                {
                    *name = Ident::with_quote_and_span('"', name.span, alias.name());
                }
            });
        }
    }

    /// The names in `USING` and after `*`, which are no expressions.
    fn respell_lists(&self, select: &mut Select, relations: &[Relation]) -> Result<()> {
        use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        let (mut names, mut idents): (Vec<&mut ObjectName>, Vec<&mut Ident>) = (vec![], vec![]);
        for join in select.from.iter_mut().flat_map(|table| &mut table.joins) {
            if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) =
                &mut join.join_operator
            {
                match on {
                    JoinConstraint::Using(columns) => names.extend(columns),
                    JoinConstraint::Natural => refuse_near_matches(relations)?,
                    _ => {}
                }
            }
        }
        for item in &mut select.projection {
            let (SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options)) = item else { continue };
            idents.extend(
                options
                    .opt_except
                    .iter_mut()
                    .flat_map(|own| [&mut own.first_element].into_iter().chain(&mut own.additional_elements)),
            );
            match &mut options.opt_exclude {
                Some(ExcludeSelectItem::Single(name)) => names.push(name),
                Some(ExcludeSelectItem::Multiple(several)) => names.extend(several),
                None => {}
            }
        }
        idents.extend(names.into_iter().filter_map(|name| match name.0.as_mut_slice() {
            [ObjectNamePart::Identifier(only)] => Some(only),
            _ => None,
        }));
        idents.into_iter().try_for_each(|name| self.in_relations(relations, std::slice::from_mut(name)).map(drop))
    }
}

/// A natural join would pass over them, and give rows that do not match.
fn refuse_near_matches(relations: &[Relation]) -> Result<()> {
    let pairs = relations
        .iter()
        .array_combinations()
        .flat_map(|[one, other]| one.columns.iter().cartesian_product(&other.columns));
    match pairs
        .map(|(one, other)| (one.name(), other.name()))
        .find(|(one, other)| one != other && one.eq_ignore_ascii_case(other))
    {
        Some((one, other)) => {
            plan_err!("NATURAL JOIN does not match \"{one}\" with \"{other}\"; write the join with ON")
        }
        None => Ok(()),
    }
}

impl VisitorMut for Speller<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        let relations = match &*statement {
            Statement::Merge(merge) => [self.relation(&merge.table), self.relation(&merge.source)].concat(),
            Statement::Update(update) => {
                let from = update.from.iter().flat_map(
                    |(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from))| self.relations(from),
                );
                self.relations(std::slice::from_ref(&update.table)).into_iter().chain(from).collect()
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
                [self.relations(from), self.relations(delete.using.as_deref().unwrap_or_default())].concat()
            }
            Statement::Insert(insert) => {
                // The condition of REPLACE WHERE and the names in PARTITION are the table's.
                let columns = changed_table(statement).and_then(|name| self.tables.get(name));
                let columns = columns.cloned().filter(|_| insert.partitioned.is_some());
                if let (Some(columns), Statement::Insert(insert)) = (columns, statement) {
                    flow(
                        insert
                            .partitioned
                            .iter_mut()
                            .flatten()
                            .try_for_each(|expr| respell_over(self.state, expr, "", &columns)),
                    )?;
                }
                vec![]
            }
            _ => vec![],
        };
        self.scopes.push(Scope::Tables(relations));
        Flow::Continue(())
    }

    fn post_visit_statement(&mut self, _: &mut Statement) -> Flow {
        self.scopes.pop();
        Flow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        self.enter(query);
        if let (SetExpr::Select(select), Some(OrderByKind::Expressions(keys))) =
            (&*query.body, query.order_by.as_mut().map(|order| &mut order.kind))
        {
            let relations = self.relations(&select.from);
            self.keep_aliases(&select.projection, &relations, keys.iter_mut().map(|key| &mut key.expr), true);
        }
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.scopes.pop();
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        let relations = self.relations(&select.from);
        let keys = if let GroupByExpr::Expressions(keys, _) = &mut select.group_by { &mut keys[..] } else { &mut [] };
        self.keep_aliases(
            &select.projection,
            &relations,
            keys.iter_mut().chain(&mut select.having).chain(&mut select.qualify),
            false,
        );
        flow(self.respell_lists(select, &relations))?;
        self.scopes.push(Scope::Tables(relations));
        Flow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> Flow {
        if let (Some(Scope::Tables(relations)), Some(Scope::Query(_, ordered @ None))) =
            (self.scopes.pop(), self.scopes.last_mut())
        {
            *ordered = Some(relations);
        }
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, relation: &mut TableFactor) -> Flow {
        self.scopes.extend(matches!(relation, TableFactor::Derived { lateral: false, .. }).then_some(Scope::Wall));
        Flow::Continue(())
    }

    fn post_visit_table_factor(&mut self, relation: &mut TableFactor) -> Flow {
        self.scopes.pop_if(|_| matches!(relation, TableFactor::Derived { lateral: false, .. }));
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(match expr {
            Expr::Identifier(name) if name.value.eq_ignore_ascii_case("default") && name.quote_style.is_none() => {
                Ok(())
            }
            Expr::Identifier(name) => self.respell_name(std::slice::from_mut(name)),
            Expr::CompoundIdentifier(names) => self.respell_name(names),
            _ => Ok(()),
        })
    }
}
