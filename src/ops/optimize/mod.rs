//! OPTIMIZE

mod exec;
mod gain;
mod health;
mod options;
mod packing;
mod regions;
mod report;
mod selection;
mod steps;

pub(crate) use self::exec::OptimizeWork;
pub(crate) use self::health::Health;
pub(crate) use self::options::Optimize;
pub use self::report::{OptimizeReport, PickedFile};
pub(crate) use self::selection::Criteria;
pub use self::selection::RewriteReason;
