//! Comparing, sorting and searching keys.
//!
//! Keys are compared as bytes in Arrow's row format, so one code path serves every type.

mod boundaries;
mod encoder;
mod integer_search;
mod order;
mod row_format;
mod word_search;

pub(crate) use self::boundaries::Boundaries;
pub(crate) use self::encoder::{KeyEncoder, canonical_floats, check_orderable, plain_type};
pub(crate) use self::order::{key_order, row_order, sorted_keys, word_at};
pub(crate) use self::row_format::RowFormat;
