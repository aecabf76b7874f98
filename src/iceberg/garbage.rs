//! Which of the files in a table's location nothing needs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::data_file::Content;
use super::history::STATISTICS_KEYS;
use super::metadata::{Snapshot, TableMetadata};
use super::version::TableVersion;
use crate::runtime::{ErrorKind, message_of};
use crate::storage::{CONCURRENT_REQUESTS, Object, absolute_location, forbids_listing, is_remote};

const LARGE_READS_AT_ONCE: usize = 8;

pub(crate) struct Garbage {
    pub(crate) object: Object,
    pub(crate) size: u64,
    pub(crate) modified_ms: i64,
    pub(crate) kind: FileKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Listed(Content),
    Manifest,
    ManifestList,
    Statistics,
    Metadata,
    /// No snapshot names it, not even one that has just expired.
    Orphan,
}

/// By their locations.
pub(super) type NamedFiles = HashMap<String, FileKind>;

impl TableMetadata {
    pub(crate) fn check_owns_files(&self) -> Result<()> {
        match self.flag("gc.enabled", true)? {
            true => Ok(()),
            false => {
                plan_err!("the table's files cannot be deleted: 'gc.enabled' is false, as other tables may share them")
            }
        }
    }
}

/// The files in a table's location. They are listed before the table is read, so that the
/// files of a commit in between are never taken for garbage.
pub(crate) struct Inventory {
    root: Object,
    files: Vec<ObjectMeta>,
    /// Why the store lists nothing, if so. Only the files that the table names can be found then.
    refusal: Option<String>,
}

impl Inventory {
    pub(crate) async fn of(table: &TableVersion) -> Result<Self> {
        Self::of_folder(table, &table.metadata.location).await
    }

    pub(super) async fn of_folder(table: &TableVersion, folder: &str) -> Result<Self> {
        table.metadata.check_owns_files()?;
        let root = table.object(&absolute_location(folder)?)?;
        match root.inventory().await {
            Err(error) if root.is_remote() && forbids_listing(&error) => {
                Ok(Self { files: vec![], root, refusal: Some(message_of(&error)) })
            }
            files => Ok(Self { files: files?, root, refusal: None }),
        }
    }

    /// An error that says why orphans cannot be found, if so.
    pub(crate) fn check_listed(&self) -> Result<()> {
        let refuse = |cause| {
            ErrorKind::Denied.fail(format!(
                "orphan files cannot be found, since the store does not list the table's folder: {cause}"
            ))
        };
        self.refusal.as_ref().map_or(Ok(()), refuse)
    }

    /// With those of `named` that are there, where nothing could be listed.
    async fn with_named<'a>(&self, table: &TableVersion, named: impl Iterator<Item = &'a String>) -> Result<Self> {
        let objects =
            named.filter_map(|location| table.object(location).ok()).filter(|file| file.is_inside(&self.root));
        let find = |file: Object| async move {
            match file.store.head(&file.path).await.map_err(Into::into) {
                // To those who may not list, S3 denies that a key is missing.
                Err(error) if matches!(ErrorKind::of(&error), ErrorKind::NotFound | ErrorKind::Denied) => Ok(None),
                found => found.map(Some),
            }
        };
        let found = stream::iter(objects.unique_by(|file| file.path.clone()).map(find).collect_vec());
        let files: Vec<_> = found.buffer_unordered(CONCURRENT_REQUESTS).try_collect().await?;
        Ok(Self { root: self.root.clone(), files: files.into_iter().flatten().collect(), refusal: None })
    }

    /// The files that `before` names and `table` does not, and those that neither names and that
    /// were last written before `orphans_until_ms`.
    pub(crate) async fn garbage(
        &self,
        table: &TableVersion,
        before: &TableMetadata,
        orphans_until_ms: i64,
    ) -> Result<Vec<Garbage>> {
        let mut needed = named_files(table, &table.metadata, table.metadata.snapshots.iter(), false).await?;
        needed.extend(metadata_files(table));
        let kept: HashSet<_> = table.metadata.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect();
        let gone = before.snapshots.iter().filter(|snapshot| !kept.contains(&snapshot.snapshot_id));
        let expired = named_files(table, before, gone, true).await?;
        if self.refusal.is_none() {
            return self.sort_out(table, needed, expired, orphans_until_ms).await;
        }
        let found = self.with_named(table, expired.keys().filter(|location| !needed.contains_key(*location))).await?;
        found.sort_out(table, needed, expired, i64::MIN).await
    }

    async fn sort_out(
        &self,
        table: &TableVersion,
        needed: NamedFiles,
        expired: NamedFiles,
        orphans_until_ms: i64,
    ) -> Result<Vec<Garbage>> {
        let (needed, expired) = (self.locate(table, needed)?, self.locate(table, expired)?);
        let unneeded = self.files.iter().filter(|file| !needed.may_be(&file.location));
        let (named, unnamed): (Vec<_>, Vec<_>) = unneeded.partition(|file| expired.paths.contains_key(&file.location));
        let own_folders = [table.metadata.data_folder(), table.metadata.metadata_folder()]
            .map(|folder| absolute_location(&folder).and_then(|folder| table.object(&folder)));
        let is_orphan = |file: &&ObjectMeta| {
            file.last_modified.timestamp_millis() <= orphans_until_ms
                && own_folders.iter().flatten().any(|folder| file.location.prefix_matches(&folder.path))
        };
        let mut orphans: Vec<_> = unnamed.iter().copied().filter(is_orphan).collect();
        if !orphans.is_empty()
            && let Some(stranger) = self.other_table(table, &unnamed).await?
        {
            log::warn!("no orphan files are removed, since {stranger:?} belongs to another table");
            orphans.clear();
        }
        let garbage = |file: &ObjectMeta| {
            self.as_garbage(file, expired.paths.get(&file.location).copied().unwrap_or(FileKind::Orphan))
        };
        Ok(named.into_iter().chain(orphans).map(garbage).collect())
    }

    /// The metadata files of the table's earlier versions that its log no longer names, written before `until_ms`.
    /// Unlike other orphans, none can be part of a running commit, which has a higher number.
    pub(crate) async fn superseded_metadata(&self, table: &TableVersion, until_ms: i64) -> Result<Vec<Garbage>> {
        let number = |name: &str| {
            let digits = name.trim_start_matches('v').split(['.', '-']).next();
            digits.filter(|_| name.contains(".metadata.json"))?.parse::<u64>().ok()
        };
        let newest = table.metadata_location.as_deref().and_then(|location| number(location.rsplit('/').next()?));
        let logged = self.locate(table, metadata_files(table).collect())?;
        let is_superseded = |file: &&ObjectMeta| {
            file.location.filename().and_then(number).is_some_and(|own| Some(own) < newest)
                && file.last_modified.timestamp_millis() <= until_ms
                && !logged.may_be(&file.location)
        };
        let if_own = |file: Garbage| async move {
            let metadata = match file.object.read().await {
                Err(_) if file.object.is_gone().await => return Ok(None),
                bytes => TableMetadata::parse(&bytes?),
            };
            Result::<_>::Ok(metadata.is_ok_and(|old| old.table_uuid == table.metadata.table_uuid).then_some(file))
        };
        let files =
            self.files.iter().filter(is_superseded).map(|file| if_own(self.as_garbage(file, FileKind::Metadata)));
        let own: Vec<_> = stream::iter(files.collect_vec()).buffer_unordered(LARGE_READS_AT_ONCE).try_collect().await?;
        Ok(own.into_iter().flatten().collect())
    }

    fn as_garbage(&self, file: &ObjectMeta, kind: FileKind) -> Garbage {
        Garbage { object: self.object(file), size: file.size, modified_ms: file.last_modified.timestamp_millis(), kind }
    }

    /// A metadata file that shows that the location is shared.
    async fn other_table(&self, table: &TableVersion, unnamed: &[&ObjectMeta]) -> Result<Option<Object>> {
        for file in
            unnamed.iter().filter(|file| file.location.filename().is_some_and(|name| name.contains(".metadata.json")))
        {
            let object = self.object(file);
            let bytes = match object.read().await {
                Err(_) if object.is_gone().await => continue,
                bytes => bytes?,
            };
            // What does not parse is the draft of a killed writer.
            if TableMetadata::parse(&bytes).is_ok_and(|other| other.table_uuid != table.metadata.table_uuid) {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    fn object(&self, file: &ObjectMeta) -> Object {
        self.root.with_path(file.location.clone())
    }

    fn locate(&self, table: &TableVersion, locations: NamedFiles) -> Result<Located> {
        let listed: HashSet<_> = self.files.iter().map(|file| &file.location).collect();
        let (mut located, mut folders) = (Located::default(), HashMap::new());
        for (location, kind) in &locations {
            let (folder, name) = location.rsplit_once('/').unwrap_or(("", location));
            let folder = folders.entry(folder).or_insert_with(|| folder_object(table, folder));
            let in_own_store = folder.as_ref().filter(|folder| folder.store_url == self.root.store_url);
            match in_own_store.and_then(|folder| Path::parse(format!("{}/{name}", folder.path)).ok()) {
                Some(path) if listed.contains(&path) => drop(located.paths.insert(path, *kind)),
                _ => drop(located.unmatched_names.insert(name.into())),
            }
        }
        Ok(located)
    }
}

/// A remote folder may end in a slash of its own, which only a file's location shows.
fn folder_object(table: &TableVersion, folder: &str) -> Option<Object> {
    if !is_remote(folder) {
        return table.object(&absolute_location(folder).ok()?).ok();
    }
    let file = table.object(&format!("{folder}/file")).ok()?;
    Some(file.with_path(file.path.parent()?))
}

#[derive(Default)]
struct Located {
    paths: HashMap<Path, FileKind>,
    /// Of files that are elsewhere, or spelled in a way that we do not know.
    unmatched_names: HashSet<String>,
}

impl Located {
    fn may_be(&self, path: &Path) -> bool {
        self.paths.contains_key(path) || path.filename().is_some_and(|name| self.unmatched_names.contains(name))
    }
}

/// The files inside its location that a table names.
pub(crate) async fn purgeable_files(table: &TableVersion) -> Result<Vec<Object>> {
    let mut inventory = Inventory::of(table).await?;
    let mut named = named_files(table, &table.metadata, table.metadata.snapshots.iter(), true).await?;
    named.extend(metadata_files(table));
    if inventory.refusal.is_some() {
        inventory = inventory.with_named(table, named.keys()).await?;
    }
    Ok(inventory.locate(table, named)?.paths.into_keys().map(|path| inventory.root.with_path(path)).collect())
}

fn metadata_files(table: &TableVersion) -> impl Iterator<Item = (String, FileKind)> {
    let log = table.metadata.metadata_log.iter().map(|entry| entry.metadata_file.clone());
    log.chain(table.metadata_location.clone())
        .chain([format!("{}/metadata/version-hint.text", table.metadata.location)])
        .map(|location| (location, FileKind::Metadata))
}

pub(super) fn statistics_files(metadata: &TableMetadata) -> impl Iterator<Item = String> {
    let statistics = STATISTICS_KEYS.iter().flat_map(|key| metadata.statistics(key));
    statistics.filter_map(|entry| Some(entry["statistics-path"].as_str()?.into()))
}

/// The statistics files of `metadata`, and all that `snapshots` name. A list of what to delete may
/// be incomplete; one of what to keep may not.
pub(super) async fn named_files<'a>(
    table: &TableVersion,
    metadata: &TableMetadata,
    snapshots: impl Iterator<Item = &'a Arc<Snapshot>>,
    may_be_incomplete: bool,
) -> Result<NamedFiles> {
    fn tolerate<T: Default>(outcome: Result<T>, is_tolerant: bool) -> Result<T> {
        if is_tolerant { Ok(outcome.unwrap_or_default()) } else { outcome }
    }
    let mut files: NamedFiles = statistics_files(metadata).map(|location| (location, FileKind::Statistics)).collect();
    let snapshots: Vec<_> = snapshots.collect();
    files.extend(
        snapshots.iter().filter_map(|snapshot| Some((snapshot.manifest_list.clone()?, FileKind::ManifestList))),
    );

    let reads: Vec<_> = snapshots.iter().map(|snapshot| table.manifests_of(snapshot)).collect();
    let (mut lists, mut manifests) = (stream::iter(reads).buffer_unordered(CONCURRENT_REQUESTS), vec![]);
    while let Some(list) = lists.next().await {
        manifests.extend(
            tolerate(list, may_be_incomplete)?
                .into_iter()
                .filter(|manifest| files.insert(manifest.path.clone(), FileKind::Manifest).is_none()),
        );
    }
    let read = |manifest| async { tolerate(table.entries_of(manifest).await, may_be_incomplete) };
    let mut entries = stream::iter(manifests).map(read).buffer_unordered(CONCURRENT_REQUESTS);
    while let Some(entries) = entries.try_next().await? {
        files.extend(entries.iter().map(|entry| (entry.file.path.clone(), FileKind::Listed(entry.file.content))));
    }
    Ok(files)
}
