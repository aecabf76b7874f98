//! A statement as `serac_sql` has parsed it, in the forms that DataFusion's planner lacks or gets wrong.
//!
//! DataFusion plans a SELECT of a statement's expressions over its tables, and that plan is taken
//! apart. So names, aliases and subqueries mean what they mean in any query.

use std::sync::Arc;

use datafusion::common::{Result, internal_err, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Prepare, Statement as PlanStatement};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, MergeAction, MergeClauseKind, MergeInsertKind, TableFactor, TableWithJoins,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::erase::plan_erase;
use super::statement::{Assignment, Clause, RowLevelStatement, Values, When};
use crate::iceberg::RowLevelKind;
use crate::ops::Action;
use crate::planner::lookup::find_iceberg_table;
use crate::scan::IcebergProvider;

/// Stands for the `*` of `UPDATE SET *`, which the parser lacks. No one can type it unquoted.
pub(crate) const EVERY_COLUMN: &str = "*";

/// The words of a statement that the parser lacks, and that were taken out for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct WriteForm {
    /// `WITH SCHEMA EVOLUTION`
    pub(crate) evolves: bool,
    pub(crate) is_by_name: bool,
    /// Whether the `PARTITION` of an INSERT holds the condition of a `REPLACE WHERE`.
    pub(crate) replaces: bool,
    /// Whether a DELETE stands for an ERASE.
    pub(crate) erases: bool,
}

/// `None` unless the statement changes rows of an Iceberg table.
pub(crate) async fn from_syntax(
    state: &SessionState,
    statement: &ast::Statement,
    form: WriteForm,
) -> Result<Option<LogicalPlan>> {
    let ast::Statement::Prepare { name, data_types, statement } = statement else {
        return plan_change(state, statement, &[], form).await;
    };
    let Some(plan) = plan_change(state, statement, data_types, form).await? else { return Ok(None) };
    let mut prepare = prepared(state, name, data_types, blank_query()?).await?;
    prepare.input = plan.into();
    Ok(Some(LogicalPlan::Statement(PlanStatement::Prepare(prepare))))
}

pub(super) fn normalize(state: &SessionState, name: &ast::Ident) -> String {
    IdentNormalizer::new(state.config_options().sql_parser.enable_ident_normalization).normalize(name.clone())
}

pub(super) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

pub(super) fn blank_query() -> Result<Box<ast::Query>> {
    Ok(Parser::new(&GenericDialect).try_with_sql("SELECT NULL AS __none")?.parse_query()?)
}

pub(super) async fn prepared(
    state: &SessionState,
    name: &ast::Ident,
    types: &[ast::DataType],
    query: Box<ast::Query>,
) -> Result<Prepare> {
    let statement = ast::Statement::Query(query).into();
    let statement = ast::Statement::Prepare { name: name.clone(), data_types: types.into(), statement };
    match state.statement_to_plan(DataFusionStatement::Statement(statement.into())).await? {
        LogicalPlan::Statement(PlanStatement::Prepare(prepare)) => Ok(prepare),
        _ => internal_err!("PREPARE gave another plan"),
    }
}

async fn plan_change(
    state: &SessionState,
    statement: &ast::Statement,
    parameters: &[ast::DataType],
    form: WriteForm,
) -> Result<Option<LogicalPlan>> {
    let (with, statement) = match statement {
        ast::Statement::Query(query) => match query.body.as_ref() {
            ast::SetExpr::Insert(change)
            | ast::SetExpr::Delete(change)
            | ast::SetExpr::Update(change)
            | ast::SetExpr::Merge(change) => (query.with.clone(), change),
            _ => return Ok(None),
        },
        _ => (None, statement),
    };
    let folds = state.config_options().sql_parser.enable_ident_normalization;
    if let ast::Statement::Insert(insert @ ast::Insert { table: ast::TableObject::TableName(name), .. }) = statement {
        let name = object_name_to_table_reference(name.clone(), folds)?;
        let Some(table) = find_iceberg_table(state, &name).await? else { return Ok(None) };
        let scope = Scope { state, table, qualifier: name.table().into(), with, parameters, tables: vec![] };
        return scope.insert(name, insert, form).await.map(Some);
    }
    let alone = |relation: &TableFactor| TableWithJoins { relation: relation.clone(), joins: vec![] };
    let (target, sources) = match statement {
        ast::Statement::Delete(delete) => {
            let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) = &delete.from;
            let [target] = from.as_slice() else { return Ok(None) };
            (target.clone(), delete.using.clone().unwrap_or_default())
        }
        ast::Statement::Update(update) => {
            let sources = update.from.iter().flat_map(
                |(ast::UpdateTableFromKind::BeforeSet(from) | ast::UpdateTableFromKind::AfterSet(from))| from,
            );
            (update.table.clone(), sources.cloned().collect())
        }
        ast::Statement::Merge(merge) => (alone(&merge.table), vec![alone(&merge.source)]),
        _ => return Ok(None),
    };
    let TableFactor::Table { name, alias, .. } = &target.relation else { return Ok(None) };
    let reference = object_name_to_table_reference(name.clone(), folds)?;
    let Some(table) = find_iceberg_table(state, &reference).await? else { return Ok(None) };
    if !target.joins.is_empty() {
        return not_impl_err!(
            "the table to change cannot be a join; write UPDATE … FROM, DELETE … USING or MERGE INTO"
        );
    }
    let qualifier = alias.as_ref().map_or(reference.table().into(), |alias| normalize(state, &alias.name));
    let scope = Scope { state, table, qualifier, with, parameters, tables: [vec![target], sources].concat() };
    match scope.statement(statement).await? {
        delete if form.erases => plan_erase(delete),
        merge if form.evolves => merge.with_evolution()?.plan(),
        statement => statement.plan(),
    }
    .map(Some)
}

pub(super) struct Scope<'a> {
    pub(super) state: &'a SessionState,
    pub(super) table: IcebergProvider,
    qualifier: String,
    pub(super) with: Option<ast::With>,
    /// The types that a `PREPARE` declares.
    pub(super) parameters: &'a [ast::DataType],
    /// The target, then the sources.
    pub(super) tables: Vec<TableWithJoins>,
}

/// A column's path, and its value. `None` is `DEFAULT`.
type Written = (Vec<String>, Option<ast::Expr>);

impl Scope<'_> {
    async fn statement(&self, statement: &ast::Statement) -> Result<RowLevelStatement> {
        match statement {
            ast::Statement::Delete(delete)
                if delete.tables.is_empty()
                    && delete.returning.is_none()
                    && delete.output.is_none()
                    && delete.order_by.is_empty() =>
            {
                let mut plan = self
                    .without_clauses(RowLevelKind::Delete, delete.selection.as_ref(), delete.limit.as_ref())
                    .await?;
                plan.clauses.push(Clause::only(Action::Delete, vec![]));
                Ok(plan)
            }
            ast::Statement::Update(update)
                if update.returning.is_none()
                    && update.output.is_none()
                    && update.or.is_none()
                    && update.order_by.is_empty() =>
            {
                let mut plan = self
                    .without_clauses(RowLevelKind::Update, update.selection.as_ref(), update.limit.as_ref())
                    .await?;
                plan.clauses.push(
                    self.clause(When::Matched, None, Action::Update, self.assignments(&update.assignments)?).await?,
                );
                Ok(plan)
            }
            ast::Statement::Merge(merge) if merge.output.is_none() => {
                let mut plan = self.without_clauses(RowLevelKind::Merge, Some(&merge.on), None).await?;
                for clause in &merge.clauses {
                    plan.clauses.push(self.merge_clause(clause).await?);
                }
                Ok(plan)
            }
            _ => not_impl_err!("DELETE, UPDATE and MERGE take one table, and no RETURNING, OUTPUT, ORDER BY or OR"),
        }
    }

    pub(super) async fn without_clauses(
        &self,
        kind: RowLevelKind,
        condition: Option<&ast::Expr>,
        limit: Option<&ast::Expr>,
    ) -> Result<RowLevelStatement> {
        let limit = match limit.map(|limit| limit.to_string().parse()) {
            Some(Err(_)) => return not_impl_err!("the LIMIT of a DELETE or UPDATE must be a number"),
            Some(_) if self.tables.len() > 1 => {
                return not_impl_err!("a DELETE or UPDATE with other tables cannot have a LIMIT");
            }
            limit => limit.and_then(Result::ok),
        };
        let (mut conditions, mut target) = self.select(&self.tables, condition.into_iter().cloned().collect()).await?;
        let mut source: Option<LogicalPlan> = None;
        for _ in &self.tables[1..] {
            let LogicalPlan::Join(join) = target else {
                return not_impl_err!("this form of FROM or USING is not supported");
            };
            let (left, right) = (join.left.as_ref().clone(), join.right.as_ref().clone());
            source = Some(
                source.map_or(Ok(right.clone()), |later| LogicalPlanBuilder::from(right).cross_join(later)?.build())?,
            );
            target = left;
        }
        if RowLevelStatement::table_of(&target).is_none() {
            return not_impl_err!("the table to change takes an alias, but no column aliases");
        }
        Ok(RowLevelStatement { kind, mode: None, target, source, condition: conditions.pop(), limit, clauses: vec![] })
    }

    async fn merge_clause(&self, clause: &ast::MergeClause) -> Result<Clause> {
        let when = match clause.clause_kind {
            MergeClauseKind::Matched => When::Matched,
            MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => When::OnlyInSource,
            MergeClauseKind::NotMatchedBySource => When::OnlyInTarget,
        };
        let (action, assignments) = match &clause.action {
            MergeAction::Delete { .. } => (Action::Delete, Some(vec![])),
            MergeAction::Update(update) if update.update_predicate.is_none() && update.delete_predicate.is_none() => {
                let is_star =
                    matches!(update.assignments.as_slice(), [only] if only.target.to_string() == EVERY_COLUMN);
                (Action::Update, (!is_star).then(|| self.assignments(&update.assignments)).transpose()?)
            }
            MergeAction::Insert(insert) if insert.insert_predicate.is_none() => match &insert.kind {
                MergeInsertKind::Row if insert.columns.is_empty() => (Action::Insert, None),
                MergeInsertKind::Row => return plan_err!("INSERT * fills every column, so it takes no list of them"),
                MergeInsertKind::Values(values) => (Action::Insert, Some(self.insert_values(&insert.columns, values)?)),
            },
            _ => return not_impl_err!("a MERGE clause takes its condition as WHEN … AND, not as WHERE"),
        };
        let is_star = assignments.is_none();
        let planned = self.clause(when, clause.predicate.as_ref(), action, assignments.unwrap_or_default()).await?;
        Ok(if is_star { Clause { values: Values::FromSource, ..planned } } else { planned })
    }

    async fn clause(
        &self,
        when: When,
        condition: Option<&ast::Expr>,
        action: Action,
        assignments: Vec<Written>,
    ) -> Result<Clause> {
        let tables = match when {
            When::Matched => &self.tables[..],
            When::OnlyInSource => &self.tables[1..],
            When::OnlyInTarget => &self.tables[..1],
        };
        let given = assignments.iter().flat_map(|(_, value)| value).chain(condition).cloned().collect();
        let mut exprs = self.select(tables, given).await?.0.into_iter();
        let planned = |(path, value): Written| Assignment { path, value: value.and_then(|_| exprs.next()) };
        let values = Values::Given(assignments.into_iter().map(planned).collect());
        Ok(Clause { when, condition: exprs.next(), action, values })
    }

    fn assignments(&self, assignments: &[ast::Assignment]) -> Result<Vec<Written>> {
        let pairs = |assignment: &ast::Assignment| match (&assignment.target, &assignment.value) {
            (AssignmentTarget::ColumnName(name), value) => Ok(vec![self.assignment(name, value)]),
            (AssignmentTarget::Tuple(names), ast::Expr::Tuple(values)) if names.len() == values.len() => {
                Ok(names.iter().zip(values).map(|(name, value)| self.assignment(name, value)).collect())
            }
            _ => not_impl_err!("SET (a, b) takes a list of as many values, or a subquery of as many columns"),
        };
        assignments.iter().map(pairs).flatten_ok().collect()
    }

    fn insert_values(&self, names: &[ast::ObjectName], values: &ast::Values) -> Result<Vec<Written>> {
        let all = self
            .table
            .columns()
            .iter()
            .map(|field| vec![ast::Ident::with_quote('"', &field.name)].into())
            .collect_vec();
        let names = if names.is_empty() { &all } else { names };
        match values.rows.as_slice() {
            [row] if row.len() == names.len() => {
                Ok(names.iter().zip(row.iter()).map(|(name, value)| self.assignment(name, value)).collect())
            }
            _ => plan_err!("the INSERT of a MERGE takes one row of {} values", names.len()),
        }
    }

    fn assignment(&self, name: &ast::ObjectName, value: &ast::Expr) -> Written {
        let mut path = name
            .0
            .iter()
            .map(|part| part.as_ident().map_or_else(|| part.to_string(), |name| normalize(self.state, name)))
            .collect_vec();
        let schema = self.table.planned.metadata.schema();
        let has = |path: &[String]| {
            let mut path = path.to_vec();
            schema.respell(&mut path);
            schema.find(&path).is_ok()
        };
        if path.len() > 1 && path[0] == self.qualifier && (has(&path[1..]) || !has(&path[..1])) {
            path.remove(0);
        }
        schema.respell(&mut path);
        (path, (!is_default(value)).then(|| value.clone()))
    }

    /// Plans expressions over tables. Also returns the plan of the tables.
    pub(super) async fn select(
        &self,
        tables: &[TableWithJoins],
        exprs: Vec<ast::Expr>,
    ) -> Result<(Vec<Expr>, LogicalPlan)> {
        let mut query = blank_query()?;
        query.with.clone_from(&self.with);
        if let ast::SetExpr::Select(select) = query.body.as_mut() {
            select.from = tables.into();
            let item = |(at, expr)| ast::SelectItem::ExprWithAlias {
                expr,
                alias: ast::Ident::new(format!("__expression_{at}")),
            };
            select.projection.extend(exprs.into_iter().enumerate().map(item));
        }
        match Arc::unwrap_or_clone(prepared(self.state, &"change".into(), self.parameters, query).await?.input) {
            LogicalPlan::Projection(plan)
                if !matches!(
                    *plan.input,
                    LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Unnest(_)
                ) =>
            {
                Ok((plan.expr.into_iter().skip(1).map(Expr::unalias).collect(), plan.input.as_ref().clone()))
            }
            _ => {
                plan_err!("DELETE, UPDATE and MERGE take aggregate, window and unnest functions only inside a subquery")
            }
        }
    }
}
