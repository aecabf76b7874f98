//! Predicates, and what SQL's three-valued logic can make of them over a set of rows.

use std::cmp::Ordering;

use super::datum::Datum;
use super::schema::FieldId;
use super::transform::bucket_of;
use super::value_range::ValueRange;

#[derive(Clone, Debug)]
pub(crate) enum Predicate {
    /// A condition that metadata says nothing about.
    Opaque,
    Constant(Option<bool>),
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    Not(Box<Predicate>),
    IsNull(FieldId),
    /// The field is less than the value.
    Less(FieldId, Datum),
    Greater(FieldId, Datum),
    /// The values are in order. Build it with [`Predicate::one_of`].
    In(FieldId, Vec<Datum>),
}

/// The results that some row may give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcomes {
    pub(crate) may_be_true: bool,
    may_be_false: bool,
    may_be_null: bool,
}

impl Outcomes {
    const ANY: Self = Self { may_be_true: true, may_be_false: true, may_be_null: true };

    pub(crate) fn is_always_true(self) -> bool {
        self == Self::only(Some(true))
    }

    fn only(value: Option<bool>) -> Self {
        Self { may_be_true: value == Some(true), may_be_false: value == Some(false), may_be_null: value.is_none() }
    }

    fn negated(self) -> Self {
        Self { may_be_true: self.may_be_false, may_be_false: self.may_be_true, ..self }
    }

    fn and(self, other: Self) -> Self {
        let unknown = |a: Self, b: Self| a.may_be_null && (b.may_be_true || b.may_be_null);
        Self {
            may_be_true: self.may_be_true && other.may_be_true,
            may_be_false: self.may_be_false || other.may_be_false,
            may_be_null: unknown(self, other) || unknown(other, self),
        }
    }
}

impl Predicate {
    pub(crate) const TRUE: Self = Self::Constant(Some(true));

    pub(crate) fn one_of(field: FieldId, mut values: Vec<Datum>) -> Self {
        if values.iter().any(Datum::is_nan) {
            return Self::Opaque;
        }
        values.sort_by(Datum::total_cmp);
        Self::In(field, values)
    }

    pub(crate) fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub(super) fn evaluate(&self, range_of: &impl Fn(FieldId) -> ValueRange) -> Outcomes {
        let all = |terms: &mut dyn Iterator<Item = Outcomes>| terms.fold(Outcomes::only(Some(true)), Outcomes::and);
        match self {
            Self::Opaque => Outcomes::ANY,
            Self::Constant(value) => Outcomes::only(*value),
            Self::And(terms) => all(&mut terms.iter().map(|term| term.evaluate(range_of))),
            Self::Or(terms) => all(&mut terms.iter().map(|term| term.evaluate(range_of).negated())).negated(),
            Self::Not(term) => term.evaluate(range_of).negated(),
            Self::IsNull(field) => {
                let range = range_of(*field);
                let may_be_false = range.may_have_value || range.may_be_nan;
                Outcomes { may_be_true: range.may_be_null, may_be_false, may_be_null: false }
            }
            Self::Less(field, value) => {
                let range = range_of(*field);
                compared(
                    &range,
                    may_lie(&range.lower, Ordering::Less, value),
                    !lies(&range.upper, Ordering::Less, value),
                )
            }
            Self::Greater(field, value) => {
                let range = range_of(*field);
                let may_be_true = may_lie(&range.upper, Ordering::Greater, value);
                compared(&range, may_be_true, !lies(&range.lower, Ordering::Greater, value))
            }
            Self::In(field, values) => {
                let range = range_of(*field);
                let first = values.partition_point(|value| lies(&range.lower, Ordering::Greater, value));
                let inside = values[first..].iter().take_while(|value| !lies(&range.upper, Ordering::Less, value));
                let may_be_true = inside.clone().any(|value| in_buckets(&range, value));
                let is_only =
                    |value| lies(&range.lower, Ordering::Equal, value) && lies(&range.upper, Ordering::Equal, value);
                compared(&range, may_be_true, !inside.take(1).any(is_only))
            }
        }
    }
}

/// NaN lies outside the bounds, and on either side of them by its sign.
fn compared(range: &ValueRange, may_be_true: bool, may_be_false: bool) -> Outcomes {
    Outcomes {
        may_be_true: range.may_be_nan || (range.may_have_value && may_be_true),
        may_be_false: range.may_be_nan || (range.may_have_value && may_be_false),
        may_be_null: range.may_be_null,
    }
}

/// How a bound compares with a value, where that is certain. Not every operator treats -0.0 and
/// 0.0 alike, so two zeros prove nothing.
fn order(bound: &Option<Datum>, value: &Datum) -> Option<Ordering> {
    bound.as_ref()?.compare(value).filter(|order| order.is_ne() || value.as_double() != Some(0.0))
}

fn lies(bound: &Option<Datum>, side: Ordering, value: &Datum) -> bool {
    order(bound, value) == Some(side)
}

fn may_lie(bound: &Option<Datum>, side: Ordering, value: &Datum) -> bool {
    order(bound, value).is_none_or(|order| order == side)
}

fn in_buckets(range: &ValueRange, value: &Datum) -> bool {
    range.buckets.iter().all(|(of, count, buckets)| buckets.contains(&bucket_of(value, of, *count).into()))
}
