//! The accumulators of `key_statistics` and `merge_key_statistics`.

mod common;
mod frame;
mod groups;
mod whole;

pub(crate) use self::common::{Gathering, Input, no_rows, state_fields};
