//! Files by the locations that Iceberg records, through the session's object stores.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use url::Url;

/// A file or folder in an object store.
///
/// Iceberg's locations are literal: `%`, `#` and `?` are part of the name.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) store_url: ObjectStoreUrl,
    pub(crate) path: Path,
}

impl Object {
    pub(crate) fn at(runtime: &RuntimeEnv, location: &str) -> Result<Self> {
        let (store_url, path) = split_location(location)?;
        Ok(Self { store: runtime.object_store(&store_url)?, store_url, path })
    }

    pub(crate) async fn read(&self) -> Result<Bytes> {
        Ok(self.store.get(&self.path).await?.bytes().await?)
    }

    /// Writes a file durably. With [`PutMode::Create`] it fails if the file exists.
    pub(crate) async fn put(&self, bytes: impl Into<Bytes>, mode: PutMode) -> Result<()> {
        self.store.put_opts(&self.path, bytes.into().into(), mode.into()).await?;
        self.sync().await
    }

    /// The files and the folders directly inside this folder.
    pub(crate) async fn children(&self) -> Result<ListResult> {
        Ok(self.store.list_with_delimiter(Some(&self.path)).await?)
    }

    /// The files at every depth below this folder.
    pub(crate) async fn descendants(&self) -> Result<Vec<ObjectMeta>> {
        Ok(self.store.list(Some(&self.path)).try_collect().await?)
    }

    pub(crate) fn with_path(&self, path: Path) -> Self {
        Self { path, ..self.clone() }
    }

    pub(crate) async fn delete(&self) -> Result<()> {
        match self.store.delete(&self.path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn remove_if_empty_folder(&self) {
        // It fails on a folder that holds anything, which is what is wanted.
        let _ = self.local_path().map(std::fs::remove_dir);
    }

    /// Flushes a local file or folder to disk, which `object_store` never does.
    pub(crate) async fn sync(&self) -> Result<()> {
        let Some(path) = self.local_path().filter(|path| path.exists()) else { return Ok(()) };
        let task = SpawnedTask::spawn_blocking(move || std::fs::File::open(path)?.sync_all());
        Ok(joined(task).await??)
    }

    /// Flushes the folders above a local file, so that its name survives a crash.
    pub(crate) async fn sync_folders(&self, levels: usize) -> Result<()> {
        let parts: Vec<_> = self.path.parts().collect();
        for depth in (1..parts.len()).rev().take(levels) {
            self.with_path(parts[..depth].iter().cloned().collect()).sync().await?;
        }
        Ok(())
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
        format!("{}{}", self.store_url.as_str().trim_start_matches("file://"), self.path)
    }

    pub(crate) fn local_path(&self) -> Option<PathBuf> {
        (self.store_url == ObjectStoreUrl::local_filesystem()).then(|| format!("/{}", self.path).into())
    }
}

/// The file at a location, the visible files below a folder, or those that match a glob, with
/// their metadata. A name that exists is never read as a glob.
pub(crate) async fn files_at(session: &dyn Session, location: &str) -> Result<Vec<(Object, ObjectMeta)>> {
    let object = Object::at(session.runtime_env(), &absolute_location(location)?)?;
    if let Ok(meta) = object.store.head(&object.path).await {
        return Ok(vec![(object, meta)]);
    }
    let inside = object.descendants().await?;
    if inside.is_empty() && is_glob(location) {
        return listed(session, &ListingTableUrl::parse(location)?, "").await;
    }
    let is_hidden = |meta: &ObjectMeta| {
        meta.location.prefix_match(&object.path).into_iter().flatten().any(|part| part.as_ref().starts_with(['.', '_']))
    };
    Ok(inside
        .into_iter()
        .filter(|meta| !is_hidden(meta))
        .map(|meta| (object.with_path(meta.location.clone()), meta))
        .sorted_by(|a, b| a.0.path.cmp(&b.0.path))
        .collect())
}

pub(crate) fn is_glob(location: &str) -> bool {
    location.contains(['*', '?', '['])
}

pub(crate) async fn listed(
    session: &dyn Session,
    url: &ListingTableUrl,
    extension: &str,
) -> Result<Vec<(Object, ObjectMeta)>> {
    let root = Object::at(session.runtime_env(), url.object_store().as_str())?;
    let files: Vec<_> = url.list_all_files(session, root.store.as_ref(), extension).await?.try_collect().await?;
    Ok(files
        .into_iter()
        .map(|meta| (root.with_path(meta.location.clone()), meta))
        .sorted_by(|a, b| a.0.path.cmp(&b.0.path))
        .collect())
}

/// Makes a local location absolute and drops a trailing slash.
pub(crate) fn absolute_location(location: &str) -> Result<String> {
    let (store_url, path) = match split_scheme(location) {
        Some(("file", _)) | None => {
            let path = location.strip_prefix("file:").unwrap_or(location);
            let path = resolve_existing_part(&std::path::absolute(path)?);
            return path
                .into_os_string()
                .into_string()
                .map_err(|_| plan_datafusion_err!("'{location}' does not resolve to a UTF-8 path"));
        }
        Some(_) => split_location(location)?,
    };
    Ok(format!("{}{path}", store_url.as_str()).trim_end_matches('/').to_owned())
}

/// Whether two locations are spellings of one place.
pub(crate) fn same_location(a: &str, b: &str) -> bool {
    matches!((absolute_location(a), absolute_location(b)), (Ok(a), Ok(b)) if a == b)
}

fn resolve_existing_part(path: &std::path::Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve_existing_part(parent).join(name),
        _ => path.to_owned(),
    })
}

fn split_scheme(location: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = location.split_once(':')?;
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    (is_scheme && rest.starts_with('/')).then_some((scheme, rest))
}

fn split_location(location: &str) -> Result<(ObjectStoreUrl, Path)> {
    let (store_url, path) = match split_scheme(location) {
        None => (ObjectStoreUrl::local_filesystem(), location),
        Some(("file", path)) => (ObjectStoreUrl::local_filesystem(), path),
        Some((scheme, rest)) => {
            let scheme = if matches!(scheme, "s3a" | "s3n") { "s3" } else { scheme };
            let rest = rest.trim_start_matches('/');
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            (ObjectStoreUrl::parse(format!("{scheme}://{authority}"))?, path)
        }
    };
    let path = Path::parse(path.trim_start_matches('/'))
        .map_err(|error| plan_datafusion_err!("'{location}' is not a usable location: {error}"))?;
    Ok((store_url, path))
}

/// Turns a failure to understand a file into an error that names it.
pub(crate) fn unreadable<E: Into<DataFusionError>>(location: &str) -> impl Fn(E) -> DataFusionError {
    move |error| match error.into() {
        exhausted if matches!(exhausted.find_root(), DataFusionError::ResourcesExhausted(_)) => exhausted,
        DataFusionError::Execution(message) => exec_datafusion_err!("cannot read {location}: {message}"),
        error => exec_datafusion_err!("cannot read {location}: {}", error.strip_backtrace()),
    }
}

/// Waits for a task, passing its panic on.
pub(crate) async fn joined<T: 'static>(task: SpawnedTask<T>) -> Result<T> {
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))
}

/// Runs I/O for one of DataFusion's synchronous hooks. A thread of its own keeps a
/// single-threaded runtime from deadlocking.
pub(crate) fn block_on<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Files that no commit names yet. They are deleted when this is dropped, unless they were kept.
#[derive(Debug, Default)]
pub(crate) struct NewFiles(Mutex<Vec<Object>>);

impl NewFiles {
    pub(crate) fn add(&self, object: Object) -> Object {
        self.0.lock().push(object.clone());
        object
    }

    /// Makes the names of the files durable.
    pub(crate) async fn sync_folders(&self) -> Result<()> {
        let files = self.0.lock().clone();
        for file in files.iter().unique_by(|file| file.path.parent()) {
            file.sync_folders(2).await?;
        }
        Ok(())
    }

    /// Stops looking after the files, and returns them.
    pub(crate) fn keep(&self) -> Vec<Object> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        let mut remote = Vec::new();
        for file in self.keep() {
            match file.local_path() {
                Some(path) if std::fs::remove_file(&path).is_ok() => {}
                _ => remote.push(file),
            }
        }
        if let (false, Ok(runtime)) = (remote.is_empty(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                for file in remote {
                    if let Err(error) = file.delete().await {
                        log::warn!("could not remove the unused file {}: {error}", file.path);
                    }
                }
            });
        }
    }
}
