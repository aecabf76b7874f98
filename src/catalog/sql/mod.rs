//! The SQL catalog.

mod address;
mod catalog;
mod database;
mod views;

pub(super) use self::catalog::SqlCatalog;
pub(super) use self::views::SqlViews;
