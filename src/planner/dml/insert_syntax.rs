//! An INSERT as `serac_sql` has parsed it: which column each value is for, and which rows it replaces.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::{Column, DFSchema, Result, TableReference, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr};
use datafusion::sql::sqlparser::ast::{self, TableFactor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::assignments::{assignable, column_index, columns_by_name, default_of, plan_insert, value_for};
use super::from_syntax::{Scope, WriteForm, blank_query, is_default, normalize, prepared};
use super::replace::plan_replace;
use super::statement::{Clause, RowLevelStatement};
use crate::iceberg::{RowLevelKind, Transform, same_name};
use crate::ops::{Action, Insert};
use crate::planner::constants::folded;
use crate::planner::tree::{Door, all, extend};
use crate::planner::workarounds::settle_types;
use crate::runtime::SeracOptions;

const VALUES_PLANNED_AT_ONCE: usize = 256;

/// The columns to which `PARTITION (…)` gives a value, by their indexes.
type Fixed = Vec<(usize, Expr)>;

impl Scope<'_> {
    pub(super) async fn insert(
        mut self,
        name: TableReference,
        insert: &ast::Insert,
        form: WriteForm,
    ) -> Result<LogicalPlan> {
        if insert.or.is_some() || insert.replace_into {
            return not_impl_err!("REPLACE INTO and INSERT OR … are not supported on an Iceberg table; use MERGE INTO");
        }
        let listed = insert.partitioned.as_deref().unwrap_or_default();
        let fixed = if form.replaces { vec![] } else { self.fixed_partitions(listed).await? };
        let (rows, mut columns) = self.rows_to_insert(insert, &fixed, form).await?;
        columns.extend(fixed.iter().map(|(column, _)| *column));
        let values =
            fixed.iter().map(|(column, value)| value.clone().alias(format!("__partition_{column}"))).collect_vec();
        let rows = if fixed.is_empty() { rows } else { extend(rows, values)? };

        // As in Spark, dynamic mode matters only while the rows decide on some partition column.
        let is_dynamic = SeracOptions::of(self.state.config_options()).dynamic_overwrite
            && fixed.len() < self.table.planned.metadata.spec().fields.len();
        if !form.replaces && (!insert.overwrite || fixed.is_empty() || is_dynamic) {
            return plan_insert(name, &self.table, rows, &columns, Insert::of_sql(insert.overwrite));
        }
        let mut delete = self.delete(insert, listed.first().filter(|_| form.replaces)).await?;
        if !form.replaces {
            let column = |at: &usize| Expr::Column(Column::from(delete.target.schema().qualified_field(*at)));
            let is_in = |(at, value): &(usize, Expr)| match value.as_literal().is_some_and(|value| !value.is_null()) {
                true => column(at).eq(value.clone()),
                false => binary_expr(column(at), Operator::IsNotDistinctFrom, value.clone()),
            };
            delete.condition = Some(all(fixed.iter().map(is_in)));
        }
        plan_replace(delete, rows, &columns)
    }

    /// The DELETE of the rows that an overwrite replaces.
    async fn delete(&mut self, insert: &ast::Insert, condition: Option<&ast::Expr>) -> Result<RowLevelStatement> {
        let mut target = Parser::new(&GenericDialect).try_with_sql("t")?.parse_table_and_joins()?;
        if let (TableFactor::Table { name, .. }, ast::TableObject::TableName(own)) =
            (&mut target.relation, &insert.table)
        {
            name.clone_from(own);
        }
        self.tables = vec![target];
        let delete = self.without_clauses(RowLevelKind::Delete, condition, None).await?;
        RowLevelStatement { clauses: vec![Clause::only(Action::Delete, vec![])], ..delete }.on_table(self.table.clone())
    }

    async fn fixed_partitions(&self, listed: &[ast::Expr]) -> Result<Fixed> {
        let (mut named, mut fixed) = (vec![], vec![]);
        for item in listed {
            let (name, value) = match item {
                ast::Expr::Identifier(name) => (name, None),
                ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right }
                    if let ast::Expr::Identifier(name) = left.as_ref() =>
                {
                    (name, Some(right))
                }
                other => return plan_err!("PARTITION takes columns, each perhaps with = and a value, not {other}"),
            };
            let column = column_index(&self.table, &normalize(self.state, name))?;
            let (field, spec) = (&self.table.columns()[column], self.table.planned.metadata.spec());
            if !spec.fields.iter().any(|own| own.source_id == field.id && own.transform == Transform::Identity) {
                return plan_err!(
                    "table {} is not partitioned by the values of column \"{}\"; use INSERT INTO … REPLACE WHERE",
                    self.table.name,
                    field.name
                );
            }
            if named.contains(&column) {
                return plan_err!("PARTITION names column \"{}\" twice", field.name);
            }
            named.push(column);
            if let Some(value) = value {
                let value = self.select(&[], vec![value.as_ref().clone()]).await?.0.remove(0);
                let value = folded(assignable(value, field, &DFSchema::empty())?, self.state.config_options())?;
                if value.is_volatile() {
                    return plan_err!("the value of partition column \"{}\" must be a constant", field.name);
                }
                fixed.push((column, value));
            }
        }
        Ok(fixed)
    }

    /// The rows, and the table's column for each of theirs. With evolution, the table gets those that it lacks.
    async fn rows_to_insert(
        &mut self,
        insert: &ast::Insert,
        fixed: &Fixed,
        form: WriteForm,
    ) -> Result<(LogicalPlan, Vec<usize>)> {
        let listed = |column: &ast::ObjectName| {
            let name = column.0.iter().exactly_one().ok().and_then(|part| part.as_ident());
            name.map(|name| normalize(self.state, name))
                .ok_or_else(|| plan_datafusion_err!("INSERT takes whole columns, not {column}"))
        };
        let free =
            self.table.columns().iter().enumerate().filter(|(at, _)| fixed.iter().all(|(column, _)| column != at));
        let mut names: Vec<_> = match (insert.columns.is_empty(), form.is_by_name) {
            (false, true) => return plan_err!("INSERT takes a list of columns or BY NAME, not both"),
            (false, false) => insert.columns.iter().map(listed).try_collect()?,
            (true, false) => free.map(|(_, field)| field.name.clone()).collect(),
            (true, true) => vec![],
        };
        let Some(source) = &insert.source else { return not_impl_err!("INSERT takes VALUES or a query") };
        let is_whole = source.with.is_none()
            && source.order_by.is_none()
            && source.limit_clause.is_none()
            && source.pipe_operators.is_empty();
        let values = if let (ast::SetExpr::Values(values), true) = (source.body.as_ref(), is_whole) {
            Some(values)
        } else {
            None
        };
        if values.is_some() && insert.columns.is_empty() && (form.is_by_name || form.evolves) {
            return plan_err!("VALUES has no names for its columns; list them after the table, without BY NAME");
        }
        if let Some(values) = values.filter(|_| !form.evolves) {
            let columns = self.indexes_of(&names)?;
            return Ok((self.values(values, &columns).await?, columns));
        }
        let mut query = source.clone();
        if self.with.is_some() {
            query = blank_query()?;
            (query.with, *query.body) = (self.with.clone(), ast::SetExpr::Query(source.clone()));
        }
        let rows = Arc::unwrap_or_clone(prepared(self.state, &"rows".into(), self.parameters, query).await?.input);
        if form.evolves {
            // The exact types of its numbers decide what is widened.
            let typed = settle_types(rows.clone(), self.state.config_options(), Door::Serac)?;
            let fields = typed.schema().fields();
            names.extend(
                fields.iter().skip(names.len()).filter(|_| insert.columns.is_empty()).map(|field| field.name().clone()),
            );
            let named = |(field, name): (&FieldRef, &String)| field.as_ref().clone().with_name(name).into();
            self.table = self.table.evolved_for(fields.iter().zip(&names).map(named).collect())?;
            for name in &mut names {
                *name =
                    same_name(self.table.columns(), |own| &own.name, name).map_or(name.clone(), |own| own.name.clone());
            }
        }
        let columns = if form.is_by_name { columns_by_name(&self.table, &rows)? } else { self.indexes_of(&names)? };
        match values {
            Some(values) => Ok((self.values(values, &columns).await?, columns)),
            None => Ok((rows, columns)),
        }
    }

    fn indexes_of(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| column_index(&self.table, name)).collect()
    }

    /// Each value is cast to its column on its own, and never to a type that it shares with those of other rows.
    async fn values(&self, values: &ast::Values, columns: &[usize]) -> Result<LogicalPlan> {
        if let Some(row) = values.rows.iter().find(|row| row.len() != columns.len()) {
            let (wanted, name) = (columns.len(), &self.table.name);
            return plan_err!(
                "INSERT needs {wanted} columns for table {name}, but a row of its VALUES has {}",
                row.len()
            );
        }
        let (mut rows, no_columns) = (vec![], DFSchema::empty());
        // A select list takes time for each pair of its items.
        for some in values.rows.chunks(VALUES_PLANNED_AT_ONCE.div_ceil(columns.len().max(1))) {
            let written = some.iter().flat_map(|row| row.iter()).filter(|value| !is_default(value));
            let mut planned = self.select(&[], written.cloned().collect()).await?.0.into_iter();
            for row in some {
                let cells = row.iter().zip(columns).map(|(value, column)| {
                    let field = &self.table.columns()[*column];
                    let value = (!is_default(value)).then(|| planned.next()).flatten();
                    value_for(
                        &self.table,
                        value.unwrap_or_else(|| default_of(&self.table, &field.name)),
                        field,
                        &no_columns,
                    )
                });
                rows.push(cells.collect::<Result<Vec<_>>>()?);
            }
        }
        let field = |(at, column): (usize, &usize)| {
            Field::new(format!("column{}", at + 1), self.table.columns()[*column].to_arrow().data_type().clone(), true)
        };
        let schema = Arc::new(Schema::new(columns.iter().enumerate().map(field).collect_vec()).try_into()?);
        Ok(LogicalPlan::Values(datafusion::logical_expr::Values { schema, values: rows }))
    }
}
