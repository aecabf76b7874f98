//! Joins that spill. DataFusion's hash join holds one side in memory, and fails if that does not fit.

mod exec;
mod few_keys;
mod key_ranges;
mod rounds;
mod rule;
mod sides;

pub(crate) use self::exec::SpillingJoinExec;
pub(crate) use self::rule::SpillJoins;
pub(crate) use self::sides::hold_the_smaller_side;
