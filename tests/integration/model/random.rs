//! Random choices, types and values. Values come from small sets, so that they meet each other.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::value::{Column, Type, Value};

const MICROS_PER_HOUR: i128 = 3_600_000_000;
/// Both sides of the ends of months and years, a leap day, 1900-01-01, 0001-01-01 and 9999-12-30.
const DAYS: [i128; 14] = [-366, -365, -32, -31, -1, 0, 1, 30, 31, 365, 19_782, -25_567, -719_162, 2_932_895];
const WORDS: [&str; 14] =
    ["", "a", "ab", "abc", "b", "B", "null", "it's", "x/y z", "x%2Fy", "a_c", "é", "日本語", "\u{10ffff}"];

pub(super) struct Random(StdRng);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub(super) fn percent(&mut self, chance: u32) -> bool {
        self.0.random_ratio(chance, 100)
    }

    /// Both ends are included.
    pub(super) fn between(&mut self, least: usize, most: usize) -> usize {
        self.0.random_range(least..=most)
    }

    pub(super) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        self.try_pick(items).expect("something to pick")
    }

    pub(super) fn try_pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items.choose(&mut self.0).cloned()
    }

    /// From one to `most` of the items, in any order.
    pub(super) fn some<T>(&mut self, mut items: Vec<T>, most: usize) -> Vec<T> {
        items.shuffle(&mut self.0);
        items.truncate(self.between(1, most));
        items
    }

    pub(super) fn primitive_type(&mut self) -> Type {
        use Type::*;
        let (precision, scale) = self.pick(&[(4, 2), (9, 0), (9, 2), (18, 4), (20, 2), (38, 10)]);
        let (decimal, [local, zoned]) = (Decimal { precision, scale }, [false, true].map(|zoned| Timestamp { zoned }));
        self.pick(&[Boolean, Int, Int, Long, Float, Double, decimal, Date, local, zoned, Text, Text, Binary])
    }

    pub(super) fn value_for(&mut self, column: &Column) -> Value {
        if !column.required && self.percent(15) { Value::Null } else { self.value(&column.of) }
    }

    /// Never NULL.
    pub(super) fn value(&mut self, of: &Type) -> Value {
        match of {
            Type::Boolean => Value::Boolean(self.percent(50)),
            Type::Int => self.number(i32::MIN.into(), i32::MAX.into()),
            Type::Long if self.percent(10) => self.number(i32::MIN.into(), i32::MAX.into()),
            Type::Long => self.number(i64::MIN.into(), i64::MAX.into()),
            Type::Decimal { precision, .. } => self.number(1 - 10i128.pow(*precision), 10i128.pow(*precision) - 1),
            Type::Float => self.float(f32::MAX.into(), f32::from_bits(1).into()),
            Type::Double => self.float(f64::MAX, f64::from_bits(1)),
            Type::Date => Value::Number(self.pick(&DAYS)),
            Type::Timestamp { .. } => {
                let hours = self.pick(&DAYS) * 24 + self.pick(&[0, 0, 1, 18, 23]);
                Value::Number(hours * MICROS_PER_HOUR + self.pick(&[0, 0, 1, MICROS_PER_HOUR - 1]))
            }
            Type::Text => Value::Text(self.text()),
            Type::Binary => {
                let length = self.pick(&[0, 0, 1, 2, 16, 70]);
                let mut bytes = vec![self.pick(&[0, 0x7f, 0xff]); length];
                bytes.extend(self.pick(&[None, Some(0), Some(b'a'), Some(0x80), Some(0xff)]));
                Value::Binary(bytes)
            }
            Type::List(element) => {
                let length = self.between(0, 3);
                let item = |_| if self.percent(15) { Value::Null } else { self.value(element) };
                Value::Nested((0..length).map(item).collect())
            }
            Type::Struct(fields) => Value::Nested(fields.iter().map(|field| self.value_for(field)).collect()),
        }
    }

    fn number(&mut self, least: i128, most: i128) -> Value {
        Value::Number(match self.between(0, 9) {
            0 => self.pick(&[least, least + 1, most - 1, most]),
            1 => self.0.random_range(least..=most),
            // Where a decimal takes one more byte.
            2 => self.pick(&[-129, -128, 127, 128, 255, 256]),
            _ => self.0.random_range(-12..=12),
        })
    }

    fn float(&mut self, largest: f64, smallest: f64) -> Value {
        let size = match self.percent(40) {
            true => self.pick(&[0.0, 0.0, f64::NAN, f64::NAN, f64::INFINITY, largest, smallest, 0.1f32.into()]),
            false => self.between(1, 8) as f64 / 2.0,
        };
        Value::float(if self.percent(35) { -size } else { size })
    }

    /// Some texts differ only past the 16 characters of a manifest's bounds, or the 64 bytes of a footer's.
    fn text(&mut self) -> String {
        let length = self.pick(&[0, 0, 0, 0, 15, 16, 70]);
        self.pick(&["a", "é", "\u{10ffff}"]).repeat(length) + self.pick(&WORDS)
    }
}
