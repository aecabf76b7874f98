//! The rows that commits have changed.
//!
//! Only the files in which two snapshots differ are read, and of those only the rows that one side lacks. Where a commit
//! has both removed and added rows, they are paired: equal ones were only carried, and those of one key were updated.

mod pairing;
mod provider;
mod rows;

pub(crate) use self::pairing::ChangeType;
pub(crate) use self::provider::TableChanges;
pub(crate) use self::rows::{MarkedRows, changed_rows};
