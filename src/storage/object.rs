//! One file or folder.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::TryStreamExt;
use md5::{Digest, Md5};
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use url::Url;

use super::location::key_of;
use crate::runtime::joined;

/// A file or folder in an object store.
///
/// Iceberg's locations are literal: `%`, `#` and `?` are part of the name.
#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) store_url: ObjectStoreUrl,
    pub(crate) path: Path,
    /// Equal for the files that one request can name together.
    pub(super) store_id: usize,
}

/// What a store says of a file's content: it differs if the content does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tag(String);

impl Tag {
    pub(crate) fn of(e_tag: Option<String>) -> Option<Self> {
        e_tag.filter(|tag| !tag.is_empty()).map(|tag| Self(tag.trim_matches('"').into()))
    }

    /// Whether it shows that the file holds just this. Most stores tag a small file with its MD5.
    pub(crate) fn proves(&self, content: &str) -> bool {
        self.0 == hex::encode(Md5::digest(content))
    }
}

impl Object {
    pub(crate) async fn read(&self) -> Result<Bytes> {
        Ok(self.store.get(&self.path).await?.bytes().await?)
    }

    /// A local file has no tag, since its time of change is too coarse.
    pub(crate) async fn read_with_tag(&self) -> Result<(Bytes, Option<Tag>)> {
        let result = self.store.get(&self.path).await?;
        let tag = Tag::of(result.meta.e_tag.clone()).filter(|_| self.is_remote());
        Ok((result.bytes().await?, tag))
    }

    /// Overwrites a remote file if it still has the tag that its listing gave, and if the store can do that.
    pub(crate) async fn replace(&self, bytes: impl Into<Bytes>, listed: &ObjectMeta) -> bool {
        let mode = PutMode::Update(UpdateVersion { e_tag: listed.e_tag.clone(), version: None });
        self.store.put_opts(&self.path, bytes.into().into(), mode.into()).await.is_ok()
    }

    /// Whether the store says that there is no such file.
    pub(crate) async fn is_gone(&self) -> bool {
        matches!(self.store.head(&self.path).await, Err(object_store::Error::NotFound { .. }))
    }

    /// Writes a file durably.
    pub(crate) async fn put(&self, bytes: impl Into<Bytes>) -> Result<()> {
        self.store.put(&self.path, bytes.into().into()).await?;
        self.sync().await
    }

    /// The files and the folders directly inside this folder.
    pub(crate) async fn children(&self) -> Result<ListResult> {
        Ok(self.store.list_with_delimiter(Some(&self.path)).await?)
    }

    /// The names of the files directly inside this folder, with what a remote store says of each. On local disk it
    /// asks nothing about them, and has folders too.
    pub(crate) async fn file_names(&self, is_wanted: fn(&str) -> bool) -> Result<Vec<(String, Option<ObjectMeta>)>> {
        let Some(path) = self.local_path() else {
            let files = self.children().await?.objects.into_iter();
            let named = files.filter_map(|file| Some((file.location.filename()?.to_owned(), Some(file))));
            return Ok(named.filter(|(name, _)| is_wanted(name)).collect());
        };
        let list = move || {
            let mut names = vec![];
            for entry in unless_gone(path.read_dir())?.into_iter().flatten() {
                let name = entry?.file_name().into_string().ok().filter(|name| is_wanted(name));
                names.extend(name.map(|name| (name, None)));
            }
            Ok(names)
        };
        joined(SpawnedTask::spawn_blocking(list)).await?
    }

    /// The files at every depth below this folder.
    pub(crate) async fn descendants(&self) -> Result<Vec<ObjectMeta>> {
        Ok(self.store.list(Some(&self.path)).try_collect().await?)
    }

    /// Like [`Self::descendants`], but on local disk it follows no link, and shows the drafts of
    /// killed writers, which `object_store` hides.
    pub(crate) async fn inventory(&self) -> Result<Vec<ObjectMeta>> {
        let Some(root) = self.local_path() else { return self.descendants().await };
        joined(SpawnedTask::spawn_blocking(move || walk(root))).await?
    }

    pub(crate) fn is_inside(&self, folder: &Self) -> bool {
        self.store_url == folder.store_url && self.path.prefix_matches(&folder.path)
    }

    pub(crate) fn sibling(&self, name: &str) -> Self {
        self.with_path(self.path.parent().unwrap_or_default().join(name))
    }

    pub(crate) fn with_path(&self, path: Path) -> Self {
        Self { path, ..self.clone() }
    }

    pub(crate) async fn delete(&self) -> Result<()> {
        if let Some(path) = self.local_path() {
            return Ok(unless_gone(tokio::fs::remove_file(path).await).map(drop)?);
        }
        match self.store.delete(&self.path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn remove_if_empty_folder(&self) {
        // It fails on a folder that holds anything, which is what is wanted.
        let _ = self.local_path().map(std::fs::remove_dir);
    }

    /// Tells the system that a local file will not be read again soon. It is only advice, so a failure does not matter.
    pub(crate) fn leave_page_cache(&self) {
        #[cfg(target_os = "linux")]
        if let Some(Ok(file)) = self.local_path().map(std::fs::File::open) {
            let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
        }
    }

    /// Flushes a local file or folder to disk, which `object_store` never does.
    pub(crate) async fn sync(&self) -> Result<()> {
        sync_paths(self.local_path().into_iter().collect()).await
    }

    /// Flushes the folders above a local file, so that its name survives a crash.
    pub(crate) async fn sync_folders(&self, levels: usize) -> Result<()> {
        let parts: Vec<_> = self.path.parts().collect();
        let folders = (1..parts.len()).rev().take(levels).map(|depth| parts[..depth].iter().cloned().collect());
        let folders: Vec<_> = folders.filter_map(|folder| self.with_path(folder).local_path()).collect();
        sync_paths(folders).await
    }

    pub(crate) fn url(&self) -> Result<Url> {
        let mut url: Url = AsRef::<Url>::as_ref(&self.store_url).clone();
        url.path_segments_mut()
            .map_err(|()| plan_datafusion_err!("{} has no path", self.store_url))?
            .clear()
            .extend(self.path.as_ref().split('/'));
        Ok(url)
    }

    pub(crate) fn location(&self) -> String {
        format!("{}{}", self.store_url.as_str().trim_start_matches("file://"), key_of(&self.path))
    }

    /// Whether each request for it is a round trip.
    pub(crate) fn is_remote(&self) -> bool {
        AsRef::<Url>::as_ref(&self.store_url).scheme() != "file"
    }

    pub(crate) fn local_path(&self) -> Option<PathBuf> {
        (self.store_url == ObjectStoreUrl::local_filesystem()).then(|| format!("/{}", self.path).into())
    }
}

/// A store's own output may show its credentials.
impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.location())
    }
}

async fn sync_paths(paths: Vec<PathBuf>) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let sync = |path| unless_gone(std::fs::File::open(path).and_then(|file| file.sync_all())).map(drop);
    Ok(joined(SpawnedTask::spawn_blocking(move || paths.into_iter().try_for_each(sync))).await??)
}

fn walk(root: PathBuf) -> Result<Vec<ObjectMeta>> {
    let (mut folders, mut files) = (vec![root], vec![]);
    while let Some(folder) = folders.pop() {
        for entry in unless_gone(folder.read_dir())?.into_iter().flatten() {
            let entry = entry?;
            match (unless_gone(entry.metadata())?, entry.path().to_str().map(Path::parse)) {
                (Some(meta), _) if meta.is_dir() => folders.push(entry.path()),
                (Some(meta), Some(Ok(location))) if meta.is_file() => {
                    let last_modified = meta.modified()?.into();
                    files.push(ObjectMeta { location, last_modified, size: meta.len(), e_tag: None, version: None });
                }
                _ => {}
            }
        }
    }
    Ok(files)
}

fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// For small files, such as manifests.
pub(crate) const CONCURRENT_REQUESTS: usize = 64;
