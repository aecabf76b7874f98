//! The typed API: adding Serac to a session, and its tables, builders and transactions.

mod alter;
mod branches;
mod changes;
mod context;
mod dataframe;
mod import;
mod lifecycle;
mod macros;
mod merge;
mod merge_clause;
mod names;
mod read;
mod registration;
mod row_level;
mod table;
mod transaction;
mod upkeep;
mod write;

pub use self::alter::AlterBuilder;
pub use self::changes::ChangesBuilder;
pub use self::context::SeracContext;
pub use self::dataframe::SeracDataFrame;
pub use self::import::AddFilesBuilder;
pub use self::lifecycle::{CreateTableBuilder, DropTableBuilder};
pub use self::merge::MergeBuilder;
pub use self::merge_clause::{Matched, MergeClause, NotMatched, NotMatchedBySource};
pub use self::names::ColumnPath;
pub use self::read::{ReferenceInfo, ScanBuilder, SnapshotInfo};
#[cfg(feature = "spark")]
pub use self::registration::register_spark_functions;
pub use self::registration::{SeracSessionBuilder, register};
pub use self::row_level::{DeleteBuilder, UpdateBuilder};
pub use self::table::Table;
pub use self::transaction::Transaction;
pub use self::upkeep::{OptimizeBuilder, VacuumBuilder};
pub use self::write::{AppendBuilder, OverwriteBuilder};
