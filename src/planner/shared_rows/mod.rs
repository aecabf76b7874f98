//! Rows that are computed once, for several readers in one plan.

mod exec;
mod provider;

pub(crate) use self::exec::SharedRowsExec;
pub(crate) use self::provider::SharedRows;
