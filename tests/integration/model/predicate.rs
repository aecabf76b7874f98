//! Random predicates in SQL's three-valued logic, in which `None` is unknown.

use std::cmp::Ordering;

use itertools::Itertools;

use super::expression::{Expression, Scope};
use super::random::Random;
use super::table::Place;
use super::value::{Type, Value};

pub(super) type Predicate = Expression<Option<bool>>;
type Operator = (&'static str, fn(Ordering) -> bool);

const OPERATORS: [Operator; 6] = [
    ("=", Ordering::is_eq),
    ("<>", Ordering::is_ne),
    ("<", Ordering::is_lt),
    ("<=", Ordering::is_le),
    (">", Ordering::is_gt),
    (">=", Ordering::is_ge),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subqueries {
    With,
    Without,
}

impl Predicate {
    pub(super) fn holds(&self, row: &[Value]) -> bool {
        self.of(row) == Some(true)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self::new(format!("({} AND {})", self.sql, other.sql), move |row| all([self.of(row), other.of(row)]))
    }

    fn or(self, other: Self) -> Self {
        Self::new(format!("({} OR {})", self.sql, other.sql), move |row| any([self.of(row), other.of(row)]))
    }

    pub(super) fn equality(left: Place, right: Place) -> Self {
        compare_places(left, OPERATORS[0], right)
    }
}

impl Scope<'_> {
    /// Most hold for some rows of the table, and for under two thirds of them.
    pub(super) fn selective_predicate(&self, random: &mut Random) -> Predicate {
        if random.percent(if self.table.is_large { 45 } else { 15 }) {
            return self.id_predicate(random);
        }
        loop {
            let predicate = self.predicate(random, 2);
            let matches = self.table.rows.iter().filter(|row| predicate.holds(&row.values)).count();
            if (1..=self.table.rows.len() * 2 / 3).contains(&matches) || random.percent(20) {
                return predicate;
            }
        }
    }

    /// A few ids, scattered ones or a range. The first place must be `id`.
    fn id_predicate(&self, random: &mut Random) -> Predicate {
        let (name, last) = (&self.places[0].name, self.table.last_id as usize);
        let id = |row: &[Value]| if let Value::Number(id) = row[0] { id } else { panic!("{row:?} has no id") };
        match random.between(0, 4) {
            0 | 1 => {
                let present = self.table.rows.iter().map(|row| id(&row.values)).collect_vec();
                let mut ids = Vec::from_iter(random.try_pick(&present));
                ids.extend((0..random.between(1, 3)).map(|_| random.between(0, last) as i128));
                Predicate::new(format!("{name} IN ({})", ids.iter().join(", ")), move |row| {
                    Some(ids.contains(&id(row)))
                })
            }
            2 | 3 => {
                let (divisor, rest) = (random.pick(&[11, 17, 29]), random.between(0, 10) as i128);
                Predicate::new(format!("{name} % {divisor} = {rest}"), move |row| Some(id(row) % divisor == rest))
            }
            _ => {
                let least = random.between(last / 3, last) as i128;
                Predicate::new(format!("{name} >= {least}"), move |row| Some(id(row) >= least))
            }
        }
    }

    pub(super) fn predicate(&self, random: &mut Random, depth: usize) -> Predicate {
        if depth == 0 || random.percent(45) {
            let has_subquery = self.subqueries == Subqueries::With && random.percent(15);
            return if has_subquery { self.subquery(random) } else { self.simple_predicate(random) };
        }
        let first = self.predicate(random, depth - 1);
        match random.between(0, 11) {
            10 | 11 => self.case_predicate(random, first),
            0..=3 => first.and(self.predicate(random, depth - 1)),
            4..=6 => first.or(self.predicate(random, depth - 1)),
            7 | 8 => Predicate::new(format!("(NOT ({}))", first.sql), move |row| first.of(row).map(|truth| !truth)),
            _ => {
                let (word, truth) = random.pick(&[("TRUE", Some(true)), ("FALSE", Some(false)), ("NULL", None)]);
                let sql = |not| format!("(({}) IS {not}{word})", first.sql);
                maybe_negated(random, ["", "NOT "].map(sql), move |row| Some(first.of(row) == truth))
            }
        }
    }

    /// A CASE that gives a truth value, or one that is compared, or a member of an IN list.
    fn case_predicate(&self, random: &mut Random, first: Predicate) -> Predicate {
        let place = random.pick(&self.places.iter().filter(|place| place.column.of.is_primitive()).collect_vec());
        let (place, of) = (place.clone(), &place.column.of);
        if random.percent(50) {
            let truth = |random: &mut Random| match random.pick(&[None, None, Some(true), Some(false)]) {
                Some(truth) => Predicate::new(truth.to_string(), move |_| Some(truth)),
                None => self.simple_predicate(random),
            };
            let mut results = vec![first];
            results.extend(random.percent(50).then(|| truth(random)));
            let otherwise = random.percent(50).then(|| truth(random));
            let case = self.case(random, results, otherwise, None);
            let sql = [case.sql.clone(), format!("(NOT {})", case.sql)];
            return maybe_negated(random, sql, move |row| case.of(row));
        }
        let constant = |random: &mut Random| {
            let value = Some(self.operand(random, &place)).filter(|value| of.can_hold(value)).unwrap_or(Value::Null);
            Expression::new(of.typed_literal(&value), move |_| value.clone())
        };
        let (results, otherwise) =
            (vec![constant(random), constant(random)], random.percent(50).then(|| constant(random)));
        let case = self.case(random, results, otherwise, Value::Null);
        if random.percent(50) {
            let ((symbol, test), other) = (random.pick(&OPERATORS), constant(random));
            let sql = format!("{} {symbol} {}", case.sql, other.sql);
            return first.or(Predicate::new(sql, move |row| case.of(row).compare(&other.of(row)).map(test)));
        }
        let list = [case].into_iter().chain((0..random.between(1, 4)).map(|_| constant(random))).collect_vec();
        let sql = |not| format!("{} {not}IN ({})", place.name, list.iter().map(|member| &member.sql).join(", "));
        maybe_negated(random, ["", "NOT "].map(sql), move |row| {
            is_in(&place.get(row), &list.iter().map(|member| member.of(row)).collect_vec())
        })
    }

    /// A simple or a searched CASE, with a branch for each of `results`. Without `otherwise` it has no ELSE.
    pub(super) fn case<T: Clone + 'static>(
        &self,
        random: &mut Random,
        results: Vec<Expression<T>>,
        otherwise: Option<Expression<T>>,
        null: T,
    ) -> Expression<T> {
        let subject =
            Some(random.pick(&self.places)).filter(|place| place.column.of.is_primitive() && random.percent(40));
        let mut condition = || match subject.clone() {
            None => self.simple_predicate(random),
            Some(place) => {
                let value = self.operand(random, &place);
                Predicate::new(place.column.of.literal(&value), move |row| {
                    place.get(row).compare(&value).map(Ordering::is_eq)
                })
            }
        };
        let branches = results.into_iter().map(|result| (condition(), result)).collect_vec();
        let sql = format!(
            "CASE{}{}{} END",
            subject.iter().map(|place| format!(" {}", place.name)).join(""),
            branches.iter().map(|(when, then)| format!(" WHEN {} THEN {}", when.sql, then.sql)).join(""),
            otherwise.iter().map(|result| format!(" ELSE {}", result.sql)).join(""),
        );
        Expression::new(sql, move |row| {
            let chosen = branches.iter().find(|(when, _)| when.holds(row)).map(|(_, then)| then);
            chosen.or(otherwise.as_ref()).map_or(null.clone(), |result| result.of(row))
        })
    }

    pub(super) fn simple_predicate(&self, random: &mut Random) -> Predicate {
        let place = random.pick(&self.places);
        let (name, of) = (place.name.clone(), place.column.of.clone());
        let (value, operator @ (symbol, test)) = (self.operand(random, &place), random.pick(&OPERATORS));
        let literal = of.literal(&value);
        match (if of.is_primitive() { random.between(0, 13) } else { 0 }, &of) {
            (0, _) => {
                let sql = |not| format!("{name} IS {not}NULL");
                maybe_negated(random, ["", "NOT "].map(sql), move |row| Some(place.get(row) == Value::Null))
            }
            (1 | 2, _) => {
                // DataFusion turns a short list into comparisons.
                let list = (0..random.between(1, 6)).map(|_| self.operand(random, &place)).collect_vec();
                let sql = |not| format!("{name} {not}IN ({})", list.iter().map(|value| of.literal(value)).join(", "));
                maybe_negated(random, ["", "NOT "].map(sql), move |row| is_in(&place.get(row), &list))
            }
            (3 | 4, _) => {
                let other = self.operand(random, &place);
                let is_reversed = value.compare(&other) == Some(Ordering::Greater) && random.percent(90);
                let (low, high) = if is_reversed { (other, value) } else { (value, other) };
                let sql = |not| format!("{name} {not}BETWEEN {} AND {}", of.literal(&low), of.literal(&high));
                maybe_negated(random, ["", "NOT "].map(sql), move |row| {
                    let value = place.get(row);
                    all([value.compare(&low).map(Ordering::is_ge), value.compare(&high).map(Ordering::is_le)])
                })
            }
            (5, _) => {
                let sql = |not| format!("({name} IS {not}DISTINCT FROM {literal})");
                maybe_negated(random, ["", "NOT "].map(sql), move |row| {
                    let own = place.get(row);
                    Some(own.compare(&value).map_or(own != value, Ordering::is_ne))
                })
            }
            (6, _) => compare_places(random.pick(&self.places_like(&place.column)), operator, place),
            (7..=9, Type::Text) => starts_like(random, place, &value),
            (7..=9, Type::Boolean) => Predicate::new(name, move |row| is_in(&place.get(row), &[Value::Boolean(true)])),
            (10, _) => Predicate::new(format!("{literal} {symbol} {name}"), move |row| {
                value.compare(&place.get(row)).map(test)
            }),
            _ => Predicate::new(format!("{name} {symbol} {literal}"), move |row| {
                place.get(row).compare(&value).map(test)
            }),
        }
    }

    /// Most often a value that the column has.
    fn operand(&self, random: &mut Random, place: &Place) -> Value {
        let stored = self.table.place_of(place.column.id);
        let present = self.table.rows.iter().map(|row| stored.get(&row.values)).filter(|value| *value != Value::Null);
        match (random.between(0, 24), &place.column.of) {
            (0, _) => Value::Null,
            (1, Type::Int) => random.value(&Type::Long),
            (1..=6, of) => random.value(of),
            (_, of) => random.try_pick(&present.collect_vec()).unwrap_or_else(|| random.value(of)),
        }
    }

    /// Over a list of values, or over the table itself as it was before the statement.
    fn subquery(&self, random: &mut Random) -> Predicate {
        let place = random.pick(&self.places.iter().filter(|place| place.column.of.is_primitive()).collect_vec());
        let (place, name, of) = (place.clone(), &place.name, &place.column.of);
        let (member, from, filter, set) = if random.percent(50) {
            let set = (0..random.between(1, 4)).map(|_| self.operand(random, &place)).collect_vec();
            let of = if set.iter().all(|value| of.can_hold(value)) { of } else { &Type::Long };
            let rows = set.iter().map(|value| format!("({})", of.typed_literal(value))).join(", ");
            ("q.v".into(), format!("(VALUES {rows}) AS q(v)"), "true".into(), set)
        } else {
            let inner = Scope::new(self.table, "q", Subqueries::Without);
            let (member, filter) = (random.pick(&inner.places_like(&place.column)), inner.simple_predicate(random));
            let rows = self.table.rows.iter().filter(|row| filter.holds(&row.values));
            let set = rows.map(|row| member.get(&row.values)).collect_vec();
            (member.name, "t AS q".into(), filter.sql, set)
        };
        match random.between(0, 4) {
            0 if !of.is_floating() => {
                let ((symbol, test), greatest) =
                    (random.pick(&OPERATORS), set.into_iter().max().unwrap_or(Value::Null));
                let sql = format!("{name} {symbol} (SELECT max({member}) FROM {from} WHERE {filter})");
                Predicate::new(sql, move |row| place.get(row).compare(&greatest).map(test))
            }
            // DataFusion cannot plan an outer reference to a field.
            1 | 2 if place.field_index.is_none() => {
                let sql = |not| format!("{not}EXISTS (SELECT 1 FROM {from} WHERE {member} = {name} AND {filter})");
                maybe_negated(random, ["", "NOT "].map(sql), move |row| {
                    Some(is_in(&place.get(row), &set) == Some(true))
                })
            }
            _ => {
                let sql = |not| format!("{name} {not}IN (SELECT {member} FROM {from} WHERE {filter})");
                maybe_negated(random, ["", "NOT "].map(sql), move |row| is_in(&place.get(row), &set))
            }
        }
    }
}

fn compare_places(left: Place, (symbol, test): Operator, right: Place) -> Predicate {
    let sql = format!("{} {symbol} {}", left.name, right.name);
    Predicate::new(sql, move |row| left.get(row).compare(&right.get(row)).map(test))
}

fn starts_like(random: &mut Random, place: Place, example: &Value) -> Predicate {
    let text = if let Value::Text(text) = example { text.as_str() } else { "" };
    let prefix: String = text.chars().take(random.pick(&[1, 2, 3, 16, 17, 71])).collect();
    let pattern = Type::Text.literal(&Value::Text(prefix.replace('%', "\\%").replace('_', "\\_") + "%"));
    let sql = |not| format!("{} {not}LIKE {pattern}", place.name);
    maybe_negated(random, ["", "NOT "].map(sql), move |row| match place.get(row) {
        Value::Text(text) => Some(text.starts_with(&prefix)),
        _ => None,
    })
}

fn maybe_negated(
    random: &mut Random,
    [plain, negated]: [String; 2],
    function: impl Fn(&[Value]) -> Option<bool> + 'static,
) -> Predicate {
    match random.percent(35) {
        true => Predicate::new(negated, move |row| function(row).map(|truth| !truth)),
        false => Predicate::new(plain, function),
    }
}

fn is_in(value: &Value, set: &[Value]) -> Option<bool> {
    any(set.iter().map(|member| value.compare(member).map(Ordering::is_eq)))
}

fn any(truths: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let truths = truths.into_iter().collect_vec();
    if truths.contains(&Some(true)) { Some(true) } else { (!truths.contains(&None)).then_some(false) }
}

fn all(truths: [Option<bool>; 2]) -> Option<bool> {
    any(truths.map(|truth| truth.map(|truth| !truth))).map(|truth| !truth)
}
