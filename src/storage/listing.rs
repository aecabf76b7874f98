//! The files that a user's path, folder or glob stands for.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt};
use glob::Pattern;
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::location::absolute_location;
use super::object::Object;
use super::stores::Storage;
use crate::runtime::ErrorKind;

/// What a path stands for.
pub(crate) struct Found {
    /// In the order of their names, with their metadata.
    pub(crate) files: Vec<(Object, ObjectMeta)>,
    /// The folder that was searched, unless the path names one file.
    pub(crate) folder: Option<Object>,
}

/// The file at a location, the visible files below a folder, or those that a glob or a folder that it matches holds.
/// A name that exists is never read as a glob.
pub(crate) async fn files_at(session: &dyn Session, location: &str) -> Result<Found> {
    files_of(share_store(session.runtime_env(), &absolute_location(location)?)?, location).await
}

/// Like [`files_at`], where `object` is what `location` means.
pub(crate) async fn files_of(object: Object, location: &str) -> Result<Found> {
    // Where a path is a folder or a glob, stores fail in several ways. The listing fails too if the cause is another.
    if let Ok(meta) = object.store.head(&object.path).await {
        return Ok(Found { files: vec![(object, meta)], folder: None });
    }
    let parts = object.path.as_ref().split('/').collect_vec();
    let folder_of = |length: usize| Path::parse(parts[..length].join("/")).map(|path| object.with_path(path));
    let mut literal = parts.len();
    for at in parts.iter().positions(|part| is_glob(part)).collect_vec() {
        if object.store.list(Some(&folder_of(at + 1)?.path)).next().await.is_none() {
            literal = at;
            break;
        }
    }
    let steps = parts[literal..].iter().map(|part| Pattern::new(part));
    let steps: Vec<_> =
        steps.try_collect().map_err(|error| plan_datafusion_err!("'{location}' is not a valid glob: {error}"))?;
    let folder = folder_of(literal)?;
    let is_wanted = |meta: &ObjectMeta| {
        let below = meta.location.prefix_match(&folder.path).into_iter().flatten().collect_vec();
        matches(&steps, &below.iter().map(AsRef::as_ref).collect_vec())
    };
    let files = folder
        .descendants()
        .await?
        .into_iter()
        .filter(is_wanted)
        .map(|meta| (folder.with_path(meta.location.clone()), meta));
    Ok(Found { files: files.sorted_by(|a, b| a.0.path.cmp(&b.0.path)).collect(), folder: Some(folder.clone()) })
}

/// Whether a listing has failed because the store has none, as S3 Tables, or the credentials do not reach to it.
pub(crate) fn forbids_listing(error: &DataFusionError) -> bool {
    matches!(ErrorKind::of(error), ErrorKind::Unsupported | ErrorKind::Denied)
}

pub(crate) fn is_glob(location: &str) -> bool {
    location.contains(['*', '?', '['])
}

/// Whether a glob's steps match a file, or a folder above it. A hidden name must be spelt with its first character.
fn matches(steps: &[Pattern], parts: &[&str]) -> bool {
    // `_partition=1` is a partition's folder.
    let is_hidden = |part: &str| part.starts_with('.') || (part.starts_with('_') && !part.contains('='));
    let is_any_depth = |step: &Pattern| step.as_str() == "**";
    // For each number of steps, whether they match the parts so far. After the last step, any visible part may follow.
    let mut reached = vec![false; steps.len() + 1];
    reached[0] = true;
    for part in parts {
        for (at, _) in steps.iter().enumerate().filter(|(_, step)| is_any_depth(step)) {
            reached[at + 1] |= reached[at];
        }
        let stays = |at: usize| reached[at] && steps.get(at).is_none_or(is_any_depth) && !is_hidden(part);
        let takes = |step: &Pattern| step.matches(part) && (!is_hidden(part) || step.as_str().starts_with(&part[..1]));
        reached =
            (0..reached.len()).map(|at| stays(at) || (at > 0 && reached[at - 1] && takes(&steps[at - 1]))).collect();
    }
    reached[steps.len()]
}

pub(crate) async fn listed(
    session: &dyn Session,
    url: &ListingTableUrl,
    extension: &str,
) -> Result<Vec<(Object, ObjectMeta)>> {
    let root = Storage::of(session.runtime_env()).object(url.object_store().as_str())?;
    let files: Vec<_> = url.list_all_files(session, root.store.as_ref(), extension).await?.try_collect().await?;
    Ok(files
        .into_iter()
        .map(|meta| (root.with_path(meta.location.clone()), meta))
        .sorted_by(|a, b| a.0.path.cmp(&b.0.path))
        .collect())
}

/// Makes a location's store known to DataFusion's own readers and writers.
pub(crate) fn share_store(runtime: &Arc<RuntimeEnv>, location: &str) -> Result<Object> {
    let object = Storage::of(runtime).object(location)?;
    let mut url = AsRef::<url::Url>::as_ref(&object.store_url).clone();
    // DataFusion looks for it under the scheme as it is spelled, such as `s3a`.
    let _ = location.split_once("://").map(|(scheme, _)| url.set_scheme(scheme));
    // The registry would take all the containers of an Azure account for one.
    if url.username().is_empty() && runtime.object_store_registry.get_store(&url).is_err() {
        runtime.register_object_store(&url, Arc::clone(&object.store));
    }
    Ok(object)
}
