//! A table that is found by its path: a folder with `metadata/vN.metadata.json`, or one such file.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use itertools::Itertools;
use object_store::PutMode;

use super::{Swap, TableHome};
use crate::storage::{Object, absolute_location, same_location};
use crate::table::{Table, TableMetadata};

const HINT_FILE: &str = "version-hint.text";
/// Longest first.
const METADATA_ENDINGS: [&str; 3] = [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"];

pub(crate) fn table_at(runtime: &Arc<RuntimeEnv>, location: &str) -> Result<Arc<dyn TableHome>> {
    let (runtime, location) = (Arc::clone(runtime), absolute_location(location)?);
    Ok(match METADATA_ENDINGS.iter().any(|ending| location.ends_with(ending)) {
        true => Arc::new(MetadataFile { runtime, location }),
        false => Arc::new(TableFolder { runtime, location }),
    })
}

#[derive(Debug)]
pub(super) struct TableFolder {
    pub(super) runtime: Arc<RuntimeEnv>,
    pub(super) location: String,
}

/// A metadata file's name, in order of age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    /// Named `00003-<uuid>`, as catalogs with a server or database name them.
    is_foreign: bool,
    number: u64,
    name: String,
}

impl Version {
    fn parse(location: &str) -> Option<Self> {
        let name = location.rsplit('/').next()?;
        let stem = METADATA_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))?;
        let (is_foreign, number) = match stem.strip_prefix('v') {
            Some(number) => (false, number),
            None => (true, stem.split_once('-')?.0),
        };
        Some(Self { is_foreign, number: number.parse().ok()?, name: name.into() })
    }
}

impl TableFolder {
    /// Lists the folder: the hint may lag, and clean-up leaves gaps behind it.
    pub(super) async fn versions(&self) -> Result<Vec<Version>> {
        let files = Object::at(&self.runtime, &self.metadata_file(""))?.children().await?.objects;
        Ok(files.iter().filter_map(|file| Version::parse(file.location.as_ref())).sorted().collect())
    }

    fn metadata_file(&self, name: &str) -> String {
        format!("{}/metadata/{name}", self.location)
    }

    fn object(&self, name: &str) -> Result<Object> {
        Object::at(&self.runtime, &self.metadata_file(name))
    }

    pub(super) async fn delete_files(&self) -> Result<()> {
        // Oldest first, so that a crash cannot bring an old version back.
        for version in self.versions().await? {
            self.object(&version.name)?.delete().await?;
        }
        for name in ["metadata", "data"] {
            let folder = Object::at(&self.runtime, &format!("{}/{name}", self.location))?;
            match folder.local_path() {
                Some(path) if path.exists() => tokio::fs::remove_dir_all(path).await?,
                _ => {
                    for file in folder.descendants().await? {
                        folder.with_path(file.location).delete().await?;
                    }
                }
            }
        }
        Object::at(&self.runtime, &self.location)?.remove_if_empty_folder();
        Ok(())
    }

    /// Whether a file that was just created is part of the table's history. It is not if another
    /// engine wrote that version under its other name, or if clean-up had freed the name.
    async fn is_in_history(&self, ours: &Version, metadata: &TableMetadata) -> Result<bool> {
        let versions = self.versions().await?;
        let Some(newest) = versions.last().filter(|newest| newest.number > ours.number) else {
            return Ok(!versions.iter().any(|other| other.number == ours.number && other != ours));
        };
        let newest = Table::open(&self.runtime, self.metadata_file(&newest.name), None).await?;
        Ok(newest.metadata.metadata_log.iter().any(|entry| {
            Version::parse(&entry.metadata_file).as_ref() == Some(ours)
                && entry.timestamp_ms == metadata.last_updated_ms
        }))
    }

    async fn tidy(&self, version: &Version, next: &TableMetadata, unlogged: Vec<String>) -> Result<()> {
        self.object(HINT_FILE)?.put(version.number.to_string(), PutMode::Overwrite).await?;
        if next.deletes_old_metadata()? {
            for old in unlogged.iter().filter_map(|location| Version::parse(location)) {
                self.object(&old.name)?.delete().await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl TableHome for TableFolder {
    fn identity(&self) -> String {
        self.location.clone()
    }

    async fn find(&self, known: Option<&Arc<Table>>) -> Result<Option<Arc<Table>>> {
        let mut vanished = None;
        loop {
            let newest = match self.versions().await?.as_slice() {
                [] => return Ok(None),
                [.., rival, newest] if (rival.is_foreign, rival.number) == (newest.is_foreign, newest.number) => {
                    return plan_err!(
                        "{} has two newest metadata files, {} and {}; give the path of the one that is current",
                        self.location,
                        rival.name,
                        newest.name
                    );
                }
                [.., newest] => self.metadata_file(&newest.name),
            };
            match Table::open(&self.runtime, newest.clone(), known).await {
                // Clean-up after newer commits removed it.
                Err(DataFusionError::ObjectStore(_)) if vanished.as_ref() != Some(&newest) => vanished = Some(newest),
                opened => return opened.map(Some),
            }
        }
    }

    async fn new_location(&self) -> Result<String> {
        Ok(self.location.clone())
    }

    fn check_owns(&self, table: &Table) -> Result<()> {
        let (here, recorded) = (&self.location, &table.metadata.location);
        if let Some(version) =
            table.metadata_location.as_deref().and_then(Version::parse).filter(|version| version.is_foreign)
        {
            return plan_err!(
                "the table at {here} is read-only: another catalog owns it (its metadata is named {}), and a write from here would fork it; change it through that catalog",
                version.name
            );
        }
        if !same_location(here, recorded) {
            return plan_err!(
                "the table at {here} is read-only: it is a copy of the one at {recorded}, whose files it still names; change that one, or make a table of your own with CREATE TABLE … AS SELECT"
            );
        }
        Ok(())
    }

    async fn swap(&self, base: &Table, mut next: TableMetadata) -> Result<Swap> {
        let previous = base.metadata_location.as_deref().and_then(Version::parse);
        if self.versions().await?.pop() != previous {
            return Ok(Swap::Lost);
        }
        // The base decides the name, so that all who build on it race for the same one.
        let gzip = previous.is_some() && base.stored_metadata().gzips_metadata().unwrap_or(false);
        let number = previous.map_or(1, |previous| previous.number + 1);
        let name = format!("v{number}{}.metadata.json", if gzip { ".gz" } else { "" });
        let (object, version) = (self.object(&name)?, Version { is_foreign: false, number, name });
        let unlogged = base.stamp_successor(&mut next)?;
        let bytes = next.encode(gzip)?;
        match object.put(bytes.clone(), PutMode::Create).await {
            // A request that the client repeated finds our own file.
            Err(DataFusionError::ObjectStore(error)) if matches!(*error, object_store::Error::AlreadyExists { .. }) => {
                if !object.read().await.is_ok_and(|stored| stored == bytes) {
                    return Ok(Swap::Lost);
                }
            }
            put => put?,
        }
        object.sync_folders(4).await?;
        if !self.is_in_history(&version, &next).await? {
            object.delete().await?;
            return Ok(Swap::Lost);
        }
        if let Err(error) = self.tidy(&version, &next, unlogged).await {
            log::warn!("committed {}, but could not tidy up after it: {error}", object.path);
        }
        Ok(Swap::Committed)
    }
}

/// One version of a table, for reading.
#[derive(Debug)]
struct MetadataFile {
    runtime: Arc<RuntimeEnv>,
    location: String,
}

impl MetadataFile {
    fn read_only<T>(&self) -> Result<T> {
        plan_err!(
            "the table is read-only: it was opened by the metadata file {}; give its folder as the LOCATION",
            self.location
        )
    }
}

#[async_trait]
impl TableHome for MetadataFile {
    fn identity(&self) -> String {
        self.location.clone()
    }

    async fn find(&self, known: Option<&Arc<Table>>) -> Result<Option<Arc<Table>>> {
        Table::open(&self.runtime, self.location.clone(), known).await.map(Some)
    }

    async fn new_location(&self) -> Result<String> {
        self.read_only()
    }

    fn check_owns(&self, _table: &Table) -> Result<()> {
        self.read_only()
    }

    async fn swap(&self, _base: &Table, _next: TableMetadata) -> Result<Swap> {
        self.read_only()
    }
}
