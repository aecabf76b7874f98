//! Committing what operations have written: isolation, retries and reruns.

mod commit;
mod conflict;

pub(crate) use self::commit::{commit_change, commit_metadata, commit_new_table};
