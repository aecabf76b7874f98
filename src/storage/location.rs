//! The spellings of a location: `/a`, `file:/a`, `file:///a`, `s3://b/a`, `s3a://b/a`.

use std::path::PathBuf;

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use itertools::Itertools;
use object_store::path::Path;

/// Stands for the empty part of `a//b` in a `Path`, which may have none. Unicode keeps it for such private use.
pub(super) const EMPTY_PART: &str = "\u{fdd0}";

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
    Ok(format!("{}{}", store_url.as_str(), key_of(&path)).trim_end_matches('/').to_owned())
}

/// The name that the store knows.
pub(super) fn key_of(path: &Path) -> String {
    path.as_ref().replace(EMPTY_PART, "")
}

pub(crate) fn is_remote(location: &str) -> bool {
    split_scheme(location).is_some_and(|(scheme, _)| scheme != "file")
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

pub(super) fn split_location(location: &str) -> Result<(ObjectStoreUrl, Path)> {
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
    let parts = path.trim_matches('/').split('/');
    // To S3 and GCS a key is only text. Azure's clients, like a disk, take two slashes for one.
    let path = match AsRef::<url::Url>::as_ref(&store_url).scheme() {
        "file" => parts.filter(|part| !matches!(*part, "" | ".")).join("/"),
        "s3" | "gs" if path.trim_matches('/').contains("//") => {
            parts.map(|part| if part.is_empty() { EMPTY_PART } else { part }).join("/")
        }
        scheme if is_azure(scheme) => parts.filter(|part| !part.is_empty()).join("/"),
        _ => path.trim_matches('/').into(),
    };
    let path =
        Path::parse(path).map_err(|error| plan_datafusion_err!("'{location}' is not a usable location: {error}"))?;
    Ok((store_url, path))
}

pub(super) fn is_azure(scheme: &str) -> bool {
    matches!(scheme, "abfs" | "abfss" | "az" | "azure" | "wasb" | "wasbs")
}
