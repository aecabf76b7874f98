//! DELETE, UPDATE and MERGE in all their forms.
//!
//! DataFusion plans a SELECT of a statement's expressions over its tables, and that plan is taken
//! apart. So names, aliases and subqueries mean what they mean in any query.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Column, Result, ScalarValue, internal_err, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Prepare, Statement as PlanStatement, lit};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, MergeAction, MergeClauseKind, MergeInsertKind, TableFactor, TableWithJoins,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::find_iceberg_table;
use super::literals::{fit, is_default};
use super::parser::{EVERY_COLUMN, normalize};
use crate::exec::Action;
use crate::planner::{Clause, RowLevelStatement, When, assignable};
use crate::scan::IcebergTable;
use crate::table::{Field, Type};

/// `None` unless the statement changes rows of an Iceberg table.
pub(super) async fn plan(state: &SessionState, statement: &ast::Statement) -> Result<Option<LogicalPlan>> {
    let ast::Statement::Prepare { name, data_types, statement } = statement else {
        return plan_change(state, statement, &[]).await;
    };
    let Some(plan) = plan_change(state, statement, data_types).await? else { return Ok(None) };
    let mut prepare = prepared(state, name, data_types, blank_query()?).await?;
    prepare.input = plan.into();
    Ok(Some(LogicalPlan::Statement(PlanStatement::Prepare(prepare))))
}

fn blank_query() -> Result<Box<ast::Query>> {
    Ok(Parser::new(&GenericDialect).try_with_sql("SELECT NULL AS __none")?.parse_query()?)
}

async fn prepared(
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
) -> Result<Option<LogicalPlan>> {
    let (with, statement) = match statement {
        ast::Statement::Query(query) => match query.body.as_ref() {
            ast::SetExpr::Delete(change) | ast::SetExpr::Update(change) | ast::SetExpr::Merge(change) => {
                (query.with.clone(), change)
            }
            _ => return Ok(None),
        },
        _ => (None, statement),
    };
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
    let reference =
        object_name_to_table_reference(name.clone(), state.config_options().sql_parser.enable_ident_normalization)?;
    let Some(table) = find_iceberg_table(state, &reference).await? else { return Ok(None) };
    if !target.joins.is_empty() {
        return not_impl_err!(
            "the table to change cannot be a join; write UPDATE … FROM, DELETE … USING or MERGE INTO"
        );
    }
    let qualifier = alias.as_ref().map_or(reference.table().into(), |alias| normalize(state, &alias.name));
    let scope = Scope { state, table, qualifier, with, parameters, tables: [vec![target], sources].concat() };
    scope.statement(statement).await?.plan().map(Some)
}

struct Scope<'a> {
    state: &'a SessionState,
    table: IcebergTable,
    qualifier: String,
    with: Option<ast::With>,
    /// The types that a `PREPARE` declares.
    parameters: &'a [ast::DataType],
    /// The target, then the sources.
    tables: Vec<TableWithJoins>,
}

/// A column's path, and its value. `None` is `DEFAULT`.
type Assignment = (Vec<String>, Option<ast::Expr>);

impl Scope<'_> {
    async fn statement(&self, statement: &ast::Statement) -> Result<RowLevelStatement> {
        match statement {
            ast::Statement::Delete(delete)
                if delete.tables.is_empty()
                    && delete.returning.is_none()
                    && delete.output.is_none()
                    && delete.order_by.is_empty() =>
            {
                let mut plan = self.without_clauses("delete", delete.selection.as_ref(), delete.limit.as_ref()).await?;
                plan.clauses.push(Clause {
                    when: When::Matched,
                    condition: None,
                    action: Action::Delete,
                    values: vec![],
                });
                Ok(plan)
            }
            ast::Statement::Update(update)
                if update.returning.is_none()
                    && update.output.is_none()
                    && update.or.is_none()
                    && update.order_by.is_empty() =>
            {
                let mut plan = self.without_clauses("update", update.selection.as_ref(), update.limit.as_ref()).await?;
                plan.clauses.push(
                    self.clause(&plan, When::Matched, None, Action::Update, self.assignments(&update.assignments)?)
                        .await?,
                );
                Ok(plan)
            }
            ast::Statement::Merge(merge) if merge.output.is_none() => {
                let mut plan = self.without_clauses("merge", Some(&merge.on), None).await?;
                for clause in &merge.clauses {
                    plan.clauses.push(self.merge_clause(&plan, clause).await?);
                }
                Ok(plan)
            }
            _ => not_impl_err!("DELETE, UPDATE and MERGE take one table, and no RETURNING, OUTPUT, ORDER BY or OR"),
        }
    }

    async fn without_clauses(
        &self,
        statement: &'static str,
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
        Ok(RowLevelStatement { statement, target, source, condition: conditions.pop(), limit, clauses: vec![] })
    }

    async fn merge_clause(&self, plan: &RowLevelStatement, clause: &ast::MergeClause) -> Result<Clause> {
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
                MergeInsertKind::Row => (Action::Insert, None),
                MergeInsertKind::Values(values) => (Action::Insert, Some(self.insert_values(&insert.columns, values)?)),
            },
            _ => return not_impl_err!("a MERGE clause takes its condition as WHEN … AND, not as WHERE"),
        };
        let is_star = assignments.is_none();
        let mut planned =
            self.clause(plan, when, clause.predicate.as_ref(), action, assignments.unwrap_or_default()).await?;
        if let (true, Some(source)) = (is_star, &plan.source) {
            planned.values = self
                .table
                .columns()
                .iter()
                .map(|field| source_column(source, &field.name))
                .enumerate()
                .map(|(at, value)| value.map(|value| (at, value)))
                .try_collect()?;
        }
        Ok(planned)
    }

    async fn clause(
        &self,
        plan: &RowLevelStatement,
        when: When,
        condition: Option<&ast::Expr>,
        action: Action,
        assignments: Vec<Assignment>,
    ) -> Result<Clause> {
        let tables = match when {
            When::Matched => &self.tables[..],
            When::OnlyInSource => &self.tables[1..],
            When::OnlyInTarget => &self.tables[..1],
        };
        let given = assignments.iter().flat_map(|(_, value)| value).chain(condition).cloned().collect();
        let (exprs, rows) = self.select(tables, given).await?;
        let (mut exprs, mut values) = (exprs.into_iter(), Vec::<(usize, Expr)>::new());
        for (at, (path, value)) in assignments.iter().enumerate() {
            if assignments[..at].iter().any(|(earlier, _)| earlier.starts_with(path) || path.starts_with(earlier)) {
                return plan_err!("column \"{}\" is given a value twice", path.join("."));
            }
            let (column, field) =
                (Clause::column_index(&self.table, &path[0])?, self.table.planned.metadata.schema().find(path)?);
            let default = self.table.get_column_default(&path[0]).cloned().unwrap_or(lit(ScalarValue::Null));
            let value = assignable(value.as_ref().and_then(|_| exprs.next()).unwrap_or(default), field, rows.schema())?;
            let earlier = values.iter().position(|(set, _)| *set == column).map(|at| values.remove(at).1);
            let old = earlier.unwrap_or_else(|| Expr::from(plan.target.schema().qualified_field(column)));
            values.push((column, with_field(old, &self.table.columns()[column], &path[1..], value)?));
        }
        Ok(Clause { when, condition: exprs.next(), action, values })
    }

    fn assignments(&self, assignments: &[ast::Assignment]) -> Result<Vec<Assignment>> {
        let pairs = |assignment: &ast::Assignment| match (&assignment.target, &assignment.value) {
            (AssignmentTarget::ColumnName(name), value) => Ok(vec![self.assignment(name, value)]),
            (AssignmentTarget::Tuple(names), ast::Expr::Tuple(values)) if names.len() == values.len() => {
                Ok(names.iter().zip(values).map(|(name, value)| self.assignment(name, value)).collect())
            }
            _ => not_impl_err!("SET (a, b) takes a list of as many values"),
        };
        assignments.iter().map(pairs).flatten_ok().collect()
    }

    fn insert_values(&self, names: &[ast::ObjectName], values: &ast::Values) -> Result<Vec<Assignment>> {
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

    fn assignment(&self, name: &ast::ObjectName, value: &ast::Expr) -> Assignment {
        let mut path = name
            .0
            .iter()
            .map(|part| part.as_ident().map_or_else(|| part.to_string(), |name| normalize(self.state, name)))
            .collect_vec();
        if path.len() > 1 && path[0] == self.qualifier && self.table.planned.metadata.schema().find(&path[1..]).is_ok()
        {
            path.remove(0);
        }
        let mut value = value.clone();
        self.table.planned.metadata.schema().find(&path).iter().for_each(|field| fit(&mut value, &field.field_type));
        (path, (!is_default(&value)).then_some(value))
    }

    /// Plans expressions over tables. Also returns the plan of the tables.
    async fn select(&self, tables: &[TableWithJoins], exprs: Vec<ast::Expr>) -> Result<(Vec<Expr>, LogicalPlan)> {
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

/// The source's column of a name, or else the only one of that name in another letter case.
fn source_column(source: &LogicalPlan, name: &str) -> Result<Expr> {
    let columns = source.schema().columns();
    let only = |matches: &dyn Fn(&&Column) -> bool| columns.iter().filter(matches).exactly_one().ok();
    match only(&|column| column.name == name).or_else(|| only(&|column| column.name.eq_ignore_ascii_case(name))) {
        Some(column) => Ok(Expr::Column(column.clone())),
        None => plan_err!("UPDATE SET * and INSERT * need one source column named \"{name}\""),
    }
}

/// `whole`, with `value` at `path` inside it.
fn with_field(whole: Expr, field: &Field, path: &[String], value: Expr) -> Result<Expr> {
    let (name, rest, children) = match (path, &field.field_type) {
        ([], _) => return Ok(value),
        ([name, rest @ ..], Type::Struct(children)) => (name, rest, children),
        _ => return plan_err!("column \"{}\" is not a struct, so it can only be set as a whole", field.name),
    };
    let mut arguments = Vec::new();
    for child in children {
        let old = get_field(whole.clone(), child.name.as_str());
        arguments.extend([
            lit(&child.name),
            if child.name == *name { with_field(old, child, rest, value.clone())? } else { old },
        ]);
    }
    Ok(named_struct(arguments))
}
