//! VACUUM

mod exec;
mod options;

pub(crate) use self::options::Vacuum;
pub use self::options::{UnusedFile, VacuumReport};
