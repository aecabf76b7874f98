//! JSON: objects one after another, or in a list.

mod columns;
mod objects;

pub(super) use self::columns::{infer, read};
