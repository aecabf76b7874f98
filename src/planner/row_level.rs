//! DELETE, UPDATE and MERGE, as a query for the rows that change.
//!
//! ```text
//! Dml(insert into a sink)
//!   Projection: file id, position, action, new values
//!     Filter: some clause applies
//!       Projection: *, the first clause that applies        (MERGE only)
//!         Join: source, target  |  Filter: WHERE
//!           TableScan: the target, with file id and position
//! ```

use std::sync::Arc;

use datafusion::arrow::compute::can_cast_types;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, internal_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::functions::encoding::expr_fn::decode;
use datafusion::functions::string::expr_fn::replace;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{
    Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, TableScan, cast, ident, lit,
};
use itertools::Itertools;

use super::sink::{Operation, Sink};
use crate::exec::Action;
use crate::scan::IcebergTable;
use crate::table::{Field, Type, reserved};

pub(crate) struct RowLevelStatement {
    /// `delete`, `update` or `merge`.
    pub(crate) statement: &'static str,
    /// A scan of the table, perhaps under an alias.
    pub(crate) target: LogicalPlan,
    pub(crate) source: Option<LogicalPlan>,
    /// `WHERE` or `ON`.
    pub(crate) condition: Option<Expr>,
    pub(crate) limit: Option<usize>,
    pub(crate) clauses: Vec<Clause>,
}

pub(crate) struct Clause {
    pub(crate) when: When,
    pub(crate) condition: Option<Expr>,
    pub(crate) action: Action,
    /// By the index of the table's column.
    pub(crate) values: Vec<(usize, Expr)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum When {
    Matched,
    OnlyInSource,
    OnlyInTarget,
}

impl Clause {
    pub(crate) fn column_index(table: &IcebergTable, name: &str) -> Result<usize> {
        let id = table.planned.metadata.schema().find(&[name.into()])?.id;
        Ok(table.columns().iter().take_while(|field| field.id != id).count())
    }
}

impl RowLevelStatement {
    pub(crate) fn table_of(target: &LogicalPlan) -> Option<(&TableScan, &IcebergTable)> {
        match target {
            LogicalPlan::SubqueryAlias(alias) if matches!(*alias.input, LogicalPlan::TableScan(_)) => {
                Self::table_of(&alias.input)
            }
            LogicalPlan::TableScan(scan)
                if scan.filters.is_empty() && scan.fetch.is_none() && scan.projection.is_none() =>
            {
                IcebergTable::of(scan.source.as_ref()).map(|table| (scan, table))
            }
            _ => None,
        }
    }

    pub(crate) fn plan(self) -> Result<LogicalPlan> {
        let Some((scan, table)) = Self::table_of(&self.target) else {
            return internal_err!("the target is not an Iceberg table");
        };
        self.check_clauses(table)?;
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
        if self.limit.is_some() {
            rows = rows.limit(0, self.limit)?;
        }
        if self.statement == "merge" {
            let chosen = self.first_applicable_clause(ident(&has_source).is_null(), own(&file).is_null());
            rows = with_column(rows, chosen.alias(&clause))?.filter(ident(&clause).is_not_null())?;
        }

        let set_by = |action| self.clauses.iter().filter(move |clause| clause.action == action);
        let assigned = set_by(Action::Update)
            .flat_map(|clause| &clause.values)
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
            let value = |clause: &Clause| {
                let fallback = match clause.action {
                    Action::Update if assigned.contains(column) || carried.contains(column) => Some(own(&field.name)),
                    Action::Insert => table.get_column_default(&field.name).cloned(),
                    _ => None,
                };
                let value =
                    clause.values.iter().find(|(set, _)| set == column).map(|(_, value)| value.clone()).or(fallback);
                assignable(value.unwrap_or(lit(ScalarValue::Null)), field, rows.schema())
            };
            output.push(
                by_clause(self.clauses.iter().map(value).try_collect()?)
                    .alias(self.unused_name(&format!("value_{column}"))),
            );
        }
        let input = rows.project(output)?.build()?;
        let operation = Operation::RowLevel {
            statement: self.statement,
            given,
            assigned,
            carried,
            allows_repeats: self.statement == "delete",
        };
        Ok(Sink::plan(scan.table_name.clone(), table, operation, input))
    }

    /// The narrow columns that the condition has read, and that an update leaves as they are.
    fn carried_columns(&self, table: &IcebergTable, assigned: &[usize]) -> Vec<usize> {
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
        if self.statement != "merge" {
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

    fn check_clauses(&self, table: &IcebergTable) -> Result<()> {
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
            if let Some(column) = clause.values.iter().map(|(column, _)| *column).duplicates().next() {
                return plan_err!("column \"{}\" is given a value twice", table.columns()[column].name);
            }
            let (absent, keywords) = match (clause.when, &self.source) {
                (When::OnlyInSource, _) => (self.target.schema(), "NOT MATCHED has no target row"),
                (When::OnlyInTarget, Some(source)) => (source.schema(), "NOT MATCHED BY SOURCE has no source row"),
                _ => continue,
            };
            for expr in clause.values.iter().map(|(_, value)| value).chain(&clause.condition) {
                expr.apply(|part| match part {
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

    fn unused_name(&self, role: &str) -> String {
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
        (DataType::List(from) | DataType::Map(from, _), DataType::List(to) | DataType::Map(to, _)) => {
            check_no_field_is_lost(from.data_type(), to.data_type())
        }
        _ => Ok(()),
    }
}
