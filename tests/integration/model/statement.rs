//! Random statements. Making one also applies it to the model.

use itertools::Itertools;

use super::expression::Scope;
use super::predicate::{Predicate, Subqueries};
use super::random::Random;
use super::table::{Row, Table, Term};
use super::value::{Column, Type, Value};
use super::{alter, merge, settings};

const FEWEST_ROWS: usize = 6;
const MOST_ROWS: usize = 60;
const FEWEST_ROWS_IF_LARGE: usize = 80;

pub(super) struct Statement {
    pub(super) kind: &'static str,
    /// A `SET` to run first.
    pub(super) setting: Option<String>,
    pub(super) sql: String,
    pub(super) outcome: Outcome,
}

#[derive(Debug)]
pub(super) enum Outcome {
    Success,
    Count(usize),
    /// An error with this text, and no change.
    Refusal(&'static str),
}

impl Statement {
    pub(super) fn new(kind: &'static str, sql: String, outcome: Outcome) -> Self {
        Self { kind, setting: None, sql, outcome }
    }
}

pub(super) fn create(random: &mut Random, table: &mut Table, properties: &str) -> String {
    let id = Column { id: table.serial(), name: "id".into(), of: Type::Long, required: true, default: Value::Null };
    table.columns.push(id);
    for _ in 0..random.between(1, 5) {
        let column = table.new_column(random, &table.columns.clone(), true);
        table.columns.push(Column { required: random.percent(15), ..column });
    }
    let mut sql = format!("CREATE TABLE t ({})", table.columns.iter().map(Column::sql).join(", "));
    // Many partitions would leave a large table only small files.
    if random.percent(if table.is_large { 15 } else { 60 }) {
        let places = random.some(table.primitive_places(), 2);
        table.partitioning = places.iter().map(|place| Term::random(random, place)).collect();
        sql += &format!(" PARTITIONED BY ({})", table.partitioning.iter().map(|term| term.sql(table)).join(", "));
    }
    if random.percent(35) {
        sql += &format!(" {}", alter::cluster_by(random, table));
    }
    format!("{sql} TBLPROPERTIES ({properties}, {})", settings::file_properties(random, table))
}

pub(super) fn next(random: &mut Random, table: &mut Table) -> Statement {
    if table.is_large && table.rows.len() < FEWEST_ROWS_IF_LARGE {
        return insert_many(random, table);
    }
    if table.rows.len() < FEWEST_ROWS && random.percent(85) {
        return insert(random, table, false);
    }
    let mut statement = match random.between(0, 99) {
        0..12 if table.is_large || table.rows.len() < MOST_ROWS => return insert(random, table, false),
        12..15 => return insert(random, table, true),
        15..33 => return alter::random(random, table),
        33..42 => return optimize(random, table),
        42..60 => update(random, table),
        60..80 => merge::merge(random, table),
        80..83 => merge::update_from(random, table),
        83..85 => merge::delete_using(random, table),
        _ => delete(random, table),
    };
    statement.setting = random.percent(10).then(|| settings::session_mode(random, table));
    statement
}

fn insert(random: &mut Random, table: &mut Table, overwrites: bool) -> Statement {
    let (source, rows) = if (FEWEST_ROWS..4 * MOST_ROWS).contains(&table.rows.len()) && random.percent(20) {
        let filter = Scope::new(table, "t", Subqueries::Without).selective_predicate(random);
        let rows = table.rows.iter().map(|row| row.values.clone()).filter(|values| filter.holds(values));
        (format!("SELECT * FROM t WHERE {}", filter.sql), rows.collect_vec())
    } else {
        new_values(random, table)
    };
    let (mut kind, mut setting) = ("INSERT", None);
    if overwrites {
        let keys = table.partitioning.iter().map(|term| table.place_of(term.column_id)).collect_vec();
        // The model knows a row's partition only if that is the row's own values.
        let is_dynamic = !table.has_older_partitioning
            && !keys.is_empty()
            && table.partitioning.iter().all(|term| term.transform == "identity")
            && keys.iter().all(|key| !key.column.of.is_floating());
        let partition = |values: &[Value]| keys.iter().map(|key| key.get(values)).collect_vec();
        table.rows.retain(|old| is_dynamic && rows.iter().all(|new| partition(new) != partition(&old.values)));
        kind = if is_dynamic { "INSERT OVERWRITE, dynamic" } else { "INSERT OVERWRITE" };
        setting = Some(format!("SET serac.overwrite_mode = '{}'", if is_dynamic { "dynamic" } else { "static" }));
    }
    let outcome = Outcome::Count(rows.len());
    table.rows.extend(rows.into_iter().map(Row::new));
    let sql = format!("INSERT {} t {source}", if overwrites { "OVERWRITE" } else { "INTO" });
    Statement { kind, setting, sql, outcome }
}

/// Copies of a few rows, since long VALUES are slow to plan. Gaps between the ids leave a bloom filter some work.
fn insert_many(random: &mut Random, table: &mut Table) -> Statement {
    let (count, copies) = (random.between(7, 13), random.between(12, 20));
    let (rows, stride) = (table.new_rows(random, count), 2 * count);
    for shift in (0..copies).map(|copy| (copy * stride) as i128) {
        for (mut values, id) in rows.iter().cloned().zip(table.last_id + 1 - count as i128..) {
            values[0] = Value::Number(id + shift);
            table.rows.push(Row::new(values));
        }
    }
    table.last_id += (copies * stride) as i128;
    let values = rows.iter().map(|row| table.row_sql(row, Type::typed_literal)).join(", ");
    let others = table.columns[1..].iter().map(|column| format!(", {}", column.name)).join("");
    let sql = format!(
        "INSERT INTO t SELECT id + value * {stride} AS new_id{others} \
         FROM (VALUES {values}) AS v(id{others}), range({copies}) ORDER BY new_id"
    );
    Statement::new("INSERT, many rows", sql, Outcome::Count(count * copies))
}

/// A list of columns with VALUES for them, and the rows that they make.
fn new_values(random: &mut Random, table: &mut Table) -> (String, Vec<Vec<Value>>) {
    let count = random.between(1, 24);
    let (mut rows, given) = (table.new_rows(random, count), table.inserted_columns(random));
    for (at, column) in table.columns.iter().enumerate().filter(|(at, _)| !given.contains(at)) {
        rows.iter_mut().for_each(|row| row[at] = column.default.clone());
    }
    let literals = |row: &Vec<Value>| given.iter().map(|at| table.columns[*at].of.literal(&row[*at])).join(", ");
    let names = given.iter().map(|at| &table.columns[*at].name).join(", ");
    (format!("({names}) VALUES ({})", rows.iter().map(literals).join("), (")), rows)
}

fn delete(random: &mut Random, table: &mut Table) -> Statement {
    let (filter, before) = (where_clause(random, table, 2), table.rows.len());
    table.rows.retain(|row| !filter.holds(&row.values));
    Statement::new("DELETE", format!("DELETE FROM t{}", filter.sql), Outcome::Count(before - table.rows.len()))
}

fn update(random: &mut Random, table: &mut Table) -> Statement {
    let filter = where_clause(random, table, 10);
    let assignments = Scope::new(table, "t", Subqueries::Without).assignments(random);
    let matches = table.rows.iter().positions(|row| filter.holds(&row.values)).collect_vec();
    for at in &matches {
        table.rows[*at] = assignments.apply(table, &table.rows[*at], &table.rows[*at].values);
    }
    Statement::new("UPDATE", format!("UPDATE t SET {}{}", assignments.sql(), filter.sql), Outcome::Count(matches.len()))
}

fn where_clause(random: &mut Random, table: &Table, percent_without: u32) -> Predicate {
    if random.percent(percent_without) {
        return Predicate::new(String::new(), |_| Some(true));
    }
    let predicate = Scope::new(table, "t", Subqueries::With).selective_predicate(random);
    Predicate::new(format!(" WHERE {}", predicate.sql), move |row| predicate.of(row))
}

fn optimize(random: &mut Random, table: &Table) -> Statement {
    let (kind, mut sql) =
        random.pick(&[("OPTIMIZE", "OPTIMIZE t".to_string()), ("OPTIMIZE FULL", "OPTIMIZE t FULL".to_string())]);
    if random.percent(20) {
        let scope = Scope { table, places: table.places(), subqueries: Subqueries::Without };
        sql += &format!(" WHERE {}", scope.selective_predicate(random).sql);
    }
    if random.percent(15) {
        let columns = random.some(table.primitive_places(), 3);
        sql += &format!(" ZORDER BY ({})", columns.iter().map(|place| &place.name).join(", "));
    }
    Statement::new(kind, sql, Outcome::Success)
}
