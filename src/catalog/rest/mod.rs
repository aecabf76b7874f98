//! The REST catalog.

mod auth;
mod catalog;
mod client;
mod creation;
mod failure;
mod paths;
mod table;
mod vendor;
mod views;

pub(crate) use self::paths::RestCatalog;
