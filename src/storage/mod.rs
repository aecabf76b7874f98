//! Files by the locations that Iceberg records.

mod access;
mod cache;
#[cfg(feature = "cloud")]
mod cloud;
mod hive;
mod listing;
mod location;
mod new_files;
mod object;
mod properties;
mod reads;
mod stores;
mod tail;
mod upload;

pub(crate) use self::access::{Vended, Vendor};
#[cfg(any(feature = "glue", feature = "rest"))]
pub(crate) use self::cloud::{AwsSigner, Http, Reply, is_plain_url};
pub(crate) use self::hive::{FolderValues, folder_values};
pub(crate) use self::listing::{Found, files_at, files_of, forbids_listing, is_glob, listed, share_store};
pub(crate) use self::location::{absolute_location, is_remote, same_location};
pub(crate) use self::new_files::{NewFiles, delete_all};
pub(crate) use self::object::{CONCURRENT_REQUESTS, Object, Tag};
pub(crate) use self::properties::{Properties, is_secret, required};
pub(crate) use self::stores::Storage;
pub(crate) use self::tail::{KeptFiles, SMALL_FILE_BYTES};
pub(crate) use self::upload::Upload;
