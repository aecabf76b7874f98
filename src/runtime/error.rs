//! Errors, sorted by what the caller can do about them.

use std::fmt;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};

/// Another writer changed what a statement depends on, so the statement changed nothing.
/// It is safe to run it again.
#[derive(Debug)]
pub struct CommitConflict {
    reason: String,
    follows_commits: bool,
}

impl CommitConflict {
    /// The conflict that caused `error`, if one did.
    pub fn find(error: &DataFusionError) -> Option<&Self> {
        match error.find_root() {
            DataFusionError::External(cause) => cause.downcast_ref(),
            _ => None,
        }
    }

    pub(crate) fn because<T>(reason: impl Into<String>) -> Result<T> {
        Err(DataFusionError::External(Box::new(Self { reason: reason.into(), follows_commits: false })))
    }

    /// This conflict, in a statement whose earlier steps were committed.
    pub(crate) fn after_commits(&self) -> DataFusionError {
        DataFusionError::External(Box::new(Self { reason: self.reason.clone(), follows_commits: true }))
    }
}

impl fmt::Display for CommitConflict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let effect = if self.follows_commits { "only its earlier steps were committed" } else { "nothing was changed" };
        write!(f, "commit conflict: {}; {effect}, so run the statement again", self.reason)
    }
}

impl std::error::Error for CommitConflict {}

pub(crate) fn outcome_unknown(what: &str) -> impl Fn(DataFusionError) -> DataFusionError {
    move |cause| {
        exec_datafusion_err!(
            "the outcome of the commit is unknown, so no file was deleted; look for {what} before you run the statement again: {}",
            cause.strip_backtrace()
        )
    }
}

/// For a failure that follows a commit of the same statement.
pub(crate) fn after(committed: &str) -> impl Fn(DataFusionError) -> DataFusionError {
    move |cause| match CommitConflict::find(&cause) {
        Some(conflict) => conflict.after_commits(),
        None => exec_datafusion_err!("{committed}, but then the statement failed: {}", cause.strip_backtrace()),
    }
}

/// Turns a failure to understand a file into an error that names it.
pub(crate) fn unreadable<E: Into<DataFusionError>>(location: &str) -> impl Fn(E) -> DataFusionError {
    move |error| match error.into() {
        exhausted if matches!(exhausted.find_root(), DataFusionError::ResourcesExhausted(_)) => exhausted,
        DataFusionError::Execution(message) => exec_datafusion_err!("cannot read {location}: {message}"),
        error => exec_datafusion_err!("cannot read {location}: {}", error.strip_backtrace()),
    }
}
