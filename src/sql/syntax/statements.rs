//! The clauses of statements other than queries.

use std::collections::HashSet;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, Insert, MergeAction, SchemaName, Statement, Value,
};

use super::expressions::{call, select_as_row, text};
use super::mended::refuse;

pub(super) fn check(statement: &Statement) -> Result<()> {
    match statement {
        Statement::Insert(insert) => check_insert(insert),
        Statement::Delete(delete) => refuse([(!delete.optimizer_hints.is_empty(), "an optimizer hint")]),
        Statement::Update(update) => refuse([(!update.optimizer_hints.is_empty(), "an optimizer hint")]),
        Statement::Merge(merge) => refuse([(!merge.optimizer_hints.is_empty(), "an optimizer hint")]),
        Statement::Truncate(truncate) => {
            refuse([(truncate.table_names.iter().any(|table| table.has_asterisk), "* after a table")])
        }
        Statement::CreateView(view) => refuse([
            (view.or_alter, "CREATE OR ALTER VIEW"),
            (view.secure || view.params.is_some() || view.copy_grants, "a view's security or algorithm"),
            (view.columns.iter().any(|column| column.data_type.is_some()), "a type for a view's column"),
        ]),
        Statement::Drop { purge, temporary, table, .. } => refuse([
            (*purge, "PURGE of anything but a table"),
            (*temporary, "DROP TEMPORARY"),
            (table.is_some(), "DROP … ON"),
        ]),
        Statement::CreateSchema { schema_name, with, options, default_collate_spec, clone, .. } => refuse([
            (!matches!(schema_name, SchemaName::Simple(_)), "AUTHORIZATION"),
            (
                with.is_some() || options.is_some() || default_collate_spec.is_some() || clone.is_some(),
                "an option of CREATE SCHEMA",
            ),
        ]),
        Statement::CreateDatabase { location, managed_location, clone, comment, .. } => refuse([(
            location.is_some() || managed_location.is_some() || clone.is_some() || comment.is_some(),
            "an option of CREATE DATABASE",
        )]),
        Statement::ExplainTable { hive_format, .. } => refuse([(hive_format.is_some(), "DESCRIBE EXTENDED of a file")]),
        _ => Ok(()),
    }
}

fn check_insert(insert: &Insert) -> Result<()> {
    let Insert {
        insert_token: _,
        into: _,
        table: _,
        columns: _,
        overwrite: _,
        source: _,
        has_table_keyword: _,
        partitioned: _,
        // Other providers may know these two.
        or: _,
        replace_into: _,
        optimizer_hints,
        ignore,
        table_alias,
        assignments,
        after_columns,
        on,
        returning,
        output,
        priority,
        insert_alias,
        settings,
        format_clause,
        multi_table_insert_type,
        multi_table_into_clauses,
        multi_table_when_clauses,
        multi_table_else_clause,
    } = insert;
    let has_several_tables = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    refuse([
        (!optimizer_hints.is_empty(), "an optimizer hint"),
        (*ignore, "INSERT IGNORE"),
        (table_alias.is_some() || insert_alias.is_some(), "an alias in INSERT"),
        (!assignments.is_empty(), "INSERT … SET"),
        (!after_columns.is_empty(), "a list of columns in this place"),
        (on.is_some(), "ON CONFLICT or ON DUPLICATE KEY (use MERGE INTO)"),
        (returning.is_some() || output.is_some(), "RETURNING or OUTPUT"),
        (priority.is_some(), "a priority of INSERT"),
        (settings.is_some() || format_clause.is_some(), "SETTINGS or FORMAT"),
        (has_several_tables, "an INSERT into several tables"),
    ])
}

/// Makes `SET (a, b) = (SELECT …)` a list of the fields of one row.
pub(super) fn spread_subqueries(statement: &mut Statement) -> Result<()> {
    let assignments: Vec<&mut Assignment> = match statement {
        Statement::Update(update) => update.assignments.iter_mut().collect(),
        Statement::Merge(merge) => {
            let updates = merge.clauses.iter_mut().filter_map(|clause| match &mut clause.action {
                MergeAction::Update(update) => Some(&mut update.assignments),
                _ => None,
            });
            updates.flatten().collect()
        }
        _ => vec![],
    };
    for Assignment { target, value } in assignments {
        if let (AssignmentTarget::Tuple(names), Expr::Subquery(subquery)) = (target, &mut *value) {
            select_as_row(subquery, names.len())?;
            *value = Expr::Tuple(
                (0..names.len()).map(|at| call("get_field", vec![value.clone(), text(&format!("c{at}"))])).collect(),
            );
        }
    }
    Ok(())
}

/// The options of `COPY` and `CREATE EXTERNAL TABLE` that DataFusion takes and does not follow.
pub(crate) fn check_file_options(state: &SessionState, statement: &DataFusionStatement) -> Result<()> {
    let (options, is_reading) = match statement {
        DataFusionStatement::CopyTo(copy) => {
            if let Some(format) =
                copy.stored_as.as_ref().filter(|format| state.get_file_format_factory(format).is_none())
            {
                return plan_err!("there is no file format {format}");
            }
            (&copy.options, false)
        }
        DataFusionStatement::CreateExternalTable(create) => (&create.options, true),
        _ => return Ok(()),
    };
    let mut seen = HashSet::new();
    for (key, value) in options {
        let key = key.to_ascii_lowercase();
        let name = key.strip_prefix("format.").unwrap_or(&key);
        let is_time_format = ["date", "time"].iter().any(|start| name.starts_with(start)) && name.ends_with("_format");
        if is_reading && (is_time_format || name.starts_with("null_")) {
            return not_impl_err!(
                "an external table is not read with {key}; use FROM 'path' (null => …, date_format => …)"
            );
        } else if is_time_format && !matches!(value, Value::SingleQuotedString(format) if format.contains('%')) {
            return plan_err!("{key} takes a pattern such as '%Y-%m-%d', not {value}");
        } else if !seen.insert(name.to_owned()) {
            return plan_err!("the option {key} is given twice");
        }
    }
    Ok(())
}
