//! The front end for INSERT, DELETE, UPDATE and MERGE.
//!
//! A statement arrives as a syntax tree (`from_syntax`) or as DataFusion's plan (`from_plan`). Those two only
//! fill in a [`RowLevelStatement`], or name the rows to insert. What that means is decided once, in `assignments`
//! and `changed_rows`.

mod assignments;
mod changed_rows;
mod erase;
mod evolution;
mod from_plan;
mod from_syntax;
mod insert_syntax;
mod replace;
mod statement;

pub(crate) use self::assignments::{as_table_columns, assignable, columns_by_name, plan_insert};
pub(crate) use self::erase::plan_erase;
pub(crate) use self::from_plan::from_plan;
pub(crate) use self::from_syntax::{EVERY_COLUMN, WriteForm, from_syntax};
pub(crate) use self::replace::{INSERT_IF, plan_replace};
pub(crate) use self::statement::{Assignment, Clause, RowLevelStatement, Values, When};
