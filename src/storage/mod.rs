//! Files by the locations that Iceberg records.

#[cfg(feature = "cloud")]
mod cloud;
mod listing;
mod location;
mod new_files;
mod object;
mod properties;
mod stores;
mod upload;
mod whole_ranges;

use quick_cache::Weighter;

#[cfg(feature = "cloud")]
pub(crate) use self::cloud::{connector, s3_builder};
pub(crate) use self::listing::{Found, files_at, is_glob, listed, share_store};
pub(crate) use self::location::{absolute_location, same_location};
pub(crate) use self::new_files::{NewFiles, delete_all};
pub(crate) use self::object::{CONCURRENT_REQUESTS, Object};
pub(crate) use self::properties::{Properties, is_secret, required};
use self::stores::BySize;
pub(crate) use self::stores::{Cached, Storage};
pub(crate) use self::upload::Upload;

impl Weighter<(String, Option<u64>), Cached> for BySize {
    fn weight(&self, (location, _): &(String, Option<u64>), content: &Cached) -> u64 {
        let size = match content {
            Cached::Manifest(bytes) => bytes.len(),
            Cached::Positions(positions) => positions.serialized_size(),
        };
        (location.len() + size) as u64
    }
}
