//! A table that is found by its path: a folder with `metadata/vN.metadata.json`, or one such file.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_err, plan_err};
use futures::future::OptionFuture;
use itertools::Itertools;
use object_store::ObjectMeta;
use parking_lot::Mutex;

use super::home::{Swap, TableHome};
use super::last_commit::LastCommit;
use super::metadata_file::{METADATA_ENDINGS, MetadataFile};
use super::pinned::Pinned;
use crate::iceberg::{TableMetadata, TableVersion, remember_metadata};
use crate::runtime::{ErrorKind, after, outcome_unknown, pause};
use crate::storage::{Object, Storage, Tag, absolute_location, delete_all, same_location};

const DELETE_RETRIES: u32 = 10;
const DELETE_PAUSES_MS: (u64, u64) = (100, 10_000);
const HINT_FILE: &str = "version-hint.text";
/// About one slow request. The older the listing before a commit is, the likelier the one after it must undo it.
const PREPARED_FOR: Duration = Duration::from_millis(200);

pub(crate) fn table_at(storage: Storage, location: &str) -> Result<Arc<dyn TableHome>> {
    let location = absolute_location(location)?;
    Ok(match METADATA_ENDINGS.iter().any(|ending| location.ends_with(ending)) {
        true => Arc::new(Pinned::MetadataFile(storage, location)),
        false => Arc::new(TableFolder::new(storage, location)),
    })
}

#[derive(Debug)]
pub(super) struct TableFolder {
    storage: Storage,
    location: String,
    /// The newest version, when the folder was last seen to have a hint.
    hinted: Mutex<Option<MetadataFile>>,
    /// The listing for the next swap, and when it came.
    prepared: Mutex<Option<(Listing, Instant)>>,
}

/// What a table's metadata folder holds.
#[derive(Debug, Default)]
pub(super) struct Listing {
    versions: Vec<MetadataFile>,
    has_hint: bool,
    /// What a remote store says of each file, by its name.
    details: HashMap<String, ObjectMeta>,
}

impl Listing {
    pub(super) fn is_table(&self) -> bool {
        self.has_hint || !self.versions.is_empty()
    }

    fn tag(&self, name: &str) -> Option<Tag> {
        Tag::of(self.details.get(name)?.e_tag.clone())
    }
}

impl TableFolder {
    pub(super) fn new(storage: Storage, location: String) -> Self {
        Self { storage, location, hinted: Mutex::default(), prepared: Mutex::default() }
    }

    pub(super) async fn list(&self) -> Result<Listing> {
        if self.storage.object(&self.location)?.local_path().is_some_and(|path| path.is_file()) {
            return Ok(Listing::default());
        }
        let is_wanted = |name: &str| !name.ends_with(".avro");
        let files = self.storage.object(&self.metadata_file(""))?.file_names(is_wanted).await?;
        Ok(Listing {
            versions: files.iter().filter_map(|(name, _)| MetadataFile::parse(name)).sorted_unstable().collect(),
            has_hint: files.iter().any(|(name, _)| name == HINT_FILE),
            details: files.into_iter().filter_map(|(name, details)| Some((name, details?))).collect(),
        })
    }

    async fn versions(&self) -> Result<Vec<MetadataFile>> {
        Ok(self.list().await?.versions)
    }

    /// The listing decides which version is the newest, since the hint may lag. A hint that is ahead of it
    /// shows that a version is lost, and an older one would bring deleted rows back.
    async fn complete_listing(&self) -> Result<Listing> {
        let mut missing = None;
        loop {
            let listing = self.list().await?;
            let newest =
                listing.versions.last().map_or(Some(0), |newest| (!newest.is_foreign).then_some(newest.number));
            let Some(newest) = newest.filter(|_| listing.has_hint) else { return Ok(listing) };
            let is_current = listing.tag(HINT_FILE).is_some_and(|tag| tag.proves(&newest.to_string()));
            let hint = if is_current { None } else { self.hint().await? };
            match hint.filter(|hint| *hint > newest) {
                None => {
                    *self.hinted.lock() = listing.versions.last().cloned();
                    return Ok(listing);
                }
                Some(hint) if missing == Some((hint, newest)) => {
                    return ErrorKind::Corrupt.fail(format!("{} names version {hint}, whose metadata file is gone; put that file back, or delete the hint to go on from an older version",
                        self.metadata_file(HINT_FILE)));
                }
                // A commit may have come between the two requests.
                Some(hint) => missing = Some((hint, newest)),
            }
        }
    }

    async fn open(&self, version: &MetadataFile, listing: &Listing) -> Result<TableVersion> {
        let tag = listing.tag(&version.name);
        TableVersion::open_listed(&self.storage, self.metadata_file(&version.name), tag.as_ref()).await
    }

    fn last_commit(&self) -> Option<Arc<LastCommit>> {
        LastCommit::if_newest(&self.storage, &self.metadata_file(""))
    }

    async fn hint(&self) -> Result<Option<u64>> {
        match self.object(HINT_FILE)?.read().await {
            Err(DataFusionError::ObjectStore(error)) if matches!(*error, object_store::Error::NotFound { .. }) => {
                Ok(None)
            }
            text => Ok(String::from_utf8_lossy(&text?).trim().parse().ok()),
        }
    }

    async fn put_hint(&self, version: &MetadataFile) -> Result<()> {
        self.object(HINT_FILE)?.put(version.number.to_string()).await?;
        self.take_back_stray_hint(version).await
    }

    /// A slow writer's hint may come after the table was dropped, and must not stay to name a version that is gone.
    async fn take_back_stray_hint(&self, version: &MetadataFile) -> Result<()> {
        if self.object(&version.name)?.is_gone().await
            && self.versions().await?.last().is_none_or(|newest| newest < version)
        {
            self.object(HINT_FILE)?.delete().await?;
        }
        Ok(())
    }

    fn metadata_file(&self, name: &str) -> String {
        format!("{}/metadata/{name}", self.location)
    }

    fn object(&self, name: &str) -> Result<Object> {
        self.storage.object(&self.metadata_file(name))
    }

    pub(super) fn check_not_foreign(&self, table: &TableVersion) -> Result<()> {
        let here = &self.location;
        if let Some(version) =
            table.metadata_location.as_deref().and_then(MetadataFile::parse).filter(|version| version.is_foreign)
        {
            return ErrorKind::Denied.fail(format!("the table at {here} is read-only: another catalog owns it (its metadata is named {}), and a write from here would fork it; change it through that catalog",
                version.name));
        }
        Ok(())
    }

    /// Files are listed while the table still stands, so that none of a new table of its name is among them.
    pub(super) async fn delete_files(&self) -> Result<()> {
        let folders = ["metadata", "data"].map(|name| self.storage.object(&format!("{}/{name}", self.location)));
        let (folders, mut files) = (folders.into_iter().collect::<Result<Vec<_>>>()?, vec![]);
        let mut versions = self.versions().await?;
        loop {
            for folder in &folders {
                let listed = folder.inventory().await?.into_iter().map(|file| file.location);
                files.extend(
                    listed
                        .filter(|path| MetadataFile::parse(path.as_ref()).is_none())
                        .map(|path| folder.with_path(path)),
                );
            }
            let content = OptionFuture::from(versions.last().map(|newest| self.remote_content(newest)));
            let content = content.await.transpose()?.flatten();
            // First, since a hint that outlived its version would stop a new table of this name.
            self.object(HINT_FILE)?.delete().await?;
            let Some((newest, older)) = versions.split_last() else { break };
            // Oldest first, so that a crash cannot bring an old version back.
            for version in older {
                self.delete_version(version, newest, &content).await?;
            }
            self.delete_version(newest, newest, &content).await.map_err(outcome_unknown("the table"))?;
            // A writer may have committed since the listing. A new table would start at 1.
            let left = self.versions().await.map_err(after("the table was dropped"))?;
            if left.first().is_none_or(|first| first.number <= newest.number) {
                break;
            }
            versions = left;
        }
        let parents = files.iter().filter_map(|file| Some(file.with_path(file.path.parent()?)));
        let parents = parents.unique_by(|folder| folder.path.clone()).collect_vec();
        delete_all(files).await.map_err(after("the table was dropped"))?;
        let root = self.storage.object(&self.location)?;
        for mut folder in parents.into_iter().chain(folders) {
            while folder.path.prefix_matches(&root.path) {
                folder.remove_if_empty_folder();
                let Some(parent) = folder.path.parent() else { break };
                folder.path = parent;
            }
        }
        Ok(())
    }

    async fn remote_content(&self, version: &MetadataFile) -> Result<Option<Bytes>> {
        let file = self.object(&version.name)?;
        match OptionFuture::from(file.is_remote().then(|| file.read())).await.transpose() {
            Err(error) if ErrorKind::of(&error) == ErrorKind::NotFound => Ok(None),
            content => content,
        }
    }

    /// It tries again only while `newest` has the same content, since a new table may have taken the name.
    async fn delete_version(
        &self,
        version: &MetadataFile,
        newest: &MetadataFile,
        content: &Option<Bytes>,
    ) -> Result<()> {
        let (file, mut failures) = (self.object(&version.name)?, (0..DELETE_RETRIES).filter(|_| content.is_some()));
        loop {
            match (file.delete().await, failures.next()) {
                (Err(error), Some(before)) if ErrorKind::of(&error) == ErrorKind::Unavailable => {
                    pause(before, DELETE_PAUSES_MS).await;
                    match self.remote_content(newest).await? {
                        now if now == *content => {}
                        _ if version == newest => return Ok(()),
                        _ => return Err(error),
                    }
                }
                (outcome, _) => return outcome,
            }
        }
    }

    /// Whether a file that was just created is part of the table's history. It is not if another
    /// engine wrote that version under its other name, or if clean-up or a DROP had freed the name.
    async fn is_in_history(&self, ours: &MetadataFile, metadata: &TableMetadata) -> Result<bool> {
        let listing = self.list().await?;
        let Some(newest) = listing.versions.last().filter(|newest| newest.number > ours.number) else {
            let has_rival = listing.versions.iter().any(|other| other.number == ours.number && other != ours);
            return Ok(!has_rival && self.has_predecessor(ours, metadata, &listing).await?);
        };
        let log = &self.load(None).await?.metadata.metadata_log;
        let mut logged =
            log.iter().filter_map(|entry| Some((MetadataFile::parse(&entry.metadata_file)?, entry.timestamp_ms)));
        match logged.find(|(version, _)| version.number == ours.number) {
            Some((version, time)) => Ok(version == *ours && time == metadata.last_updated_ms),
            None => exec_err!("{} came out before ours was confirmed, and its log does not reach back", newest.name),
        }
    }

    /// It has none if the table was dropped meanwhile, and perhaps created again.
    async fn has_predecessor(&self, ours: &MetadataFile, metadata: &TableMetadata, listing: &Listing) -> Result<bool> {
        let Some(before) = listing.versions.iter().find(|version| version.number + 1 == ours.number) else {
            return Ok(ours.number == 1);
        };
        match self.open(before, listing).await {
            // Clean-up after a newer commit removed it.
            Err(_) if self.object(&before.name)?.is_gone().await => Box::pin(self.is_in_history(ours, metadata)).await,
            before => {
                let uuid = &before?.metadata.table_uuid;
                Ok(uuid.is_none() || *uuid == metadata.table_uuid)
            }
        }
    }

    /// The listing, if `base` is still the newest version in it.
    async fn list_after(&self, base: &TableVersion, previous: Option<&MetadataFile>) -> Result<Option<Listing>> {
        let prepared = self.prepared.lock().take().filter(|(_, time)| time.elapsed() < PREPARED_FOR);
        let listing = match prepared {
            Some((listing, _)) => listing,
            None => self.list().await?,
        };
        if listing.versions.last() != previous {
            return Ok(None);
        }
        // A remote table has not been looked at since it was planned, and may have been dropped and created again.
        let Some(previous) = previous.filter(|_| base.is_remote()) else { return Ok(Some(listing)) };
        match self.open(previous, &listing).await {
            Err(_) if self.object(&previous.name)?.is_gone().await => Ok(None),
            newest => Ok((*newest?.metadata == *base.stored_metadata()).then_some(listing)),
        }
    }

    /// `None` if another writer came first. An error leaves the outcome unknown. `hint` is as it was last listed.
    async fn publish(
        &self,
        version: &MetadataFile,
        next: &TableMetadata,
        bytes: Bytes,
        hint: Option<&ObjectMeta>,
    ) -> Result<Option<Published>> {
        let (object, hint_file) = (self.object(&version.name)?, self.object(HINT_FILE)?);
        let tag = match object.create(bytes.clone()).await? {
            Some(tag) => tag,
            // A request that the client repeated finds our own file.
            None if object.read().await? == bytes => None,
            None => return Ok(None),
        };
        object.sync_folders(4).await?;
        // If the hint is untouched, no commit or DROP has ended meanwhile, so it need not wait for the listing.
        let move_hint = OptionFuture::from(hint.map(|listed| hint_file.replace(version.number.to_string(), listed)));
        let (is_in_history, is_hinted) = futures::join!(self.is_in_history(version, next), move_hint);
        if is_in_history? {
            return Ok(Some(Published { tag, is_hinted: is_hinted == Some(true) }));
        }
        if is_hinted == Some(true) {
            match self.versions().await?.iter().rfind(|other| *other != version) {
                Some(newest) => self.put_hint(newest).await?,
                None => hint_file.delete().await?,
            }
        }
        object.delete().await.map(|()| None)
    }
}

struct Published {
    tag: Option<Tag>,
    is_hinted: bool,
}

#[async_trait]
impl TableHome for TableFolder {
    fn identity(&self) -> String {
        self.location.clone()
    }

    async fn find(&self, known: Option<&Arc<TableVersion>>) -> Result<Option<Arc<TableVersion>>> {
        if let Some(last) = self.last_commit().filter(|last| last.is_folder_untouched()) {
            let location = self.metadata_file(&last.version.name);
            return Ok(Some(
                TableVersion::new(Arc::clone(&last.metadata), Some(location), self.storage.clone()).or_known(known),
            ));
        }
        *self.prepared.lock() = None;
        let mut vanished = None;
        loop {
            let listing = self.complete_listing().await?;
            let newest = match listing.versions.as_slice() {
                [] => return Ok(None),
                [.., rival, newest] if (rival.is_foreign, rival.number) == (newest.is_foreign, newest.number) => {
                    return plan_err!(
                        "{} has two newest metadata files, {} and {}; give the path of the one that is current",
                        self.location,
                        rival.name,
                        newest.name
                    );
                }
                [.., newest] => newest,
            };
            match self.open(newest, &listing).await {
                // Clean-up after newer commits removed it.
                Err(DataFusionError::ObjectStore(_)) if vanished.as_ref() != Some(newest) => {
                    vanished = Some(newest.clone())
                }
                opened => return Ok(Some(opened?.or_known(known))),
            }
        }
    }

    async fn stage(&self, metadata: TableMetadata) -> Result<TableVersion> {
        Ok(TableVersion::new(TableMetadata { location: self.location.clone(), ..metadata }, None, self.storage.clone()))
    }

    async fn check_store(&self) -> Result<()> {
        let (hint, hinted) = (self.object(HINT_FILE)?, self.hinted.lock().clone());
        if self.storage.has_put_if_absent(&hint) {
            return Ok(());
        }
        // This takes one request. A store that ignores the condition writes what the hint should say anyway.
        if let Some(version) = hinted {
            if self.storage.refuses_to_create(&hint, version.number.to_string().into()).await? {
                return Ok(());
            }
            self.take_back_stray_hint(&version).await?;
        }
        self.storage.check_put_if_absent(&hint).await
    }

    fn notices_any_change(&self) -> bool {
        true
    }

    fn check_owns(&self, table: &TableVersion) -> Result<()> {
        let (here, recorded) = (&self.location, &table.metadata.location);
        self.check_not_foreign(table)?;
        if !same_location(here, recorded) {
            return ErrorKind::Denied.fail(format!("the table at {here} is read-only: it is a copy of the one at {recorded}, whose files it still names; change that one, or make a table of your own with CREATE TABLE … AS SELECT"));
        }
        Ok(())
    }

    /// If the listing fails, the swap makes its own and reports the cause.
    async fn prepare_swap(&self) {
        let listing = self.list().await.ok();
        *self.prepared.lock() = listing.map(|listing| (listing, Instant::now()));
    }

    async fn swap(&self, base: &TableVersion, mut next: TableMetadata) -> Result<Swap> {
        let previous = base.metadata_location.as_deref().and_then(MetadataFile::parse);
        let (started, remembered) = (Instant::now(), self.last_commit().map(|last| last.version.clone()));
        let listing = match remembered.is_some() && remembered == previous {
            true => Some(Listing::default()),
            false => self.list_after(base, previous.as_ref()).await?,
        };
        let Some(listing) = listing else { return Ok(Swap::Lost) };
        // The base decides the name, so that all who build on it race for the same one.
        let gzip = previous.is_some() && base.stored_metadata().gzips_metadata().unwrap_or(false);
        let number = previous.map_or(1, |previous| previous.number + 1);
        let name = format!("v{number}{}.metadata.json", if gzip { ".gz" } else { "" });
        let version = MetadataFile { is_foreign: false, number, name };
        let unlogged = base.stamp_successor(&mut next)?;
        let (bytes, next) = (Bytes::from(next.encode(gzip)?), Arc::new(next));
        let size = bytes.len();
        let Published { tag, is_hinted } =
            match self.publish(&version, &next, bytes.clone(), listing.details.get(HINT_FILE)).await {
                Ok(Some(published)) => published,
                Ok(None) => return Ok(Swap::Lost),
                Err(error) => return Ok(Swap::Unknown(error)),
            };
        remember_metadata(&self.storage, &self.metadata_file(&version.name), bytes, Arc::clone(&next), tag);
        let tidy = async {
            if !is_hinted {
                self.put_hint(&version).await?;
            }
            base.retire(&next, &unlogged).await
        };
        match tidy.await {
            Ok(()) => {
                _ = LastCommit::remember(
                    &self.storage,
                    &self.metadata_file(""),
                    version,
                    Arc::clone(&next),
                    size,
                    started,
                )
            }
            Err(error) => log::warn!("committed {}, but could not tidy up after it: {error}", version.name),
        }
        Ok(Swap::Committed)
    }
}
