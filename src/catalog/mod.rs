//! Finding a table, and swapping its metadata.

mod adapter;
mod configuration;
mod connect;
mod directory;
mod directory_views;
mod folder;
#[cfg(feature = "glue")]
mod glue;
mod home;
mod interface;
mod last_commit;
mod linked;
mod metadata_file;
mod moment;
mod pinned;
#[cfg(feature = "rest")]
mod rest;
#[cfg(feature = "sql-catalog")]
mod sql;
mod table_commit;
mod updates;
mod views;

pub(crate) use self::adapter::Adapter;
pub use self::configuration::ConfiguredCatalogs;
pub(crate) use self::connect::connect;
pub(crate) use self::directory::DirectoryCatalog;
pub(crate) use self::folder::table_at;
pub(crate) use self::home::{CatalogBackend, Swap, TableHome, or_conflict};
pub use self::interface::{Catalog, CommitOutcome, Location};
pub(crate) use self::moment::{Moment, TRANSACTION_ID};
pub(crate) use self::pinned::Pinned;
pub use self::table_commit::{TableCommit, TableName};
