//! The model: a table as a list of rows.

use itertools::Itertools;

use super::random::Random;
use super::value::{Column, Type, Value};

/// Few, so that a new column often takes the name of a dropped or renamed one.
const NAMES: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];

#[derive(Clone, Default)]
pub(super) struct Table {
    pub(super) version: u64,
    /// Whether it gets rows by the hundred, and keeps them in few files of several row groups.
    pub(super) is_large: bool,
    /// The first is `id`, which counts up as rows are made, and is never altered.
    pub(super) columns: Vec<Column>,
    pub(super) rows: Vec<Row>,
    pub(super) partitioning: Vec<Term>,
    pub(super) has_older_partitioning: bool,
    /// These three hold column ids. Format v1 keeps a dropped partition field, as `void`.
    pub(super) voided: Vec<usize>,
    pub(super) clustering: Vec<usize>,
    pub(super) order: Vec<usize>,
    pub(super) last_serial: usize,
    pub(super) last_id: i128,
}

#[derive(Clone)]
pub(super) struct Row {
    pub(super) values: Vec<Value>,
    /// `_row_id` and `_last_updated_sequence_number`, once they have been read.
    pub(super) lineage: Option<(i128, i128)>,
    /// Whether it has been updated since then.
    pub(super) is_updated: bool,
}

/// A column, or a field of a struct column.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) index: usize,
    pub(super) field_index: Option<usize>,
    pub(super) name: String,
    pub(super) column: Column,
}

/// A transform of a column.
#[derive(Clone, PartialEq)]
pub(super) struct Term {
    pub(super) column_id: usize,
    pub(super) transform: &'static str,
    pub(super) width: Option<usize>,
}

impl Row {
    pub(super) fn new(values: Vec<Value>) -> Self {
        Self { values, lineage: None, is_updated: false }
    }
}

impl Place {
    pub(super) fn get(&self, values: &[Value]) -> Value {
        match (&values[self.index], self.field_index) {
            (Value::Nested(fields), Some(at)) => fields[at].clone(),
            (value, _) => value.clone(),
        }
    }
}

impl Term {
    pub(super) fn random(random: &mut Random, place: &Place) -> Self {
        let transform = random.pick::<&str>(match place.column.of {
            Type::Boolean | Type::Float | Type::Double => &["identity"],
            Type::Date => &["identity", "bucket", "year", "month", "day"],
            Type::Timestamp { .. } => &["identity", "bucket", "year", "month", "day", "hour"],
            // A file for each row would be slow, and test little.
            _ if place.index == 0 => &["bucket", "truncate"],
            _ => &["identity", "bucket", "truncate"],
        });
        let width = match (transform, &place.column.of) {
            ("bucket", _) | ("truncate", Type::Text | Type::Binary) => Some(random.between(1, 4)),
            ("truncate", _) => Some(random.pick(&[7, 10, 1000])),
            _ => None,
        };
        Self { column_id: place.column.id, transform, width }
    }

    /// Whether one spec cannot have both.
    pub(super) fn clashes_with(&self, other: &Self) -> bool {
        let is_time = |term: &Self| term.width.is_none() && term.transform != "identity";
        self.column_id == other.column_id && (self.transform == other.transform || is_time(self) && is_time(other))
    }

    pub(super) fn sql(&self, table: &Table) -> String {
        let name = table.place_of(self.column_id).name;
        match (self.transform, self.width) {
            ("identity", _) => name,
            (transform, Some(width)) => format!("{transform}({width}, {name})"),
            (transform, None) => format!("{transform}({name})"),
        }
    }
}

impl Table {
    pub(super) fn places(&self) -> Vec<Place> {
        let mut places = vec![];
        for (index, column) in self.columns.iter().enumerate() {
            places.push(Place { index, field_index: None, name: column.name.clone(), column: column.clone() });
            let Type::Struct(fields) = &column.of else { continue };
            for (at, field) in fields.iter().enumerate() {
                let name = format!("{}.{}", column.name, field.name);
                places.push(Place { index, field_index: Some(at), name, column: field.clone() });
            }
        }
        places
    }

    pub(super) fn primitive_places(&self) -> Vec<Place> {
        self.places().into_iter().filter(|place| place.column.of.is_primitive()).collect()
    }

    pub(super) fn place_of(&self, column_id: usize) -> Place {
        self.places().into_iter().find(|place| place.column.id == column_id).expect("a current column")
    }

    /// Whether rows are partitioned, clustered or sorted by the column or a field of it.
    pub(super) fn is_arranged_by(&self, column: &Column) -> bool {
        let partitioned = self.partitioning.iter().map(|term| &term.column_id);
        partitioned.chain(&self.voided).chain(&self.clustering).chain(&self.order).contains(&column.id)
            || matches!(&column.of, Type::Struct(fields) if fields.iter().any(|field| self.is_arranged_by(field)))
    }

    pub(super) fn serial(&mut self) -> usize {
        self.last_serial += 1;
        self.last_serial
    }

    pub(super) fn new_column(&mut self, random: &mut Random, siblings: &[Column], may_nest: bool) -> Column {
        let of = match random.between(0, 13) {
            0 if may_nest => Type::List(random.pick(&[Type::Int, Type::Double, Type::Text]).into()),
            1 if may_nest => {
                let first = self.new_column(random, &[], false);
                let second = self.new_column(random, std::slice::from_ref(&first), false);
                Type::Struct(vec![first, second])
            }
            _ => random.primitive_type(),
        };
        Column { id: self.serial(), name: free_name(random, siblings), of, required: false, default: Value::Null }
    }

    pub(super) fn new_rows(&mut self, random: &mut Random, count: usize) -> Vec<Vec<Value>> {
        // A column with one value gives files whose bounds prove that all rows match.
        let constants = self.columns.iter().map(|column| random.percent(20).then(|| random.value_for(column)));
        let constants = constants.collect_vec();
        let row = |_| {
            let value = |(column, constant): (_, &Option<Value>)| constant.clone().unwrap_or(random.value_for(column));
            let mut values = self.columns.iter().zip(&constants).map(value).collect_vec();
            self.last_id += 1;
            values[0] = Value::Number(self.last_id);
            values
        };
        (0..count).map(row).collect()
    }

    pub(super) fn default_row(&self) -> Vec<Value> {
        self.columns.iter().map(|column| column.default.clone()).collect()
    }

    /// The indexes of the columns that an INSERT gives: all of them, or at least the required ones.
    pub(super) fn inserted_columns(&self, random: &mut Random) -> Vec<usize> {
        let gives_all = random.percent(75);
        self.columns.iter().positions(|column| gives_all || column.required || random.percent(50)).collect()
    }

    /// Setting a field of a NULL struct makes a struct whose other fields are NULL.
    pub(super) fn set(&self, values: &mut [Value], place: &Place, value: Value) {
        let whole = &mut values[place.index];
        let (Some(at), Type::Struct(fields)) = (place.field_index, &self.columns[place.index].of) else {
            *whole = value;
            return;
        };
        let mut parts = if let Value::Nested(parts) = whole { parts.clone() } else { vec![Value::Null; fields.len()] };
        parts[at] = value;
        *whole = Value::Nested(parts);
    }

    pub(super) fn row_sql(&self, values: &[Value], literal: fn(&Type, &Value) -> String) -> String {
        format!("({})", self.columns.iter().zip(values).map(|(column, value)| literal(&column.of, value)).join(", "))
    }
}

pub(super) fn free_name(random: &mut Random, siblings: &[Column]) -> String {
    let free = NAMES.into_iter().filter(|name| siblings.iter().all(|column| column.name != *name));
    random.pick(&free.collect_vec()).into()
}
