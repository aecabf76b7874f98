//! `FROM 'path' [(name => value, …)]`, where `serac.file_tables` allows it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, ObjectName, TableFactor, UnaryOperator, Value, VisitMut,
};
use itertools::Itertools;

use super::parser::{SqlParser, dialect, tokenize};
use super::walk::{Part, each_part_of};
use crate::functions::table_in_folder;
use crate::load::FileOptions;
use crate::runtime::SeracOptions;

/// A path and its options.
type Source = (String, Vec<FunctionArg>);

/// Opens the files that `statement` names. `state` is the statement's own copy.
pub(super) async fn open_files(state: &mut SessionState, statement: &mut impl VisitMut) -> Result<()> {
    let mut sources = vec![];
    each_part_of(statement, &mut |part| {
        if let Part::Relation(relation) = part {
            sources.extend(source_of(relation))
        }
    })?;
    if sources.is_empty() || !SeracOptions::of(state.config_options()).file_tables {
        return Ok(());
    }
    let mut tables = HashMap::new();
    for (path, arguments) in sources.into_iter().unique().collect_vec() {
        if !state.schema_for_ref(TableReference::bare(path.as_str())).is_ok_and(|schema| schema.table_exist(&path)) {
            let table = open(state, &path, options(state, &arguments)?).await?;
            tables.insert((path, arguments), table);
        }
    }
    state.register_relation_planner(Arc::new(FileTables(tables)))
}

pub(super) fn path_of(name: &ObjectName) -> Option<&str> {
    let name = name.0.iter().exactly_one().ok()?.as_ident()?;
    (name.quote_style == Some('\'')).then_some(&name.value)
}

fn source_of(relation: &TableFactor) -> Option<Source> {
    let TableFactor::Table { name, args, .. } = relation else { return None };
    Some((path_of(name)?.into(), args.as_ref().map(|own| own.args.clone()).unwrap_or_default()))
}

fn options(state: &SessionState, arguments: &[FunctionArg]) -> Result<FileOptions> {
    let mut options = FileOptions::default();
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
        if name.eq_ignore_ascii_case("types") {
            let dialect = dialect(state)?;
            let mut parser = SqlParser::new(state, dialect.as_ref(), tokenize(state, dialect.as_ref(), &value)?)?;
            let fields = parser.list(|parser| parser.name().and_then(|name| parser.column(name, 1)))?;
            parser.end()?;
            if let Some(twice) = fields.iter().map(|field| field.name.to_lowercase()).duplicates().next() {
                return plan_err!("types names the column \"{twice}\" twice");
            }
            if fields.iter().any(|field| field.required || field.write_default.is_some() || field.doc.is_some()) {
                return plan_err!("types takes names and types, and no NOT NULL, DEFAULT or COMMENT");
            }
            options.types =
                fields.iter().map(|field| (field.name.clone(), field.to_arrow().data_type().clone())).collect();
        }
    }
    Ok(options)
}

async fn open(state: &SessionState, path: &str, options: FileOptions) -> Result<Arc<dyn TableProvider>> {
    if options.is_empty()
        && let Some(table) = table_in_folder(state, path).await?
    {
        return Ok(table);
    }
    crate::load::open(state, path, options).await
}

#[derive(Debug)]
struct FileTables(HashMap<Source, Arc<dyn TableProvider>>);

impl RelationPlanner for FileTables {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let found = source_of(&relation).and_then(|source| self.0.get_key_value(&source));
        let (Some(((path, _), table)), TableFactor::Table { alias, .. }) = (found, &relation) else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let scan =
            LogicalPlanBuilder::scan(TableReference::bare(path.as_str()), provider_as_source(Arc::clone(table)), None)?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(scan.build()?, alias.clone()).into()))
    }
}
