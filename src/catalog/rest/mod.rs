//! The REST catalog.

mod auth;
mod catalog;
mod client;
mod failure;
mod paths;
mod table;

pub(crate) use self::paths::RestCatalog;
