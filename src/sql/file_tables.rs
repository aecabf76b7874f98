//! `FROM 'path' [(name => value, …)]`, where `serac.file_tables` allows it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{FieldRef, Fields};
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, ObjectName, Statement, TableFactor, UnaryOperator, Value,
};
use itertools::Itertools;

use super::file_uses::{Receivers, columns_if_empty};
use super::parser::{SqlParser, dialect, tokenize};
use super::walk::{Part, each_part_of};
use crate::functions::table_in_folder;
use crate::iceberg::Field;
use crate::load::{FileOptions, is_standard_input};
use crate::runtime::SeracOptions;

const FORMATS: [&str; 3] = ["parquet", "csv", "json"];

/// A path, its options, and the format that the way of naming it gives.
type Source = (String, Vec<FunctionArg>, Option<&'static str>);

/// Opens the files that `statement` names. `state` is the statement's own copy. With `is_kept`, a query's rows replace something.
pub(super) async fn open_files(
    state: &mut SessionState,
    statement: &mut Statement,
    is_kept: bool,
) -> Result<FileTables> {
    let mut sources = vec![];
    each_part_of(statement, &mut |part| {
        if let Part::Relation(relation) = part {
            sources.extend(source_of(relation).map(|source| (source, relation.clone())))
        }
    })?;
    if sources.is_empty() || !SeracOptions::of(state.config_options()).file_tables {
        return Ok(FileTables::default());
    }
    let mut tables = HashMap::new();
    for (source @ (path, arguments, format), relation) in sources.iter().unique_by(|(source, _)| source).collect_vec() {
        let TableFactor::Table { name, .. } = relation else { continue };
        let name = object_name_to_table_reference(name.clone(), true)?;
        let is_taken = state.table_functions().contains_key(name.table())
            || state.schema_for_ref(name.clone()).is_ok_and(|schema| schema.table_exist(name.table()));
        if !is_taken {
            let mut options = options(state, arguments, *format)?;
            options.columns_if_empty = columns_if_empty(state, statement, relation).await?.filter(|_| !is_kept);
            let receivers = Receivers::of_file(state, statement, relation).await?;
            options.stored_as_text = receivers.of_text();
            let mut table = open(state, path, options.clone()).await?;
            let by_place = receivers.text_by_place(table.schema().fields());
            if matches!(statement, Statement::Insert(_)) && !by_place.is_empty() {
                options.stored_as_text.extend(by_place);
                table = open(state, path, options).await?;
            }
            tables.insert(source.clone(), table);
        }
    }
    let tables = FileTables(tables);
    state.register_relation_planner(Arc::new(tables.clone())).map(|()| tables)
}

pub(super) fn path_of(name: &ObjectName) -> Option<&str> {
    let name = name.0.iter().exactly_one().ok()?.as_ident()?;
    (name.quote_style == Some('\'')).then_some(&name.value)
}

/// `'path'`, `read_csv('path')`, or Spark's ``csv.`path` ``.
fn source_of(relation: &TableFactor) -> Option<Source> {
    let TableFactor::Table { name, args, .. } = relation else { return None };
    let arguments = args.as_ref().map_or(&[][..], |own| &own.args);
    let format_in = |word: &str| FORMATS.into_iter().find(|format| format.eq_ignore_ascii_case(word));
    match (name.0.iter().map(|part| part.as_ident()).collect::<Option<Vec<_>>>()?.as_slice(), arguments) {
        ([path], _) if path.quote_style == Some('\'') => Some((path.value.clone(), arguments.into(), None)),
        ([format, path], []) if path.quote_style == Some('`') => {
            Some((path.value.clone(), vec![], Some(format_in(&format.value)?)))
        }
        ([function], [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(path))), options @ ..]) => {
            let format = format_in(function.value.to_ascii_lowercase().strip_prefix("read_")?)?;
            Some((path.value.clone().into_string()?, options.into(), Some(format)))
        }
        _ => None,
    }
}

fn options(state: &SessionState, arguments: &[FunctionArg], format: Option<&str>) -> Result<FileOptions> {
    let mut options = FileOptions::default();
    format.iter().try_for_each(|format| options.set("format", format))?;
    for argument in arguments {
        let (name, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name.to_string(), value),
            FunctionArg::ExprNamed { name, arg: FunctionArgExpr::Expr(value), .. } => (name.to_string(), value),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right })) => {
                (left.to_string(), right.as_ref())
            }
            other => return plan_err!("a file option is written name => value, not {other}"),
        };
        let value = match value {
            Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => text.clone(),
            Expr::Value(literal) if matches!(literal.value, Value::Number(..) | Value::Boolean(_)) => {
                literal.to_string()
            }
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Value(_)) => value.to_string(),
            // Such as `format => csv`.
            Expr::Identifier(word) if word.quote_style.is_none() => word.value.clone(),
            other => {
                return plan_err!(
                    "the file option {name} takes one text in single quotes, a number, true or false, not {other}"
                );
            }
        };
        options.set(&name, &value)?;
        if let name @ ("types" | "columns") = name.to_ascii_lowercase().as_str() {
            let dialect = dialect(state)?;
            let mut parser = SqlParser::new(state, dialect.as_ref(), tokenize(state, dialect.as_ref(), &value)?)?;
            let fields = parser.list(|parser| parser.name().and_then(|name| parser.column(name, 1)))?;
            parser.end()?;
            if let Some(twice) = fields.iter().map(|field| field.name.to_lowercase()).duplicates().next() {
                return plan_err!("{name} names the column \"{twice}\" twice");
            }
            if !fields.iter().all(Field::is_bare) {
                return plan_err!("{name} takes names and types, and no NOT NULL, DEFAULT or COMMENT");
            }
            options.types =
                fields.iter().map(|field| (field.name.clone(), field.to_arrow().data_type().clone())).collect();
        }
    }
    Ok(options)
}

async fn open(state: &SessionState, path: &str, options: FileOptions) -> Result<Arc<dyn TableProvider>> {
    if options.is_empty()
        && !is_standard_input(path)
        && let Some(table) = table_in_folder(state, path).await?
    {
        return Ok(table);
    }
    crate::load::open(state, path, options).await
}

#[derive(Clone, Debug, Default)]
pub(super) struct FileTables(HashMap<Source, Arc<dyn TableProvider>>);

impl FileTables {
    pub(super) fn columns_of(&self, relation: &TableFactor) -> Option<Fields> {
        Some(self.0.get(&source_of(relation)?)?.schema().fields().clone())
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = FieldRef> {
        self.0.values().flat_map(|table| table.schema().fields().to_vec())
    }
}

impl RelationPlanner for FileTables {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let found = source_of(&relation).and_then(|source| self.0.get_key_value(&source));
        let (Some(((path, ..), table)), TableFactor::Table { alias, .. }) = (found, &relation) else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let scan =
            LogicalPlanBuilder::scan(TableReference::bare(path.as_str()), provider_as_source(Arc::clone(table)), None)?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(scan.build()?, alias.clone()).into()))
    }
}
