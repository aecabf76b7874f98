//! A commit as a catalog gets it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use datafusion::common::Result;
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::metadata_file::version_number;
use super::updates::commit_request;
use crate::iceberg::{TableMetadata, TableVersion, remember_metadata};
use crate::storage::{NewFiles, Object};

/// A table in a catalog.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct TableName {
    /// The levels of a nested namespace are joined by dots.
    pub namespace: String,
    /// Its name within the namespace.
    pub name: String,
}

impl TableName {
    /// The table `name` in `namespace`.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

/// A table's next version, in the two forms that catalogs take.
///
/// A catalog that stores a pointer calls [`Self::write_metadata`], and moves the pointer from [`Self::base_file`] to the
/// new file. One that writes metadata itself, as a REST catalog does, takes [`Self::request_json`].
pub struct TableCommit {
    table: TableName,
    base: TableVersion,
    pub(super) next: TableMetadata,
    pub(super) file: OnceCell<(String, Object)>,
    /// Whether the file was asked for, and could not be written.
    pub(super) has_failed: AtomicBool,
}

impl TableCommit {
    pub(super) fn new(table: TableName, base: &TableVersion, next: TableMetadata) -> Self {
        let base =
            TableVersion::new(base.stored_metadata().clone(), base.metadata_location.clone(), base.storage.clone());
        Self { table, base, next, file: OnceCell::new(), has_failed: AtomicBool::new(false) }
    }

    /// The table that is changed or created.
    pub fn table(&self) -> &TableName {
        &self.table
    }

    /// The metadata file that must still be the current one. `None` if the commit creates the table, which then must
    /// not exist.
    pub fn base_file(&self) -> Option<&str> {
        self.base.metadata_location.as_deref()
    }

    /// The new metadata, as the text of a metadata file.
    pub fn metadata_json(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.next.encode(false)?).into())
    }

    /// The body of the REST specification's request to update a table: an object with `requirements` and `updates`.
    pub fn request_json(&self) -> String {
        commit_request(self.base_file().map(|_| &*self.base.metadata), &self.next).to_string()
    }

    /// Writes the new metadata durably under a fresh name, once, and gives its location. Serac deletes the file if the
    /// commit is lost or refused.
    pub async fn write_metadata(&self) -> Result<&str> {
        let write = || async {
            let (number, gzip) =
                (self.base_file().and_then(version_number).map_or(0, |last| last + 1), self.next.gzips_metadata()?);
            let ending = if gzip { "gz.metadata.json" } else { "metadata.json" };
            let location = format!("{}/{number:05}-{}.{ending}", self.next.metadata_folder(), Uuid::new_v4());
            let unfinished = NewFiles::default();
            let object = unfinished.add(self.base.object(&location)?);
            let bytes = Bytes::from(self.next.encode(gzip)?);
            object.put(bytes.clone()).await?;
            remember_metadata(&self.base.storage, &location, bytes, self.next.clone().into(), None);
            object.sync_folders(4).await?;
            unfinished.keep();
            Ok((location, object))
        };
        let written: Result<_> = self.file.get_or_try_init(write).await;
        self.has_failed.store(written.is_err(), Ordering::Relaxed);
        Ok(&written?.0)
    }
}

impl fmt::Debug for TableCommit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("TableCommit")
            .field("table", &self.table)
            .field("base_file", &self.base_file())
            .finish_non_exhaustive()
    }
}
