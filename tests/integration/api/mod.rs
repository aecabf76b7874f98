//! The Rust API, and what SQL alone cannot show: memory, repeated execution, other sessions.

mod cluster_by;
mod column_statistics;
mod curves;
mod deregistration;
mod enums;
mod execution;
mod inputs;
mod key_statistics;
mod limits;
mod logging;
mod memory;
mod merge_source;
mod other_extension;
mod parameters;
mod plain_files;
mod plain_sql;
mod progress;
mod range_composition;
mod range_model;
mod range_repartition;
mod range_spilling;
mod range_streaming;
mod registration;
mod slt;
mod small_pool;
mod sql_options;
