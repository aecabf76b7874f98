//! ERASE: no file of the table holds the rows afterwards.
//!
//! Its input names every stored row that matches, in the files of all snapshots. From those, `holders` finds the files
//! and snapshots that must go. One commit rewrites the current files, expires those snapshots, and notes what is left to
//! delete. `sweep` deletes that, and a second commit drops the note, so a run after a crash knows where to go on.

mod exec;
mod holders;
mod sweep;

pub(crate) use self::exec::Erase;
pub use self::exec::EraseReport;
