//! One version of a table, for reading.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;

use super::home::{Swap, TableHome};
use crate::iceberg::{TableMetadata, TableVersion};
use crate::runtime::ErrorKind;
use crate::storage::Storage;

#[derive(Debug)]
pub(crate) enum Pinned {
    MetadataFile(Storage, String),
    Snapshot(Arc<TableVersion>),
}

impl Pinned {
    fn read_only<T>(&self) -> Result<T> {
        match self {
            Self::MetadataFile(_, location) => ErrorKind::Denied.fail(format!(
                "the table is read-only: it was opened by the metadata file {location}; give its folder as the LOCATION"
            )),
            Self::Snapshot(_) => {
                ErrorKind::Denied.fail("a past version of a table is read-only; RESTORE makes it the current one")
            }
        }
    }
}

#[async_trait]
impl TableHome for Pinned {
    fn identity(&self) -> String {
        match self {
            Self::MetadataFile(_, location) => location.clone(),
            Self::Snapshot(table) => format!("{} as of {:p}", table.metadata.location, Arc::as_ptr(table)),
        }
    }

    async fn find(&self, known: Option<&Arc<TableVersion>>) -> Result<Option<Arc<TableVersion>>> {
        match self {
            Self::MetadataFile(storage, location) => {
                TableVersion::open(storage, location.clone(), known).await.map(Some)
            }
            Self::Snapshot(table) => Ok(Some(Arc::clone(table))),
        }
    }

    async fn stage(&self, _metadata: TableMetadata) -> Result<TableVersion> {
        self.read_only()
    }

    fn check_owns(&self, _table: &TableVersion) -> Result<()> {
        self.read_only()
    }

    async fn swap(&self, _base: &TableVersion, _next: TableMetadata) -> Result<Swap> {
        self.read_only()
    }
}
