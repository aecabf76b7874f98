//! OPTIMIZE

mod exec;
mod operation;
mod packing;
mod selection;

pub use self::exec::OptimizeReport;
pub(crate) use self::exec::OptimizeWork;
pub(crate) use self::operation::Optimize;
pub(crate) use self::selection::Criteria;
