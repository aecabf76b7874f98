//! AWS Glue's Data Catalog, as Java's `GlueCatalog` and PyIceberg's use it.

mod catalog;
mod client;
mod entry;

pub(super) use self::catalog::GlueCatalog;
