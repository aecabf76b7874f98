//! Which value each column gets, in the column's type.

use datafusion::arrow::compute::can_cast_types;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, TableReference, plan_err};
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::functions::encoding::expr_fn::decode;
use datafusion::functions::string::expr_fn::replace;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast, lit, when};
use itertools::Itertools;

use super::statement::{Assignment, Clause, RowLevelStatement, Values};
use crate::functions::exact_cast;
use crate::iceberg::{Field, Type};
use crate::ops::{Action, Insert, OperationNode};
use crate::planner::tree::project;
use crate::scan::IcebergProvider;

pub(super) fn column_index(table: &IcebergProvider, name: &str) -> Result<usize> {
    let (schema, mut path) = (table.planned.metadata.schema(), [name.into()]);
    schema.respell(&mut path);
    let id = schema.find(&path)?.id;
    Ok(table.columns().iter().take_while(|field| field.id != id).count())
}

pub(super) fn default_of(table: &IcebergProvider, column: &str) -> Expr {
    table.get_column_default(column).cloned().unwrap_or(lit(ScalarValue::Null))
}

impl RowLevelStatement {
    /// A clause's values by the index of their column. `schema` has the source's columns and the target's.
    pub(super) fn resolve(
        &self,
        clause: &Clause,
        table: &IcebergProvider,
        schema: &DFSchema,
    ) -> Result<Vec<(usize, Expr)>> {
        let assignments = match (&clause.values, &self.source) {
            (Values::Given(assignments), _) => assignments,
            (Values::FromSource, source) => {
                let columns = source.iter().flat_map(|source| source.schema().columns()).collect_vec();
                let value = |(at, field): (usize, &Field)| {
                    let new = source_column(&columns, &field.name)?;
                    if !table.evolves() || clause.action != Action::Update {
                        return Ok((at, new));
                    }
                    let (old, given) = (Expr::from(self.target.schema().qualified_field(at)), new.get_type(schema)?);
                    check_no_field_is_lost(&given, field.to_arrow().data_type())?;
                    Ok((at, with_kept_fields(new, &given, old, field)?))
                };
                // With evolution, a column that the source lacks keeps its value, or gets its default.
                let is_wanted = |(_, field): &(usize, &Field)| {
                    !table.evolves() || columns.iter().any(|own| own.name.eq_ignore_ascii_case(&field.name))
                };
                return table.columns().iter().enumerate().filter(is_wanted).map(value).collect();
            }
        };
        let mut resolved = Vec::<(usize, Expr)>::new();
        for (at, Assignment { path, value }) in assignments.iter().enumerate() {
            if assignments[..at].iter().any(|earlier| earlier.path.starts_with(path) || path.starts_with(&earlier.path))
            {
                return plan_err!("column \"{}\" is given a value twice", path.join("."));
            }
            let (column, field) = (column_index(table, &path[0])?, table.planned.metadata.schema().find(path)?);
            let value =
                value_for(table, value.clone().unwrap_or_else(|| default_of(table, &path.join("."))), field, schema)?;
            let earlier = resolved.iter().position(|(set, _)| *set == column).map(|at| resolved.remove(at).1);
            let old = earlier.unwrap_or_else(|| Expr::from(self.target.schema().qualified_field(column)));
            resolved.push((column, with_field(old, &table.columns()[column], &path[1..], value)?));
        }
        Ok(resolved)
    }
}

/// The source's column of a name, or else the only one of that name in another letter case.
fn source_column(columns: &[Column], name: &str) -> Result<Expr> {
    let only = |matches: &dyn Fn(&&Column) -> bool| columns.iter().filter(matches).exactly_one().ok();
    match only(&|column| column.name == name).or_else(|| only(&|column| column.name.eq_ignore_ascii_case(name))) {
        Some(column) => Ok(Expr::Column(column.clone())),
        None => plan_err!("UPDATE SET * and INSERT * need one source column named \"{name}\""),
    }
}

/// The table's column for each of those of `rows`: the one of its name, or else the only one in another letter case.
pub(crate) fn columns_by_name(table: &IcebergProvider, rows: &LogicalPlan) -> Result<Vec<usize>> {
    rows.schema().fields().iter().map(|field| column_index(table, field.name())).collect()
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

/// `new`, which has the type `given`, with the struct fields that it lacks taken from `old`.
fn with_kept_fields(new: Expr, given: &DataType, old: Expr, field: &Field) -> Result<Expr> {
    let (DataType::Struct(given_fields), Type::Struct(children)) = (given, &field.field_type) else { return Ok(new) };
    if check_no_field_is_missing(given, field.to_arrow().data_type()).is_ok() {
        return Ok(new);
    }
    let mut arguments = Vec::new();
    for child in children {
        let [new, old] = [&new, &old].map(|whole| get_field(whole.clone(), child.name.as_str()));
        let value = match given_fields.find(&child.name) {
            Some((_, own)) => with_kept_fields(new, own.data_type(), old, child)?,
            None => old,
        };
        arguments.extend([lit(&child.name), value]);
    }
    when(new.is_not_null().or(old.is_not_null()), named_struct(arguments)).end()
}

/// `rows` has a column for each of `columns`, which are indexes in the table.
pub(crate) fn plan_insert(
    name: TableReference,
    table: &IcebergProvider,
    rows: LogicalPlan,
    columns: &[usize],
    insert: Insert,
) -> Result<LogicalPlan> {
    OperationNode::new(insert, name, table, Some(as_whole_rows(table, rows, columns)?)).map(Into::into)
}

/// Gives `rows` the table's columns and types, with default values for those that they lack.
pub(super) fn as_whole_rows(table: &IcebergProvider, rows: LogicalPlan, columns: &[usize]) -> Result<LogicalPlan> {
    let given = rows.schema().columns();
    if given.len() != columns.len() {
        return plan_err!("table {} needs {} columns, but the rows have {}", table.name, columns.len(), given.len());
    }
    if let Some(twice) = columns.iter().duplicates().next() {
        return plan_err!("column \"{}\" is given a value twice", table.columns()[*twice].name);
    }
    let value = |(index, field): (usize, &Field)| {
        let given = columns.iter().position(|column| *column == index).map(|at| Expr::Column(given[at].clone()));
        Ok(value_for(table, given.unwrap_or_else(|| default_of(table, &field.name)), field, rows.schema())?
            .alias(&field.name))
    };
    let values = table.columns().iter().enumerate().map(value).collect::<Result<Vec<_>>>()?;
    project(rows, values)
}

/// The rows that a new table has taken its columns from. A value that its column cannot hold is an error.
pub(crate) fn as_table_columns(rows: LogicalPlan, table: &IcebergProvider) -> Result<LogicalPlan> {
    let cast = |((qualifier, from), to): ((Option<&TableReference>, &FieldRef), &Field)| {
        exact_cast(Expr::from((qualifier, from)), &to.name, from.data_type(), to.to_arrow().data_type()).alias(&to.name)
    };
    let columns = rows.schema().iter().zip(table.columns()).map(cast).collect_vec();
    project(rows, columns)
}

/// Like [`assignable`], and a struct must have all its fields, unless the statement has schema evolution.
pub(super) fn value_for(table: &IcebergProvider, value: Expr, field: &Field, schema: &DFSchema) -> Result<Expr> {
    let (from, to) = (value.get_type(schema)?, field.to_arrow());
    check_no_field_is_lost(&from, to.data_type())?;
    if !table.evolves() {
        check_no_field_is_missing(&from, to.data_type())?;
    }
    assignable(value, field, schema)
}

/// DataFusion fills the fields that a struct lacks with NULL.
pub(super) fn check_no_field_is_missing(from: &DataType, to: &DataType) -> Result<()> {
    match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) if from.iter().any(|field| to.find(field.name()).is_some()) => {
            to.iter().try_for_each(|field| match from.find(field.name()) {
                Some((_, given)) => check_no_field_is_missing(given.data_type(), field.data_type()),
                None => plan_err!(
                    "a value lacks the field \"{}\" of its column; give it, set fields one by one, or write WITH SCHEMA EVOLUTION",
                    field.name()
                ),
            })
        }
        (DataType::List(from) | DataType::LargeList(from) | DataType::Map(from, _), DataType::List(to) | DataType::Map(to, _)) => {
            check_no_field_is_missing(from.data_type(), to.data_type())
        }
        _ => Ok(()),
    }
}

/// `value` in the type of `field`.
pub(crate) fn assignable(value: Expr, field: &Field, schema: &DFSchema) -> Result<Expr> {
    let (from, to) = (value.get_type(schema)?, field.to_arrow().data_type().clone());
    check_no_field_is_lost(&from, &to)?;
    match (&from, &field.field_type) {
        _ if from == to => Ok(value),
        (DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8, Type::Uuid) => {
            Ok(cast(decode(replace(value, lit("-"), lit("")), lit("hex")), to))
        }
        _ if can_cast_types(&from, &to) || matches!((&from, &to), (DataType::Struct(_), DataType::Struct(_))) => {
            Ok(cast(value, to))
        }
        _ => {
            plan_err!("column \"{}\" is a {}, and cannot take a value of the type {from}", field.name, field.field_type)
        }
    }
}

/// DataFusion casts a struct by its fields' names, and drops those that it does not find.
pub(super) fn check_no_field_is_lost(from: &DataType, to: &DataType) -> Result<()> {
    match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) if from.iter().any(|field| to.find(field.name()).is_some()) => {
            from.iter().try_for_each(|field| match to.find(field.name()) {
                Some((_, own)) => check_no_field_is_lost(field.data_type(), own.data_type()),
                None => plan_err!("a value has the field \"{}\", which its column lacks", field.name()),
            })
        }
        (
            DataType::List(from) | DataType::LargeList(from) | DataType::Map(from, _),
            DataType::List(to) | DataType::Map(to, _),
        ) => check_no_field_is_lost(from.data_type(), to.data_type()),
        _ => Ok(()),
    }
}
