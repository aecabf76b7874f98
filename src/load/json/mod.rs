//! JSON: objects one after another, or in a list.

mod columns;
mod numbers;
mod objects;

pub(super) use self::columns::{infer, read};
