//! Plans the functions that need more than their arguments: constants, settings, or all the rows of their clause.

mod arguments;
mod ids;
mod operators;

pub(crate) use self::arguments::{give_sketch_size, is_range_window, settle_index_types};
pub(crate) use self::ids::{lower_range_ids, needs_its_clause};
pub(crate) use self::operators::PlanRangeOperators;
