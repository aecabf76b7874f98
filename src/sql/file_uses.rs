//! What a statement expects of a file that it reads.

use datafusion::arrow::datatypes::Fields;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{Expr, MergeClauseKind, SelectItem, SetExpr, Statement, TableFactor};
use itertools::Itertools;

use super::table_names::changed_table;
use super::walk::{Part, each_part_of};
use super::words::normalize;
use crate::iceberg::Type;
use crate::planner::find_iceberg_table;

/// The columns that a statement fills, in its order, each with whether it holds text.
#[derive(Default)]
pub(super) struct Receivers(Vec<(String, bool)>);

impl Receivers {
    async fn of(state: &SessionState, statement: &Statement) -> Result<Self> {
        let Some(name) = changed_table(statement) else { return Ok(Self::default()) };
        let table = find_iceberg_table(state, &object_name_to_table_reference(name.clone(), true)?).await?;
        let columns = table.iter().flat_map(|table| table.columns());
        let columns = columns.map(|field| (field.name.clone(), field.field_type == Type::String)).collect_vec();
        let listed = if let Statement::Insert(insert) = statement { &insert.columns[..] } else { &[] };
        let listed = listed.iter().filter_map(|name| Some(normalize(state, name.0.last()?.as_ident()?))).map(|name| {
            let is_text = columns.iter().any(|(own, is_text)| *is_text && own.eq_ignore_ascii_case(&name));
            (name, is_text)
        });
        let listed = listed.collect_vec();
        Ok(Self(if listed.is_empty() { columns } else { listed }))
    }

    /// Those that get a file's rows as they are. Read as a number or date on its way, `1.10` would be stored as `1.1`.
    pub(super) async fn of_file(state: &SessionState, statement: &Statement, file: &TableFactor) -> Result<Self> {
        let is_copied = match statement {
            Statement::Insert(insert) => {
                insert.source.as_ref().and_then(|query| query.body.as_select()).is_some_and(|select| {
                    matches!(select.projection[..], [SelectItem::Wildcard(_), ..])
                        && matches!(&select.from[..], [only] if only.relation == *file)
                })
            }
            Statement::Merge(merge) => merge.source == *file,
            _ => false,
        };
        if is_copied { Self::of(state, statement).await } else { Ok(Self::default()) }
    }

    pub(super) fn of_text(&self) -> Vec<String> {
        self.0.iter().filter(|(_, is_text)| *is_text).map(|(name, _)| name.clone()).collect()
    }

    /// The file's columns that are no text, and meet one of text by their place alone.
    pub(super) fn text_by_place(&self, file: &Fields) -> Vec<String> {
        let is_named = |name: &str| self.0.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
        let is_in_file = |name: &str| file.iter().any(|field| field.name().eq_ignore_ascii_case(name));
        let pairs = file.iter().zip(&self.0).filter(|(field, (name, is_text))| {
            *is_text && !field.data_type().is_string() && !is_named(field.name()) && !is_in_file(name)
        });
        pairs.map(|(field, _)| field.name().clone()).collect()
    }
}

/// The columns that the statement expects of a file, if it would change nothing without rows.
pub(super) async fn columns_if_empty(
    state: &SessionState,
    statement: &mut Statement,
    file: &TableFactor,
) -> Result<Option<Vec<String>>> {
    let is_harmless = match &*statement {
        Statement::Query(query) => matches!(*query.body, SetExpr::Select(_)),
        Statement::Insert(insert) => !insert.overwrite && insert.partitioned.is_none(),
        Statement::Merge(merge) => {
            merge.clauses.iter().all(|clause| clause.clause_kind != MergeClauseKind::NotMatchedBySource)
        }
        _ => false,
    };
    if !is_harmless {
        return Ok(None);
    }
    let alias = if let TableFactor::Table { alias: Some(alias), .. } = file {
        Some(normalize(state, &alias.name))
    } else {
        None
    };
    let (mut names, mut bare, mut relations) = (vec![], vec![], 0);
    let is_merged = matches!(statement, Statement::Merge(merge) if merge.source == *file);
    each_part_of(statement, &mut |part| match part {
        Part::Relation(TableFactor::Table { .. }) => relations += 1,
        Part::Value(Expr::Identifier(name)) => bare.push(normalize(state, name)),
        Part::Value(Expr::CompoundIdentifier(parts)) if Some(normalize(state, &parts[0])) == alias => {
            names.push(normalize(state, &parts[1]))
        }
        Part::Value(Expr::CompoundIdentifier(parts)) => bare.push(normalize(state, &parts[0])),
        _ => {}
    })?;
    // Inside a MERGE's subquery too, the file may be the only table that a bare name can mean.
    if !is_merged && relations <= 1 + usize::from(matches!(statement, Statement::Merge(_))) {
        names.extend(bare);
    }
    let receivers = Receivers::of(state, statement).await?.0.into_iter().map(|(name, _)| name);
    Ok(Some(receivers.chain(names).collect()))
}
