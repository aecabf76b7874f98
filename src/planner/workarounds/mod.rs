//! What DataFusion 55 gets wrong, and what a Serac statement gets in its place.
//!
//! Each file says what the fault is, and has a test that fails once DataFusion has mended it.

mod aggregates;
mod casts;
mod choices;
mod conditions;
mod false_keys;
mod fence;
mod floats;
mod fractions;
mod free_values;
mod guards;
pub(crate) mod ignored_clauses;
mod in_turn;
pub(crate) mod misread;
pub(crate) mod null_safe_joins;
mod nullability;
mod overflow;
mod parquet_sources;
mod patterns;
mod push_down;
mod reductions;
mod repeats;
mod row_values;
mod set_operations;
mod simplify;
mod sliding;
mod spellings;
#[cfg(test)]
mod still_wrong;
mod times;
mod types;
mod zones;

pub(crate) use self::casts::{CAST, TRY_CAST, null_of};
pub(crate) use self::choices::lenient_coalesce;
pub(crate) use self::false_keys::{WithoutInferredKeys, has_keys, without_keys};
pub(crate) use self::fence::FenceExec;
pub(crate) use self::floats::{CANONICAL, as_key};
pub(crate) use self::fractions::{LONG_NUMBER, check_nothing_was_lost, is_long_number, long_number};
pub(crate) use self::free_values::{free_columns, map_free};
pub(crate) use self::guards::{is_join_key, is_movable, may_fail};
pub(crate) use self::ignored_clauses::{MarkIgnoredClauses, take_ignored};
pub(crate) use self::in_turn::{Form, InTurn};
pub(crate) use self::misread::{MOST_DEPTH, Place, refuse_lost_outer_joins, refuse_misbound_names};
pub(crate) use self::null_safe_joins::{IDENTITY, identity};
pub(crate) use self::nullability::{NULLABLE, NULLS_INSIDE};
pub(crate) use self::overflow::{ADD, DIVIDE, MULTIPLY, NEGATE, SUBTRACT};
pub(crate) use self::parquet_sources::guard_parquet_sources;
pub(crate) use self::patterns::{DATE_FORMAT, LIKE_PATTERN, SIMILAR_PATTERN, strftime_pattern};
pub(crate) use self::push_down::{push_down, with_guarded_keys};
pub(crate) use self::reductions::Reduction;
pub(crate) use self::repeats::{FIRST_NOT_NULL, IS_BETWEEN, IS_ONE_OF};
pub(crate) use self::row_values::compare_rows;
pub(crate) use self::set_operations::mend_set_operations;
pub(crate) use self::simplify::Simplifier;
pub(crate) use self::spellings::{kernel_spellings, without_spellings};
#[cfg(test)]
pub(crate) use self::still_wrong::still_wrong;
pub(crate) use self::times::CHOSEN_UTC;
pub(crate) use self::types::settle_types;
pub(crate) use self::zones::{NOW, PARSE_TIME, TO_INSTANT, TO_LOCAL, TRUNCATE};
