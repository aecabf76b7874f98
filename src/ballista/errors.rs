//! Bringing an executor's error to the client as the sentence that it is.
//!
//! Ballista sends an error's debug form, inside those of others.

use ballista_core::error::BallistaError;
use datafusion::common::{DataFusionError, exec_datafusion_err};

/// The message follows, in hexadecimal, which no layer escapes.
const MARK: &str = " [serac message ";

pub(super) fn from_cluster(error: DataFusionError, cluster: &str) -> DataFusionError {
    let text = error.message().into_owned();
    let marked = text.rsplit_once(MARK).and_then(|(_, rest)| hex::decode(rest.split_once(']')?.0).ok());
    match marked.and_then(|bytes| String::from_utf8(bytes).ok()) {
        Some(message) => DataFusionError::Execution(message),
        None if text.contains("tonic::transport::Error") => {
            exec_datafusion_err!("cannot reach the scheduler at {cluster}: {text}")
        }
        None => exec_datafusion_err!("the cluster at {cluster} could not run the statement: {text}"),
    }
}

pub(super) fn for_client(error: DataFusionError) -> DataFusionError {
    let Some(message) = message_of(&error) else { return error };
    let message = message.split(DataFusionError::BACK_TRACE_SEP).next().unwrap_or_default();
    DataFusionError::Execution(format!("{message}{MARK}{}]", hex::encode(message)))
}

/// `None` for the errors after which the scheduler runs the task again.
fn message_of(error: &DataFusionError) -> Option<String> {
    match error.find_root() {
        DataFusionError::IoError(_) => None,
        DataFusionError::External(cause) if cause.is::<BallistaError>() => match cause.downcast_ref()? {
            BallistaError::DataFusionError(inner) => message_of(inner),
            BallistaError::ArrowError(inner) => Some(inner.to_string()),
            _ => None,
        },
        root @ DataFusionError::Execution(_) => Some(root.message().into_owned()),
        root => Some(root.strip_backtrace()),
    }
}
