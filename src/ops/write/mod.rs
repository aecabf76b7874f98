//! INSERT, INSERT OVERWRITE and TRUNCATE, and the writing of new rows for every other operation.

mod exec;
mod operation;
mod rolling_writer;
mod target;

pub(crate) use self::exec::{Input, SMALL_INPUT_BYTES, Write, read_ahead, write_arranged};
pub(crate) use self::operation::Insert;
pub(crate) use self::rolling_writer::RollingWriter;
pub(crate) use self::target::{TableKey, WriteTarget, is_divided, run_of};
