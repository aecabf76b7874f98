//! VACUUM

mod exec;

pub(crate) use self::exec::{DryRun, Vacuum};
