//! The REST catalog.

mod auth;
mod catalog;
mod client;
mod creation;
mod failure;
mod paths;
mod table;
mod vendor;

pub(crate) use self::paths::RestCatalog;
