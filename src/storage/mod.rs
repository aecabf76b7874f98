//! Files by the locations that Iceberg records.

mod cache;
#[cfg(feature = "cloud")]
mod cloud;
mod hive;
mod listing;
mod location;
mod new_files;
mod object;
mod properties;
mod stores;
mod upload;
mod whole_ranges;

#[cfg(feature = "cloud")]
pub(crate) use self::cloud::{connector, s3_builder};
pub(crate) use self::hive::{FolderValues, folder_values};
pub(crate) use self::listing::{Found, files_at, files_of, is_glob, listed, share_store};
pub(crate) use self::location::{absolute_location, same_location};
pub(crate) use self::new_files::{NewFiles, delete_all};
pub(crate) use self::object::{CONCURRENT_REQUESTS, Object};
pub(crate) use self::properties::{Properties, is_secret, required};
pub(crate) use self::stores::Storage;
pub(crate) use self::upload::Upload;
