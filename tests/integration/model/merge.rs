//! The statements that join the table to a source: MERGE, UPDATE … FROM and DELETE … USING.

use itertools::Itertools;

use super::expression::{Assignments, Expression, Scope};
use super::predicate::{Predicate, Subqueries};
use super::random::Random;
use super::statement::{Outcome, Statement};
use super::table::{Place, Row, Table};
use super::value::{Type, Value};

/// A source `s` with the table's columns, and the condition that joins it to `t`.
struct Join {
    sql: String,
    rows: Vec<Vec<Value>>,
    on: Predicate,
}

#[derive(Clone, Copy, PartialEq)]
enum When {
    Matched,
    OnlyInSource,
    OnlyInTarget,
}

struct Clause {
    when: When,
    condition: Option<Predicate>,
    /// `None` deletes.
    assignments: Option<Assignments>,
}

pub(super) fn merge(random: &mut Random, table: &mut Table) -> Statement {
    let join = Join::random(random, table);
    let mut kinds = vec![When::Matched, When::Matched, When::Matched, When::OnlyInSource, When::OnlyInSource];
    kinds.extend([When::OnlyInTarget].repeat(random.between(0, 2)));
    let kinds = random.some(kinds, 4);
    let (mut sql, mut clauses) = (format!("MERGE INTO t USING {} ON {}", join.sql, join.on.sql), vec![]);
    for (at, when) in kinds.iter().copied().enumerate() {
        let (words, scope, percent_conditional) = match when {
            When::Matched => ("MATCHED", Scope::joined(table, Subqueries::With), 30),
            When::OnlyInSource => ("NOT MATCHED", Scope::source(table, Subqueries::With), 30),
            When::OnlyInTarget => ("NOT MATCHED BY SOURCE", Scope::new(table, "t", Subqueries::With), 85),
        };
        let needs_condition = kinds[at + 1..].contains(&when);
        let condition = (needs_condition || random.percent(percent_conditional)).then(|| scope.predicate(random, 1));
        let (action, assignments) = action(random, &scope, when);
        let and = condition.as_ref().map(|condition| format!(" AND {}", condition.sql)).unwrap_or_default();
        sql += &format!("\n  WHEN {words}{and} THEN {action}");
        clauses.push(Clause { when, condition, assignments });
    }
    let outcome = join.apply(table, &clauses);
    Statement::new(if matches!(outcome, Outcome::Count(_)) { "MERGE" } else { "MERGE, refused" }, sql, outcome)
}

pub(super) fn update_from(random: &mut Random, table: &mut Table) -> Statement {
    let join = Join::random(random, table);
    let assignments = Scope::joined(table, Subqueries::Without).assignments(random);
    let sql = format!("UPDATE t SET {} FROM {} WHERE {}", assignments.sql(), join.sql, join.on.sql);
    let outcome = join.apply(table, &[Clause { when: When::Matched, condition: None, assignments: Some(assignments) }]);
    Statement::new(
        if matches!(outcome, Outcome::Count(_)) { "UPDATE FROM" } else { "UPDATE FROM, refused" },
        sql,
        outcome,
    )
}

pub(super) fn delete_using(random: &mut Random, table: &mut Table) -> Statement {
    let (join, before) = (Join::random(random, table), table.rows.len());
    table.rows.retain(|row| !join.rows.iter().any(|source| join.on.holds(&[&row.values[..], source].concat())));
    let sql = format!("DELETE FROM t USING {} WHERE {}", join.sql, join.on.sql);
    Statement::new("DELETE USING", sql, Outcome::Count(before - table.rows.len()))
}

fn action(random: &mut Random, scope: &Scope, when: When) -> (String, Option<Assignments>) {
    let columns = scope.table.places().into_iter().filter(|place| place.field_index.is_none()).collect_vec();
    let from_source = |place: &Place| {
        let index = columns.len() + place.index;
        (Expression::new(format!("s.{}", place.name), move |row| row[index].clone()), place.clone())
    };
    let every_column = Some(Assignments(columns.iter().map(from_source).collect()));
    match (when, random.between(0, 9)) {
        (When::OnlyInSource, 0..4) => ("INSERT *".into(), every_column),
        (When::OnlyInSource, _) => {
            let given = scope.table.inserted_columns(random).into_iter().map(|at| &columns[at]);
            let value = |place: &Place| match random.percent(60) {
                true => from_source(place),
                false => (scope.value(random, &place.column), place.clone()),
            };
            let values = given.map(value).collect_vec();
            let names = values.iter().map(|(_, place)| &place.name).join(", ");
            let sql = format!("INSERT ({names}) VALUES ({})", values.iter().map(|(value, _)| &value.sql).join(", "));
            (sql, Some(Assignments(values)))
        }
        (_, 0..3) => ("DELETE".into(), None),
        (When::Matched, 3..5) => ("UPDATE SET *".into(), every_column),
        _ => {
            let assignments = scope.assignments(random);
            (format!("UPDATE SET {}", assignments.sql()), Some(assignments))
        }
    }
}

impl Join {
    fn random(random: &mut Random, table: &mut Table) -> Self {
        let keys = table.primitive_places();
        let key = if random.percent(60) { keys[0].clone() } else { random.pick(&keys) };
        let (sql, rows) = if random.percent(20) {
            let filter = Scope::new(table, "q", Subqueries::Without).selective_predicate(random);
            let rows = table.rows.iter().map(|row| row.values.clone()).filter(|values| filter.holds(values));
            (format!("(SELECT * FROM t AS q WHERE {}) AS s", filter.sql), rows.collect())
        } else {
            let rows = source_rows(random, table, &key);
            let values = rows.iter().map(|row| table.row_sql(row, Type::typed_literal)).join(", ");
            (format!("(VALUES {values}) AS s({})", table.columns.iter().map(|column| &column.name).join(", ")), rows)
        };
        let scope = Scope::joined(table, Subqueries::Without);
        let sides = scope.places.iter().filter(|place| place.column.id == key.column.id).cloned();
        let (target_key, source_key) = sides.collect_tuple().expect("a key on each side");
        let on = Predicate::equality(target_key, source_key);
        Self { sql, rows, on: if random.percent(25) { on.and(scope.predicate(random, 1)) } else { on } }
    }

    fn apply(&self, table: &mut Table, clauses: &[Clause]) -> Outcome {
        let first_clause = |when, input: Vec<Value>| {
            let applies = |clause: &&Clause| clause.condition.as_ref().is_none_or(|condition| condition.holds(&input));
            clauses.iter().filter(|clause| clause.when == when).find(applies).map(|clause| (clause, input))
        };
        let pair = |target: &Row, source: &[Value]| [&target.values[..], source].concat();
        let (mut rows, mut count) = (vec![], 0);
        for row in &table.rows {
            let matches = self.rows.iter().map(|source| pair(row, source)).filter(|input| self.on.holds(input));
            let changes = match matches.collect_vec() {
                none if none.is_empty() => Vec::from_iter(first_clause(When::OnlyInTarget, row.values.clone())),
                matches => matches.into_iter().filter_map(|input| first_clause(When::Matched, input)).collect(),
            };
            match changes.as_slice() {
                [] => rows.push(row.clone()),
                [(clause, input)] => rows.extend(clause.assignments.iter().map(|set| set.apply(table, row, input))),
                _ => return Outcome::Refusal("more than one source row"),
            }
            count += changes.len();
        }
        let blank = Row::new(table.default_row());
        for source in self.rows.iter().filter(|source| !table.rows.iter().any(|row| self.on.holds(&pair(row, source))))
        {
            if let Some((clause, input)) = first_clause(When::OnlyInSource, pair(&blank, source)) {
                rows.extend(clause.assignments.iter().map(|set| set.apply(table, &blank, &input)));
                count += 1;
            }
        }
        table.rows = rows;
        Outcome::Count(count)
    }
}

/// New rows, most of them with a key of the table's. Now and then a key comes twice.
fn source_rows(random: &mut Random, table: &mut Table, key: &Place) -> Vec<Vec<Value>> {
    let count = random.between(1, 8);
    let mut rows = table.new_rows(random, count);
    let present = table.rows.iter().map(|row| key.get(&row.values)).collect_vec();
    for row in &mut rows {
        if let Some(value) = random.try_pick(&present).filter(|_| random.percent(65)) {
            table.set(row, key, value);
        }
    }
    rows = rows.into_iter().sorted_by_key(|row| key.get(row)).dedup_by(|a, b| key.get(a) == key.get(b)).collect();
    if random.percent(15) {
        let mut twin = table.new_rows(random, 1).remove(0);
        table.set(&mut twin, key, key.get(&random.pick(&rows)));
        rows.push(twin);
    }
    rows
}
