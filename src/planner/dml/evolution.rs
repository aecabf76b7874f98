//! The source's columns that a MERGE adds to its table, or leaves unused.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Column, Result, internal_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::statement::{Assignment, RowLevelStatement, Values};
use crate::iceberg::same_name;
use crate::planner::tree::{any_part, subquery_of};
use crate::scan::IcebergProvider;

impl RowLevelStatement {
    /// With a target that has each column which `*` takes from the source, or which is set to the source's of its name.
    pub(crate) fn with_evolution(self) -> Result<Self> {
        let (Some((_, table)), Some(source)) = (Self::table_of(&self.target), &self.source) else {
            return internal_err!("schema evolution needs an Iceberg table and a source");
        };
        let (fields, mut incoming) = (source.schema().fields(), vec![]);
        for clause in &self.clauses {
            let Values::Given(assignments) = &clause.values else {
                incoming.extend(fields.iter().cloned());
                continue;
            };
            for Assignment { path, value } in assignments {
                let Some(field) = same_name(fields, |field| field.name(), &path[0]) else { continue };
                let is_copied = value
                    .as_ref()
                    .and_then(Expr::try_as_col)
                    .is_some_and(|column| column.name == *field.name() && source.schema().has_column(column));
                if is_copied || table.planned.metadata.schema().find(path).is_err() {
                    incoming.extend(
                        only_path(field, &path[1..]).map(|part| part.as_ref().clone().with_name(&path[0]).into()),
                    );
                }
            }
        }
        let evolved = table.evolved_for(incoming)?;
        self.on_table(evolved)
    }

    /// With another provider for its target.
    pub(super) fn on_table(self, table: IcebergProvider) -> Result<Self> {
        let Some((scan, _)) = Self::table_of(&self.target) else {
            return internal_err!("the target is not an Iceberg table");
        };
        let mut target = LogicalPlanBuilder::scan(scan.table_name.clone(), provider_as_source(Arc::new(table)), None)?;
        if let LogicalPlan::SubqueryAlias(alias) = &self.target {
            target = target.alias(alias.alias.clone())?;
        }
        Ok(Self { target: target.build()?, ..self })
    }

    /// Those that a `*` passes over, and that nothing else in the statement reads.
    pub(super) fn unused_source_columns(&self, table: &IcebergProvider) -> Vec<String> {
        let has_star = self.clauses.iter().any(|clause| matches!(clause.values, Values::FromSource));
        let Some(source) = self.source.as_ref().filter(|_| has_star) else { return vec![] };
        let values = self.clauses.iter().flat_map(|clause| match &clause.values {
            Values::Given(assignments) => assignments.as_slice(),
            Values::FromSource => &[],
        });
        let conditions = self.clauses.iter().flat_map(|clause| &clause.condition).chain(&self.condition);
        let mut used = HashSet::<Column>::new();
        for expr in values.flat_map(|assignment| &assignment.value).chain(conditions) {
            any_part(expr, |part| {
                used.extend(part.try_as_col().cloned());
                let outer = subquery_of(part).into_iter().flat_map(|subquery| &subquery.outer_ref_columns);
                used.extend(outer.filter_map(|own| {
                    if let Expr::OuterReferenceColumn(_, column) = own { Some(column.clone()) } else { None }
                }));
                false
            });
        }
        let is_unused = |column: &Column| {
            !used.contains(column) && same_name(table.columns(), |own| &own.name, &column.name).is_none()
        };
        source.schema().columns().into_iter().filter(is_unused).map(|column| column.name).collect()
    }
}

/// `field` with nothing in it but the field at `path`.
fn only_path(field: &FieldRef, path: &[String]) -> Option<FieldRef> {
    let Some((name, rest)) = path.split_first() else { return Some(Arc::clone(field)) };
    let DataType::Struct(children) = field.data_type() else { return None };
    let child = only_path(children.find(name)?.1, rest)?;
    Some(field.as_ref().clone().with_data_type(DataType::Struct(vec![child].into())).into())
}
