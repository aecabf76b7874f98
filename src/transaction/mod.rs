//! Committing what operations have written.
//!
//! An operation hands its [`Change`] to a [`Committer`]. In an open transaction the change waits there with the others.
//! Otherwise it is a transaction of one, which is committed at once, and may be run again after a conflict.

mod batch;
mod change;
mod commit;
mod committer;
mod conflict;
mod draft;
mod new_table;
mod outcome;
mod session;
mod state;
mod turn;

pub(crate) use self::change::{Change, FileChange};
pub(crate) use self::committer::Committer;
pub(crate) use self::new_table::commit_new_table;
pub(crate) use self::session::{SessionTransaction, in_session, refuse_in_transaction};
pub use self::state::CommitReport;
pub(crate) use self::state::TransactionState;
