//! `_file`, `_pos`, `_row_id` and `_last_updated_sequence_number`.
//!
//! DataFusion has no hidden columns. So a table gets those that the statement names, and the
//! wildcards over it get an `EXCLUDE`.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, TableReference, not_impl_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName, Select, SelectItem,
    SelectItemQualifiedWildcardKind, Statement, TableFactor, TableWithJoins, VisitorMut, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::walk::{Part, each_part_of, walk};
use super::words::normalize;
use crate::iceberg::reserved;
use crate::planner::find_iceberg_table;
use crate::scan::IcebergProvider;

/// `state` is the statement's own copy.
pub(super) async fn expose(state: &mut SessionState, statement: &mut Statement) -> Result<()> {
    let mut names = HashSet::new();
    each_part_of(statement, &mut |part| match part {
        Part::Value(Expr::Identifier(name)) => names.extend([normalize(state, name)]),
        Part::Value(Expr::CompoundIdentifier(parts)) => names.extend(parts.last().map(|name| normalize(state, name))),
        _ => {}
    })?;
    let wanted = reserved::metadata_columns().into_iter().filter(|column| names.contains(&column.name)).collect_vec();
    if wanted.is_empty() {
        return Ok(());
    }
    let folds = state.config_options().sql_parser.enable_ident_normalization;
    let (tables, ctes) = resolve_table_references(&DataFusionStatement::Statement(statement.clone().into()), folds)?;
    let mut extended = ExtendedTables { tables: HashMap::new(), folds };
    for name in tables.into_iter().filter(|name| !ctes.contains(name)) {
        if let Some(table) = find_iceberg_table(state, &name).await? {
            let free = wanted.iter().filter(|column| table.columns().iter().all(|own| own.name != column.name));
            extended.tables.insert(name, table.with_columns(free.cloned()));
        }
    }
    walk(statement, &mut extended)?;
    state.register_relation_planner(Arc::new(extended))
}

#[derive(Debug)]
struct ExtendedTables {
    tables: HashMap<TableReference, IcebergProvider>,
    folds: bool,
}

impl ExtendedTables {
    fn table_of(&self, relation: &TableFactor) -> Option<(&TableReference, &IcebergProvider)> {
        let TableFactor::Table { name, args: None, .. } = relation else { return None };
        self.tables.get_key_value(&object_name_to_table_reference(name.clone(), self.folds).ok()?)
    }

    fn exclude(&self, relation: &TableFactor, options: &mut WildcardAdditionalOptions) {
        let Some((_, table)) = self.table_of(relation) else { return };
        let mut excluded = match options.opt_exclude.take() {
            Some(ExcludeSelectItem::Single(name)) => vec![name],
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => vec![],
        };
        excluded.extend(
            table.fields()[table.columns().len()..]
                .iter()
                .map(|column| ObjectName::from(vec![Ident::new(&column.name)])),
        );
        excluded.extend(
            options
                .opt_except
                .take()
                .into_iter()
                .flat_map(|except| [vec![except.first_element], except.additional_elements].concat())
                .map(|name| vec![name].into()),
        );
        options.opt_exclude =
            (!excluded.is_empty()).then(|| ExcludeSelectItem::Multiple(excluded.into_iter().unique().collect()));
    }
}

impl VisitorMut for ExtendedTables {
    type Break = DataFusionError;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<DataFusionError> {
        let relations = select.from.iter().flat_map(relations).collect_vec();
        let is_extended = |relation: &&TableFactor| {
            self.table_of(relation).is_some_and(|(_, table)| table.fields().len() > table.columns().len())
        };
        if !relations.iter().any(is_extended) {
            return ControlFlow::Continue(());
        }
        let mut items = Vec::new();
        for mut item in std::mem::take(&mut select.projection) {
            match (&mut item, relations.as_slice()) {
                (SelectItem::Wildcard(options), [only]) => self.exclude(only, options),
                (SelectItem::Wildcard(options), _) => {
                    let names: Option<Vec<_>> = relations.iter().map(|relation| qualifier(relation)).collect();
                    let Some(names) =
                        names.filter(|_| !select.from.iter().any(merges_columns) && options.to_string().is_empty())
                    else {
                        return ControlFlow::Break(not_impl_datafusion_err!(
                            "with a metadata column, write this join's * as t.* for each table t"
                        ));
                    };
                    for (name, relation) in names.into_iter().zip(&relations) {
                        let mut options = options.clone();
                        self.exclude(relation, &mut options);
                        items.push(SelectItem::QualifiedWildcard(
                            SelectItemQualifiedWildcardKind::ObjectName(name),
                            options,
                        ));
                    }
                    continue;
                }
                (SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options), _) => {
                    let last = |name: &ObjectName| {
                        name.0.last().and_then(|part| part.as_ident()).map(|part| part.value.to_ascii_lowercase())
                    };
                    let named = relations
                        .iter()
                        .filter(|relation| qualifier(relation).is_some_and(|own| last(&own) == last(name)));
                    named.for_each(|relation| self.exclude(relation, options));
                }
                _ => {}
            }
            items.push(item);
        }
        select.projection = items;
        ControlFlow::Continue(())
    }
}

impl RelationPlanner for ExtendedTables {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (Some((name, table)), TableFactor::Table { alias, .. }) = (self.table_of(&relation), &relation) else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let scan =
            LogicalPlanBuilder::scan(name.clone(), provider_as_source(Arc::new(table.clone())), None)?.build()?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(scan, alias.clone()).into()))
    }
}

fn relations(from: &TableWithJoins) -> Vec<&TableFactor> {
    let flattened =
        std::iter::once(&from.relation).chain(from.joins.iter().map(|join| &join.relation)).flat_map(|relation| {
            match relation {
                TableFactor::NestedJoin { table_with_joins, alias: None } => relations(table_with_joins),
                other => vec![other],
            }
        });
    flattened.collect()
}

fn qualifier(relation: &TableFactor) -> Option<ObjectName> {
    match relation {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(vec![alias.name.clone()].into())
        }
        TableFactor::Table { name, args: None, .. } => Some(name.clone()),
        _ => None,
    }
}

/// Whether `*` may be other than each table's columns in turn.
fn merges_columns(from: &TableWithJoins) -> bool {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    from.joins.iter().any(|join| match &join.join_operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
        | CrossJoin(on) => {
            matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural)
        }
        _ => true,
    })
}
