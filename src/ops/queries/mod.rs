//! Clustering for the queries of a log.

mod advice;
mod conditions;
mod constants;
mod learn;
mod log;
mod scopes;
mod terms;
mod trial;

pub(crate) use self::advice::{advise, query_boxes};
pub use self::learn::LearningReport;
pub(crate) use self::learn::learn;
pub(crate) use self::log::QueryLog;
