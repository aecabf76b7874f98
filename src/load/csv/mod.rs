//! CSV and TSV.

mod columns;
mod fields;
mod footer;
mod header;
mod layout;
mod rows;
mod source;

pub(super) use self::columns::{infer, read};
pub(super) use self::layout::Layout;
