//! Sparing the listings of a local table's folder between commits that follow each other closely.
//!
//! A statement asks for the newest version several times, and a listing takes longer with each commit. The one that
//! confirms a commit is never spared, so no commit rests on this.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::metadata_file::{METADATA_ENDINGS, MetadataFile};
use crate::iceberg::TableMetadata;
use crate::storage::Storage;

/// A folder's time of change is coarse, so it is not trusted for long.
const LONGEST_TRUST: Duration = Duration::from_secs(1);

pub(super) struct LastCommit {
    folder: PathBuf,
    pub(super) version: MetadataFile,
    pub(super) metadata: Arc<TableMetadata>,
    started: Instant,
    folder_changed: SystemTime,
}

impl LastCommit {
    /// `folder` is the location of the metadata files, and `bytes` are the size of this one.
    pub(super) fn remember(
        storage: &Storage,
        folder: &str,
        version: MetadataFile,
        metadata: Arc<TableMetadata>,
        bytes: usize,
        started: Instant,
    ) -> Option<()> {
        let path = storage.object(folder).ok()?.local_path()?;
        let own =
            Self { folder_changed: path.metadata().ok()?.modified().ok()?, folder: path, version, metadata, started };
        storage.cache().put(folder, 0, Arc::new(own), bytes);
        Some(())
    }

    /// This catalog's last commit there, if it is recent and no file has the name of a twin or a successor.
    pub(super) fn if_newest(storage: &Storage, folder: &str) -> Option<Arc<Self>> {
        let last = storage.cache().get::<Self>(folder, 0).filter(|last| last.started.elapsed() < LONGEST_TRUST)?;
        let numbers = [last.version.number, last.version.number + 1].into_iter();
        let mut names = numbers.flat_map(|number| METADATA_ENDINGS.map(|ending| format!("v{number}{ending}")));
        let is_as_it_was = |name: String| last.folder.join(&name).try_exists().ok() == Some(name == last.version.name);
        names.all(is_as_it_was).then_some(last)
    }

    pub(super) fn is_folder_untouched(&self) -> bool {
        self.folder.metadata().and_then(|folder| folder.modified()).is_ok_and(|time| time == self.folder_changed)
    }
}
