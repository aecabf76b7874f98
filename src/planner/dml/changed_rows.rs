//! DELETE, UPDATE and MERGE, as a query for the rows that change.
//!
//! ```text
//! Delete, Update or Merge
//!   Projection: file id, position, action, new values
//!     Filter: some clause applies
//!       Projection: *, the first clause that applies        (MERGE only)
//!         Join: source, target  |  Filter: WHERE
//!           TableScan: the target, with file id and position
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, Result, ScalarValue, internal_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, TableScan, ident, lit};
use itertools::Itertools;

use super::assignments::{default_of, value_for};
use super::statement::{Clause, RowLevelStatement, When};
use crate::iceberg::{Field, RowLevelKind, Type, reserved};
use crate::ops::{Action, ChangedRows, OperationNode, RowLevelOperation};
use crate::planner::tree::each_part;
use crate::scan::IcebergProvider;

impl RowLevelStatement {
    pub(super) fn table_of(target: &LogicalPlan) -> Option<(&TableScan, &IcebergProvider)> {
        match target {
            LogicalPlan::SubqueryAlias(alias) if matches!(*alias.input, LogicalPlan::TableScan(_)) => {
                Self::table_of(&alias.input)
            }
            LogicalPlan::TableScan(scan)
                if scan.filters.is_empty() && scan.fetch.is_none() && scan.projection.is_none() =>
            {
                IcebergProvider::of(scan.source.as_ref()).map(|table| (scan, table))
            }
            _ => None,
        }
    }

    pub(crate) fn plan(self) -> Result<LogicalPlan> {
        self.node().map(Into::into)
    }

    pub(super) fn node(self) -> Result<OperationNode> {
        let Some((scan, table)) = Self::table_of(&self.target) else {
            return internal_err!("the target is not an Iceberg table");
        };
        let [file, position, has_source, clause, action] =
            ["file", "position", "has_source", "clause", "action"].map(|role| self.unused_name(role));
        let hidden = [
            Field::required(reserved::FILE_ID, &file, Type::Long),
            Field::required(reserved::POSITION, &position, Type::Long),
        ];
        let mut target = LogicalPlanBuilder::scan(
            scan.table_name.clone(),
            provider_as_source(Arc::new(table.with_columns(hidden))),
            None,
        )?;
        if let LogicalPlan::SubqueryAlias(alias) = &self.target {
            target = target.alias(alias.alias.clone())?;
        }
        let own = |name: &str| Expr::Column(Column::new(self.target.schema().qualified_field(0).0.cloned(), name));
        let mut rows = self.join(target, &has_source)?;
        let values = self.clauses.iter().map(|clause| self.resolve(clause, table, rows.schema()));
        let values: Vec<_> = values.try_collect()?;
        self.check_clauses(&values)?;
        if self.limit.is_some() {
            rows = rows.limit(0, self.limit)?;
        }
        if self.kind == RowLevelKind::Merge {
            let chosen = self.first_applicable_clause(ident(&has_source).is_null(), own(&file).is_null());
            rows = with_column(rows, chosen.alias(&clause))?.filter(ident(&clause).is_not_null())?;
        }

        let set_by = |action| self.clauses.iter().zip(&values).filter(move |(clause, _)| clause.action == action);
        let assigned = set_by(Action::Update)
            .flat_map(|(_, values)| values)
            .map(|(column, _)| *column)
            .sorted()
            .dedup()
            .collect_vec();
        let carried = self.carried_columns(table, &assigned);
        let given = match set_by(Action::Insert).next() {
            Some(_) => (0..table.columns().len()).collect(),
            None => [&assigned[..], &carried].concat(),
        };
        let by_clause = |values: Vec<Expr>| match values.iter().all_equal_value() {
            Ok(same) => same.clone(),
            _ => Expr::Case(Case::new(
                Some(ident(&clause).into()),
                values.into_iter().zip(0i32..).map(|(value, at)| (lit(at).into(), value.into())).collect(),
                None,
            )),
        };
        let mut output = vec![
            own(&file),
            own(&position),
            by_clause(self.clauses.iter().map(|clause| lit(clause.action as i8)).collect()).alias(action),
        ];
        for column in &given {
            let field = &table.columns()[*column];
            let value = |(clause, values): (&Clause, &Vec<(usize, Expr)>)| {
                let fallback = match clause.action {
                    Action::Update if assigned.contains(column) || carried.contains(column) => Some(own(&field.name)),
                    Action::Insert => Some(default_of(table, &field.name)),
                    _ => None,
                };
                let value = values.iter().find(|(set, _)| set == column).map(|(_, value)| value.clone()).or(fallback);
                value_for(table, value.unwrap_or(lit(ScalarValue::Null)), field, rows.schema())
            };
            output.push(
                by_clause(self.clauses.iter().zip(&values).map(value).try_collect()?)
                    .alias(self.unused_name(&format!("value_{column}"))),
            );
        }
        let input = rows.project(output)?.build()?;
        // As in Spark: if every match deletes its row, their order cannot matter.
        let only_deletes = self
            .clauses
            .iter()
            .filter(|clause| clause.when == When::Matched)
            .all(|clause| clause.action == Action::Delete && clause.condition.is_none());
        let rows = ChangedRows { given, assigned, carried, allows_repeats: only_deletes };
        let operation = RowLevelOperation {
            kind: self.kind,
            rows,
            mode: self.mode,
            unused_columns: self.unused_source_columns(table),
        };
        OperationNode::new(operation, scan.table_name.clone(), table, Some(input))
    }

    /// The narrow columns that the condition has read, and that an update leaves as they are.
    fn carried_columns(&self, table: &IcebergProvider, assigned: &[usize]) -> Vec<usize> {
        let read = self.condition.iter().filter(|_| !assigned.is_empty()).flat_map(Expr::column_refs);
        let is_narrow = |column: &usize| {
            let of = &table.columns()[*column].field_type;
            matches!(of, Type::Int | Type::Long | Type::Date | Type::Timestamp { .. } | Type::Decimal { .. })
        };
        let own = read
            .filter(|column| column.relation.is_some())
            .filter_map(|column| self.target.schema().maybe_index_of_column(column));
        own.filter(|column| *column < table.columns().len() && is_narrow(column) && !assigned.contains(column))
            .sorted()
            .dedup()
            .collect()
    }

    /// The source is on the left, where DataFusion builds its hash table unless it knows better.
    fn join(&self, target: LogicalPlanBuilder, has_source: &str) -> Result<LogicalPlanBuilder> {
        let condition = self.condition.clone().unwrap_or(lit(true));
        let Some(source) = self.source.clone().map(LogicalPlanBuilder::from) else { return target.filter(condition) };
        if self.kind != RowLevelKind::Merge {
            return source.cross_join(target.build()?)?.filter(condition);
        }
        let has = |when| self.clauses.iter().any(|clause| clause.when == when);
        let source = with_column(source, lit(true).alias(has_source))?;
        match (has(When::OnlyInSource), has(When::OnlyInTarget)) {
            (false, false) => source.cross_join(target.build()?)?.filter(condition),
            (true, false) => source.join_on(target.build()?, JoinType::Left, [condition]),
            (false, true) => source.join_on(target.build()?, JoinType::Right, [condition]),
            (true, true) => source.join_on(target.build()?, JoinType::Full, [condition]),
        }
    }

    /// Nested, so that a clause's condition meets only the rows of its own kind.
    fn first_applicable_clause(&self, lacks_source: Expr, lacks_target: Expr) -> Expr {
        let first_of = |when| {
            let own = self.clauses.iter().zip(0i32..).filter(|(clause, _)| clause.when == when);
            let branches = own
                .map(|(clause, at)| (clause.condition.clone().unwrap_or(lit(true)).into(), lit(at).into()))
                .collect_vec();
            Box::new(if branches.is_empty() {
                lit(ScalarValue::Int32(None))
            } else {
                Expr::Case(Case::new(None, branches, None))
            })
        };
        let unmatched = vec![
            (lacks_target.into(), first_of(When::OnlyInSource)),
            (lacks_source.into(), first_of(When::OnlyInTarget)),
        ];
        Expr::Case(Case::new(None, unmatched, Some(first_of(When::Matched))))
    }

    fn check_clauses(&self, values: &[Vec<(usize, Expr)>]) -> Result<()> {
        if self.clauses.is_empty() {
            return plan_err!("MERGE needs at least one WHEN clause");
        }
        for (index, clause) in self.clauses.iter().enumerate() {
            if self.clauses[..index].iter().any(|earlier| earlier.when == clause.when && earlier.condition.is_none()) {
                return plan_err!(
                    "WHEN clause {} can never apply: an earlier one of its kind has no condition",
                    index + 1
                );
            }
            if (clause.when == When::OnlyInSource) != (clause.action == Action::Insert) {
                return plan_err!("INSERT goes with WHEN NOT MATCHED, and UPDATE and DELETE with the other clauses");
            }
            let (absent, keywords) = match (clause.when, &self.source) {
                (When::OnlyInSource, _) => (self.target.schema(), "NOT MATCHED has no target row"),
                (When::OnlyInTarget, Some(source)) => (source.schema(), "NOT MATCHED BY SOURCE has no source row"),
                _ => continue,
            };
            for expr in values[index].iter().map(|(_, value)| value).chain(&clause.condition) {
                each_part(expr, &mut |part| match part {
                    Expr::Column(column)
                        if absent.iter().any(|(qualifier, field)| {
                            qualifier == column.relation.as_ref() && *field.name() == column.name
                        }) =>
                    {
                        plan_err!("WHEN {keywords}, so it cannot use {column}")
                    }
                    _ => Ok(TreeNodeRecursion::Continue),
                })?;
            }
        }
        Ok(())
    }

    pub(super) fn unused_name(&self, role: &str) -> String {
        let is_used = |name: &str| {
            self.source.iter().chain([&self.target]).any(|plan| plan.schema().has_column_with_unqualified_name(name))
        };
        let mut name = format!("__{role}");
        while is_used(&name) {
            name.push('_');
        }
        name
    }
}

fn with_column(rows: LogicalPlanBuilder, column: Expr) -> Result<LogicalPlanBuilder> {
    let columns = rows.schema().columns().into_iter().map(Expr::Column).chain([column]).collect_vec();
    rows.project(columns)
}
