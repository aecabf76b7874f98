//! `SHOW` and `DESCRIBE`. Each opens no table but the one that it is about.

mod listings;
mod statement;
mod tables;
mod texts;

pub(super) use self::statement::Show;
pub(super) use self::tables::describe_columns;
