//! From a URL's scheme to its cloud.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, plan_err};
use object_store::ObjectStore;
use url::Url;

use super::parts::InParts;
use super::{azure, gcs, s3};
use crate::storage::access::Access;
use crate::storage::location::is_azure;
use crate::storage::reads::Reads;

/// `None` for a scheme of another kind.
pub(in crate::storage) fn connect(url: &Url, access: Access) -> Result<Option<Arc<dyn ObjectStore>>> {
    let properties = access.properties.clone();
    let store = match url.scheme() {
        "s3" => s3::connect(url, access),
        "gs" => gcs::connect(url, access),
        scheme if is_azure(scheme) => azure::connect(url, access),
        _ => return Ok(None),
    };
    match store {
        Err(DataFusionError::ObjectStore(error)) => {
            plan_err!("cannot set up the store {url}: {}", properties.redact(&error.to_string()))
        }
        store => Ok(Some(InParts.over(store?))),
    }
}
