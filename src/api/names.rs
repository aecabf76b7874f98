//! Columns and their transforms, as the builders take them.

use crate::iceberg::{Term, Transform};

/// A column, or a field inside struct columns.
///
/// Text converts into the column of exactly that name, whatever its dots or capitals. An array converts into a field:
/// `["address", "city"]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnPath(pub(super) Vec<String>);

impl From<&str> for ColumnPath {
    fn from(name: &str) -> Self {
        Self(vec![name.into()])
    }
}

impl From<String> for ColumnPath {
    fn from(name: String) -> Self {
        Self(vec![name])
    }
}

impl From<&String> for ColumnPath {
    fn from(name: &String) -> Self {
        name.as_str().into()
    }
}

/// An empty list names no column, and is refused as such.
impl From<Vec<String>> for ColumnPath {
    fn from(names: Vec<String>) -> Self {
        if names.is_empty() { "".into() } else { Self(names) }
    }
}

impl<const N: usize> From<[&str; N]> for ColumnPath {
    fn from(names: [&str; N]) -> Self {
        Vec::from(names.map(String::from)).into()
    }
}

pub(super) fn paths(columns: impl IntoIterator<Item = impl Into<ColumnPath>>) -> Vec<Vec<String>> {
    columns.into_iter().map(|column| column.into().0).collect()
}

impl<T: Into<ColumnPath>> From<T> for Term {
    fn from(column: T) -> Self {
        Self::of(Transform::Identity, column)
    }
}

impl Term {
    fn of(transform: Transform, column: impl Into<ColumnPath>) -> Self {
        Self { transform, column: column.into().0 }
    }

    /// The year of a date or timestamp.
    pub fn year(column: impl Into<ColumnPath>) -> Self {
        Self::of(Transform::Year, column)
    }

    /// The month of a date or timestamp, counted from 1970.
    pub fn month(column: impl Into<ColumnPath>) -> Self {
        Self::of(Transform::Month, column)
    }

    /// The day of a date or timestamp.
    pub fn day(column: impl Into<ColumnPath>) -> Self {
        Self::of(Transform::Day, column)
    }

    /// The hour of a timestamp, counted from 1970.
    pub fn hour(column: impl Into<ColumnPath>) -> Self {
        Self::of(Transform::Hour, column)
    }

    /// One of `count` buckets, by the value's hash.
    pub fn bucket(count: i32, column: impl Into<ColumnPath>) -> Self {
        Self::of(Transform::Bucket(count), column)
    }

    /// A number rounded down to a multiple of `width`, or the first `width` characters of text.
    pub fn truncate(width: i32, column: impl Into<ColumnPath>) -> Self {
        Self::of(Transform::Truncate(width), column)
    }
}
