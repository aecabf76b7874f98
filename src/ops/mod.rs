//! The operations on a table, a folder for each. One reads the table and writes files, and a transaction commits them.

mod cluster;
mod commit;
mod one_shot;
mod optimize;
mod row_level;
mod vacuum;
mod write;
mod written;

pub(crate) use self::cluster::{Cluster, OnCluster, cluster_of};
pub(crate) use self::commit::{Commit, CommitKind, Rerun};
pub(crate) use self::one_shot::OneShot;
pub(crate) use self::optimize::Optimize;
pub(crate) use self::row_level::{Action, RowLevel, nullable_schema};
pub(crate) use self::vacuum::{DryRun, Vacuum};
pub(crate) use self::write::{Input, SMALL_INPUT_BYTES, Write, WriteTarget, write_arranged};
pub(crate) use self::written::{Written, receive};
