//! The files that a user's path, folder or glob stands for.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{Object, Storage, absolute_location};

/// The file at a location, the visible files below a folder, or those that match a glob, with
/// their metadata. A name that exists is never read as a glob.
pub(crate) async fn files_at(session: &dyn Session, location: &str) -> Result<Vec<(Object, ObjectMeta)>> {
    let object = share_store(session.runtime_env(), &absolute_location(location)?)?;
    if let Ok(meta) = object.store.head(&object.path).await {
        return Ok(vec![(object, meta)]);
    }
    let inside = object.descendants().await?;
    if inside.is_empty() && is_glob(location) {
        return listed(session, &glob_url(&object, location)?, "").await;
    }
    let is_hidden = |meta: &ObjectMeta| {
        let mut parts = meta.location.prefix_match(&object.path).into_iter().flatten();
        // `_partition=1` is a partition's folder.
        parts.any(|part| {
            part.as_ref().starts_with('.') || (part.as_ref().starts_with('_') && !part.as_ref().contains('='))
        })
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

/// DataFusion finds a glob only in a local path.
fn glob_url(object: &Object, location: &str) -> Result<ListingTableUrl> {
    if !location.contains("://") {
        return ListingTableUrl::parse(location);
    }
    let parts = object.path.as_ref().split('/').collect_vec();
    let (folder, glob) = parts.split_at(parts.iter().take_while(|part| !is_glob(part)).count());
    let pattern = glob::Pattern::new(&glob.join("/"));
    let pattern = pattern.map_err(|error| plan_datafusion_err!("'{location}' is not a valid glob: {error}"))?;
    let mut url = object.with_path(Path::parse(folder.join("/"))?).url()?;
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    ListingTableUrl::try_new(url, Some(pattern))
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
    let url: &url::Url = object.store_url.as_ref();
    // The registry would take all the containers of an Azure account for one.
    if url.username().is_empty() && runtime.object_store(&object.store_url).is_err() {
        runtime.register_object_store(url, Arc::clone(&object.store));
    }
    Ok(object)
}
