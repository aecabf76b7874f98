//! Finding a table, and swapping its metadata.

mod connect;
mod directory;
mod folder;
mod home;
mod pinned;
#[cfg(feature = "rest")]
mod rest;
#[cfg(feature = "sql-catalog")]
mod sql;
mod updates;

pub(crate) use self::connect::connect;
pub(crate) use self::directory::DirectoryCatalog;
pub(crate) use self::folder::table_at;
pub(crate) use self::home::{CatalogBackend, Swap, TableHome, or_conflict};
pub(crate) use self::pinned::Pinned;
