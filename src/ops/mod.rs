//! The operations on a table, a folder for each. One reads the table and writes files, and a transaction commits them.

mod alter;
mod cluster;
mod node;
mod one_shot;
mod operation;
mod optimize;
mod report;
mod reread;
mod row_level;
mod statement;
mod vacuum;
mod write;
mod written;

pub(crate) use self::alter::{alter, restore};
pub(crate) use self::cluster::{Cluster, OnCluster};
pub(crate) use self::node::OperationNode;
pub(crate) use self::one_shot::OneShot;
pub(crate) use self::operation::{Rerun, Target};
pub use self::optimize::OptimizeReport;
pub(crate) use self::optimize::{Optimize, OptimizeWork};
pub(crate) use self::report::ReportSlot;
pub use self::report::WriteReport;
pub(crate) use self::reread::nullable_schema;
pub(crate) use self::row_level::{Action, ChangedRows, RowLevel, RowLevelOperation};
pub(crate) use self::statement::WriteStatement;
pub(crate) use self::vacuum::Vacuum;
pub use self::vacuum::{UnusedFile, VacuumReport};
pub(crate) use self::write::{Input, Insert, SMALL_INPUT_BYTES, Write, WriteTarget, write_arranged};
pub(crate) use self::written::{Written, receive};
