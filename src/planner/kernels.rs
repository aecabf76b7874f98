//! The functions that only plans hold.

use super::dml::INSERT_IF;
use super::subqueries::ONLY_ROW;
use super::workarounds::{
    ADD, CANONICAL, CAST, DATE_FORMAT, DIVIDE, FIRST_NOT_NULL, IDENTITY, IS_BETWEEN, IS_ONE_OF, LIKE_PATTERN,
    LONG_NUMBER, MULTIPLY, NEGATE, NOW, NULLABLE, NULLS_INSIDE, PARSE_TIME, SIMILAR_PATTERN, SUBTRACT, TO_INSTANT,
    TO_LOCAL, TRUNCATE, TRY_CAST,
};

/// The functions that a name describes.
pub(crate) fn kernels() -> impl Iterator<Item = datafusion::logical_expr::ScalarUDF> {
    let own = [CAST, TRY_CAST, NULLABLE, NULLS_INSIDE, ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE, SIMILAR_PATTERN];
    let more = [
        LIKE_PATTERN,
        DATE_FORMAT,
        FIRST_NOT_NULL,
        IS_BETWEEN,
        IS_ONE_OF,
        TO_LOCAL,
        TO_INSTANT,
        NOW,
        TRUNCATE,
        PARSE_TIME,
    ];
    let others = [CANONICAL, IDENTITY, LONG_NUMBER, ONLY_ROW, INSERT_IF];
    own.into_iter().chain(more).chain(others).map(Into::into)
}
