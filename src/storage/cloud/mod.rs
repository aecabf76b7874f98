//! S3, GCS and Azure, set up from their usual variables and then from Iceberg's properties.
//!
//! `object_store` makes the requests. Each passes through a transport of ours, which signs it anew for every try.

mod aws;
#[cfg(feature = "aws")]
mod aws_chain;
mod azure;
mod connect;
mod double_slashes;
mod gcs;
mod http;
mod lease;
mod parts;
mod s3;
mod transport;

#[cfg(any(feature = "glue", feature = "rest"))]
pub(crate) use self::aws::AwsSigner;
pub(super) use self::connect::connect;
#[cfg(any(feature = "glue", feature = "rest"))]
pub(crate) use self::http::{Http, Reply, is_plain_url};
