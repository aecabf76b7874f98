//! Errors, sorted by what the caller can do about them.

use std::error::Error;
use std::{fmt, io};

use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Result};
use datafusion::parquet::errors::ParquetError;
use serde::{Deserialize, Serialize};

use super::conflict::CommitConflict;

/// What a caller can do about an error.
///
/// ```
/// # use datafusion_serac::datafusion::prelude::SessionContext;
/// use datafusion_serac::{ErrorKind, SeracContext};
///
/// # #[tokio::main] async fn main() {
/// let error = SessionContext::new().serac_table("no_such_table").await.unwrap_err();
/// assert_eq!(ErrorKind::of(&error), ErrorKind::NotFound);
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another writer came first. It is safe to run the statement, or the whole transaction, again.
    Conflict,
    /// The commit may have taken effect. Look at the table before you run it again.
    OutcomeUnknown,
    /// There is no such table, schema, catalog, snapshot, tag or input file.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// Serac, DataFusion or the catalog lacks the feature.
    Unsupported,
    /// The statement, a setting or a value in the rows is wrong. It will fail again as it is.
    Invalid,
    /// A file is damaged, or one that the table names is missing.
    Corrupt,
    /// The credentials or the session's options do not allow it, or the table is read-only from here.
    Denied,
    /// A store, catalog or cluster did not answer, or is busy. Try again later.
    Unavailable,
    /// Anything else, such as too little memory or a fault in the code.
    Other,
}

/// How DataFusion's own messages about names start and end, since it gives them no type.
const NAME_MESSAGES: [(&str, &str, ErrorKind); 8] = [
    ("table '", "' not found", ErrorKind::NotFound),
    ("No table named ", "", ErrorKind::NotFound),
    ("failed to resolve ", "", ErrorKind::NotFound),
    ("Table '", "' doesn't exist.", ErrorKind::NotFound),
    ("View '", "' doesn't exist.", ErrorKind::NotFound),
    ("Schema '", "' doesn't exist.", ErrorKind::NotFound),
    ("Table '", "' already exists", ErrorKind::AlreadyExists),
    ("Schema '", "' already exists", ErrorKind::AlreadyExists),
];

impl ErrorKind {
    /// The kind of any error of a session that has Serac, whether it came through SQL or the typed API.
    pub fn of(error: &DataFusionError) -> Self {
        let causes = std::iter::successors(Some(error as &(dyn Error + 'static)), |error| (*error).source());
        // The innermost cause knows best.
        causes.filter_map(Self::of_one).last().unwrap_or(Self::Other)
    }

    /// An error of this kind, as a [`Catalog`](crate::Catalog) of your own should give them.
    pub fn error(self, message: impl Into<String>) -> DataFusionError {
        DataFusionError::External(Box::new(self.cause(message)))
    }

    /// For another crate's error to wrap.
    pub(crate) fn cause(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into() }
    }

    pub(crate) fn fail<T>(self, message: impl Into<String>) -> Result<T> {
        Err(self.error(message))
    }

    fn of_one(cause: &(dyn Error + 'static)) -> Option<Self> {
        if let Some(error) = cause.downcast_ref() {
            Self::of_datafusion(error)
        } else if let Some(error) = cause.downcast_ref() {
            Some(Self::of_store(error))
        } else if let Some(error) = cause.downcast_ref::<io::Error>() {
            // Its `source` passes over the error that it wraps.
            let wrapped = error.get_ref().and_then(|inner| Self::of_one(inner));
            wrapped.or((error.kind() == io::ErrorKind::PermissionDenied).then_some(Self::Denied))
        } else if let Some(failure) = cause.downcast_ref::<Failure>() {
            Some(failure.kind)
        } else {
            cause.is::<CommitConflict>().then_some(Self::Conflict)
        }
    }

    fn of_datafusion(error: &DataFusionError) -> Option<Self> {
        use DataFusionError::*;
        Some(match error {
            Plan(message) | Execution(message) => {
                let message = without_backtrace(message);
                let known =
                    NAME_MESSAGES.iter().find(|(start, end, _)| message.starts_with(start) && message.ends_with(end));
                known.map_or(Self::Invalid, |(.., kind)| *kind)
            }
            SQL(..) | SchemaError(..) | Configuration(_) => Self::Invalid,
            NotImplemented(_) => Self::Unsupported,
            ArrowError(cause, _) => match **cause {
                self::ArrowError::ParquetError(_) => Self::Corrupt,
                self::ArrowError::NotYetImplemented(_) => Self::Unsupported,
                self::ArrowError::MemoryError(_)
                | self::ArrowError::IoError(..)
                | self::ArrowError::ExternalError(_) => Self::Other,
                _ => Self::Invalid,
            },
            ParquetError(cause) if matches!(**cause, self::ParquetError::NYI(_)) => Self::Unsupported,
            ParquetError(_) => Self::Corrupt,
            ResourcesExhausted(_) | Internal(_) => Self::Other,
            _ => return None,
        })
    }

    fn of_store(error: &object_store::Error) -> Self {
        use object_store::Error::*;
        match error {
            NotFound { .. } => Self::NotFound,
            AlreadyExists { .. } => Self::AlreadyExists,
            PermissionDenied { .. } | Unauthenticated { .. } => Self::Denied,
            NotSupported { .. } | NotImplemented { .. } => Self::Unsupported,
            InvalidPath { .. } | UnknownConfigurationKey { .. } => Self::Invalid,
            // A listing that is refused has no variant of its own.
            Generic { source, .. }
                if ["401 Unauthorized", "403 Forbidden"].iter().any(|status| source.to_string().contains(status)) =>
            {
                Self::Denied
            }
            _ => Self::Unavailable,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Failure {
    kind: ErrorKind,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Failure {}

fn without_backtrace(message: &str) -> &str {
    message.split(DataFusionError::BACK_TRACE_SEP).next().unwrap_or_default()
}

/// What an error says, to be quoted in another.
pub(crate) fn message_of(error: &DataFusionError) -> String {
    match error {
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => without_backtrace(message).into(),
        DataFusionError::External(cause) => cause.to_string(),
        other => other.strip_backtrace(),
    }
}

/// Turns a failure to understand a file into an error that names it.
pub(crate) fn unreadable<E: Into<DataFusionError>>(location: &str) -> impl Fn(E) -> DataFusionError {
    move |error| {
        let error = error.into();
        let kind = match ErrorKind::of(&error) {
            _ if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => return error,
            kind @ (ErrorKind::Denied | ErrorKind::Unavailable | ErrorKind::Unsupported) => kind,
            _ => ErrorKind::Corrupt,
        };
        kind.error(format!("cannot read {location}: {}", message_of(&error)))
    }
}

pub(crate) fn outcome_unknown(what: &str) -> impl Fn(DataFusionError) -> DataFusionError {
    move |cause| {
        ErrorKind::OutcomeUnknown.error(format!(
            "the outcome of the commit is unknown, so no file was deleted; look for {what} before you run the statement again: {}",
            message_of(&cause)
        ))
    }
}

/// For a failure that follows a commit of the same statement.
pub(crate) fn after(committed: &str) -> impl Fn(DataFusionError) -> DataFusionError {
    move |cause| match CommitConflict::find(&cause) {
        Some(conflict) => conflict.after_commits(),
        None => {
            ErrorKind::of(&cause).error(format!("{committed}, but then the statement failed: {}", message_of(&cause)))
        }
    }
}
