//! The error of a statement that lost to another writer.

use std::fmt;

use datafusion::common::{DataFusionError, Result};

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
