//! Spark's everyday functions, and some for JSON.

mod aggregates;
mod computed;
mod dates;
mod json;
mod list;
mod regexes;
mod shorthands;
mod texts;

pub(crate) use self::list::{spark_aggregates, spark_scalars};
