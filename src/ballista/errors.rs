//! Bringing an executor's error to the client as the sentence that it is.
//!
//! Ballista sends an error's debug form, inside those of others.

use ballista_core::error::BallistaError;
use datafusion::common::DataFusionError;

use crate::runtime::{ErrorKind, message_of};

/// The kind and the message follow, in hexadecimal, which no layer escapes.
const MARK: &str = " [serac message ";

pub(super) fn from_cluster(error: DataFusionError, cluster: &str) -> DataFusionError {
    let text = error.message().into_owned();
    let marked = text.rsplit_once(MARK).and_then(|(_, rest)| hex::decode(rest.split_once(']')?.0).ok());
    match marked.and_then(|bytes| serde_json::from_slice::<(ErrorKind, String)>(&bytes).ok()) {
        Some((kind, message)) => kind.error(message),
        None if text.contains("tonic::transport::Error") => {
            ErrorKind::Unavailable.error(format!("cannot reach the scheduler at {cluster}: {text}"))
        }
        None => ErrorKind::Other.error(format!("the cluster at {cluster} could not run the statement: {text}")),
    }
}

pub(super) fn for_client(error: DataFusionError) -> DataFusionError {
    let Some((kind, message)) = explain(&error) else { return error };
    DataFusionError::Execution(format!(
        "{message}{MARK}{}]",
        hex::encode(serde_json::json!([kind, message]).to_string())
    ))
}

/// `None` for the errors after which the scheduler runs the task again.
fn explain(error: &DataFusionError) -> Option<(ErrorKind, String)> {
    match error.find_root() {
        DataFusionError::IoError(_) => None,
        DataFusionError::External(cause) if cause.is::<BallistaError>() => match cause.downcast_ref()? {
            BallistaError::DataFusionError(inner) => explain(inner),
            BallistaError::ArrowError(inner) => Some((ErrorKind::Invalid, inner.to_string())),
            _ => None,
        },
        root => Some((ErrorKind::of(root), message_of(root))),
    }
}
