//! VACUUM

mod exec;
mod options;

pub(crate) use self::options::{DEFAULT_ORPHAN_AGE_MS, Swept, Vacuum};
pub use self::options::{UnusedFile, VacuumReport};
