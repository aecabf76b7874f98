//! The operator behind DELETE, UPDATE and MERGE.
//!
//! Its input says what happens to which row. It first collects that by file, and then gives each
//! file the treatment that the mode asks for. Rows that need a new place flow on to a write.

mod edit;
mod editor;
mod exec;
mod marks;
mod operation;
mod patch;
mod rewrite;
mod sections;
mod statement;

pub(crate) use self::operation::RowLevelOperation;
pub(crate) use self::statement::{Action, ChangedRows, RowLevel};
