//! Random values for SET and VALUES, each as SQL and as a function of the model's rows.

use itertools::Itertools;

use super::predicate::Subqueries;
use super::random::Random;
use super::table::{Place, Row, Table};
use super::value::{Column, Type, Value};

type Function<T> = dyn Fn(&[Value]) -> T;

pub(super) struct Expression<T> {
    pub(super) sql: String,
    function: Box<Function<T>>,
}

impl<T> Expression<T> {
    pub(super) fn new(sql: String, function: impl Fn(&[Value]) -> T + 'static) -> Self {
        Self { sql, function: Box::new(function) }
    }

    pub(super) fn of(&self, row: &[Value]) -> T {
        (self.function)(row)
    }
}

/// What an expression can name. In a join, a row is the target's values followed by the source's.
pub(super) struct Scope<'a> {
    pub(super) table: &'a Table,
    pub(super) places: Vec<Place>,
    pub(super) subqueries: Subqueries,
}

impl<'a> Scope<'a> {
    pub(super) fn new(table: &'a Table, alias: &str, subqueries: Subqueries) -> Self {
        let qualified = |place: Place| Place { name: format!("{alias}.{}", place.name), ..place };
        Self { table, places: table.places().into_iter().map(qualified).collect(), subqueries }
    }

    pub(super) fn source(table: &'a Table, subqueries: Subqueries) -> Self {
        let mut scope = Self::new(table, "s", subqueries);
        scope.places.iter_mut().for_each(|place| place.index += table.columns.len());
        scope
    }

    pub(super) fn joined(table: &'a Table, subqueries: Subqueries) -> Self {
        let mut scope = Self::new(table, "t", subqueries);
        scope.places.extend(Self::source(table, subqueries).places);
        scope
    }

    pub(super) fn places_like(&self, column: &Column) -> Vec<Place> {
        self.places.iter().filter(|place| place.column.of == column.of).cloned().collect()
    }

    /// A value that `column` can hold.
    pub(super) fn value(&self, random: &mut Random, column: &Column) -> Expression<Value> {
        let mut places = self.places_like(column);
        places.retain(|place| place.column.required || !column.required);
        let constant = random.value_for(column);
        let Some(place) = random.try_pick(&places).filter(|_| random.percent(65)) else {
            return Expression::new(column.of.literal(&constant), move |_| constant.clone());
        };
        let (name, literal) = (place.name.clone(), column.of.typed_literal(&constant));
        match random.between(0, 5) {
            0 | 1 => changed(place),
            2 if column.of.is_primitive() => {
                Expression::new(format!("coalesce({name}, {literal})"), move |row| match place.get(row) {
                    Value::Null => constant.clone(),
                    value => value,
                })
            }
            3 | 4 if column.of.is_primitive() => {
                let mut results = vec![Expression::new(literal, move |_| constant.clone())];
                results.extend(random.percent(50).then(|| changed(place.clone())));
                let has_else = column.required || random.percent(60);
                let otherwise = has_else.then(|| Expression::new(name, move |row| place.get(row)));
                self.case(random, results, otherwise, Value::Null)
            }
            _ => Expression::new(name, move |row| place.get(row)),
        }
    }

    /// Half leave the columns that arrange the table alone, so that rows can stay in place.
    pub(super) fn assignments(&self, random: &mut Random) -> Assignments {
        let mut places = self.table.places();
        if random.percent(50) && !places.iter().all(|place| self.table.is_arranged_by(&place.column)) {
            places.retain(|place| !self.table.is_arranged_by(&place.column));
        }
        if places.len() > 1 && random.percent(80) {
            places.retain(|place| place.index > 0);
        }
        let places = random.some(places, 3).into_iter().unique_by(|place| place.index);
        Assignments(places.map(|place| (self.value(random, &place.column), place)).collect())
    }
}

/// A function of the value at `place` that cannot overflow.
fn changed(place: Place) -> Expression<Value> {
    let name = &place.name;
    let sql = match place.column.of {
        Type::Boolean => format!("NOT {name}"),
        Type::Int | Type::Long => format!("{name} / 2 + 1"),
        Type::Float | Type::Double => format!("-{name}"),
        Type::Text => format!("{name} || 'é'"),
        _ => name.clone(),
    };
    Expression::new(sql, move |row| match (place.get(row), &place.column.of) {
        (Value::Boolean(value), _) => Value::Boolean(!value),
        (Value::Number(number), Type::Int | Type::Long) => Value::Number(number / 2 + 1),
        (Value::Float(bits), _) => Value::float(-f64::from_bits(bits)),
        (Value::Text(text), _) => Value::Text(text + "é"),
        (same, _) => same,
    })
}

pub(super) struct Assignments(pub(super) Vec<(Expression<Value>, Place)>);

impl Assignments {
    pub(super) fn sql(&self) -> String {
        self.0.iter().map(|(value, place)| format!("{} = {}", place.name, value.sql)).join(", ")
    }

    /// Every value is computed from `input`, so no assignment sees another's result.
    pub(super) fn apply(&self, table: &Table, row: &Row, input: &[Value]) -> Row {
        let mut row = Row { is_updated: true, ..row.clone() };
        self.0.iter().for_each(|(value, place)| table.set(&mut row.values, place, value.of(input)));
        row
    }
}
