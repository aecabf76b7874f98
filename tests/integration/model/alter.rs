//! Random ALTER TABLE statements.

use itertools::Itertools;

use super::random::Random;
use super::settings;
use super::statement::{Outcome, Statement};
use super::table::{Place, Table, Term, free_name};
use super::value::{Column, Type, Value};

const MOST_COLUMNS: usize = 8;
const MOST_PARTITION_FIELDS: usize = 3;

/// Gives the words after `ALTER TABLE t`, or `None` if the table allows no such change.
type Alteration = fn(&mut Random, &mut Table) -> Option<String>;

const ALTERATIONS: [(&str, Alteration); 12] = [
    ("ALTER: add a column", add_column),
    ("ALTER: add a column", add_column),
    ("ALTER: drop a column", drop_column),
    ("ALTER: rename a column", rename_column),
    ("ALTER: move a column", move_column),
    ("ALTER: widen a column", widen_column),
    ("ALTER: add a partition field", add_partition_field),
    ("ALTER: drop a partition field", drop_partition_field),
    ("ALTER: sort order", sort_order),
    ("ALTER: clustering", clustering),
    ("ALTER: format version", upgrade),
    ("ALTER: properties", properties),
];

pub(super) fn random(random: &mut Random, table: &mut Table) -> Statement {
    loop {
        let (kind, alteration) = random.pick(&ALTERATIONS);
        if let Some(words) = alteration(random, table) {
            return Statement::new(kind, format!("ALTER TABLE t {words}"), Outcome::Success);
        }
    }
}

pub(super) fn cluster_by(random: &mut Random, table: &mut Table) -> String {
    let places = random.some(table.primitive_places(), 3);
    table.clustering = places.iter().map(|place| place.column.id).collect();
    format!("CLUSTER BY ({})", places.iter().map(|place| &place.name).join(", "))
}

fn add_column(random: &mut Random, table: &mut Table) -> Option<String> {
    add_column_to(random, table, table.version == 3)
}

pub(super) fn add_column_to(random: &mut Random, table: &mut Table, may_have_default: bool) -> Option<String> {
    let structs = table.columns.iter().positions(|column| matches!(column.of, Type::Struct(_))).collect_vec();
    let parent = random.try_pick(&structs).filter(|_| random.percent(50));
    let prefix = parent.map(|at| format!("{}.", table.columns[at].name)).unwrap_or_default();
    let siblings = Some(columns_in(table, parent).clone()).filter(|siblings| siblings.len() < MOST_COLUMNS)?;
    let mut column = table.new_column(random, &siblings, parent.is_none());
    // Defaults are stored as JSON, which has no NaN.
    if may_have_default && parent.is_none() && column.of.is_primitive() && !column.of.is_floating() {
        column.default = if random.percent(50) { random.value(&column.of) } else { Value::Null };
        column.required = column.default != Value::Null && random.percent(30);
    }
    values_in(table, parent).for_each(|values| values.push(column.default.clone()));
    let words = format!("ADD COLUMN {prefix}{}", column.sql());
    columns_in(table, parent).push(column);
    Some(words)
}

fn drop_column(random: &mut Random, table: &mut Table) -> Option<String> {
    let (place, parent, at) = pick_column(random, table, |column| !table.is_arranged_by(column))?;
    if columns_in(table, parent).len() == 1 {
        return None;
    }
    columns_in(table, parent).remove(at);
    values_in(table, parent).for_each(|values| drop(values.remove(at)));
    Some(format!("DROP COLUMN {}", place.name))
}

fn rename_column(random: &mut Random, table: &mut Table) -> Option<String> {
    let (place, parent, at) = pick_column(random, table, |_| true)?;
    let siblings = columns_in(table, parent);
    siblings[at].name = free_name(random, siblings);
    Some(format!("RENAME COLUMN {} TO {}", place.name, siblings[at].name))
}

fn move_column(random: &mut Random, table: &mut Table) -> Option<String> {
    let (place, parent, at) = pick_column(random, table, |_| true)?;
    let (position, to) = if parent.is_some() { ("FIRST", 0) } else { ("AFTER id", 1) };
    columns_in(table, parent)[to..=at].rotate_right(1);
    values_in(table, parent).for_each(|values| values[to..=at].rotate_right(1));
    Some(format!("ALTER COLUMN {} {position}", place.name))
}

pub(super) fn widen_column(random: &mut Random, table: &mut Table) -> Option<String> {
    let wider = |column: &Column| match column.of {
        Type::Int => Some(Type::Long),
        Type::Float => Some(Type::Double),
        Type::Decimal { precision: precision @ ..38, scale } => {
            Some(Type::Decimal { precision: (precision + 8).min(38), scale })
        }
        _ => None,
    };
    let (place, parent, at) = pick_column(random, table, |column| wider(column).is_some())?;
    let column = &mut columns_in(table, parent)[at];
    column.of = wider(column)?;
    Some(format!("ALTER COLUMN {} TYPE {}", place.name, column.of.sql()))
}

fn add_partition_field(random: &mut Random, table: &mut Table) -> Option<String> {
    let place = random.pick(&table.primitive_places());
    let term = Term::random(random, &place);
    if table.partitioning.len() == MOST_PARTITION_FIELDS || table.partitioning.iter().any(|old| old.clashes_with(&term))
    {
        return None;
    }
    // After a rename, the default name may be taken.
    let words = format!("ADD PARTITION FIELD {} AS p{}", term.sql(table), table.serial());
    table.partitioning.push(term);
    table.has_older_partitioning = true;
    Some(words)
}

fn drop_partition_field(random: &mut Random, table: &mut Table) -> Option<String> {
    let term = random.try_pick(&table.partitioning)?;
    table.partitioning.retain(|other| *other != term);
    table.voided.extend((table.version == 1).then_some(term.column_id));
    table.has_older_partitioning = true;
    Some(format!("DROP PARTITION FIELD {}", term.sql(table)))
}

fn sort_order(random: &mut Random, table: &mut Table) -> Option<String> {
    if !table.order.is_empty() && random.percent(30) {
        table.order.clear();
        return Some("WRITE UNORDERED".into());
    }
    let places = random.some(table.primitive_places(), 3);
    table.order = places.iter().map(|place| place.column.id).collect();
    let distribution = random.pick(&["", "", "LOCALLY ", "DISTRIBUTED BY PARTITION LOCALLY "]);
    let key = |place: &Place| {
        let term = if random.percent(30) { Term::random(random, place).sql(table) } else { place.name.clone() };
        term + random.pick(&["", " DESC", " ASC NULLS LAST", " DESC NULLS FIRST"])
    };
    Some(format!("WRITE {distribution}ORDERED BY {}", places.iter().map(key).join(", ")))
}

fn clustering(random: &mut Random, table: &mut Table) -> Option<String> {
    if !table.clustering.is_empty() && random.percent(30) {
        table.clustering.clear();
        return Some("CLUSTER BY NONE".into());
    }
    Some(cluster_by(random, table))
}

fn upgrade(random: &mut Random, table: &mut Table) -> Option<String> {
    table.version = random.try_pick(&(table.version + 1..=3).collect_vec())?;
    let mode = random.pick(&settings::MODES);
    Some(format!("SET TBLPROPERTIES ('format-version' = '{}', 'serac.row-level.mode' = '{mode}')", table.version))
}

fn properties(random: &mut Random, table: &mut Table) -> Option<String> {
    Some(format!("SET TBLPROPERTIES ({})", settings::file_properties(random, table)))
}

/// Any column but `id`, with the index of the struct that holds it, if one does, and its index among its siblings.
fn pick_column(
    random: &mut Random,
    table: &Table,
    is_fit: impl Fn(&Column) -> bool,
) -> Option<(Place, Option<usize>, usize)> {
    let places = table.places().into_iter().skip(1).filter(|place| is_fit(&place.column));
    let place = random.try_pick(&places.collect_vec())?;
    let (parent, at) = place.field_index.map_or((None, place.index), |at| (Some(place.index), at));
    Some((place, parent, at))
}

fn columns_in(table: &mut Table, parent: Option<usize>) -> &mut Vec<Column> {
    let Some(at) = parent else { return &mut table.columns };
    let Type::Struct(fields) = &mut table.columns[at].of else { panic!("only a struct has fields") };
    fields
}

fn values_in(table: &mut Table, parent: Option<usize>) -> impl Iterator<Item = &mut Vec<Value>> {
    table.rows.iter_mut().filter_map(move |row| {
        let Some(at) = parent else { return Some(&mut row.values) };
        if let Value::Nested(fields) = &mut row.values[at] { Some(fields) } else { None }
    })
}
