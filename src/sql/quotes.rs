//! Spark's `\'` inside a text, where the standard's reading makes no sense.

use std::borrow::Cow;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

/// The same text with `''` for each `\'`, if otherwise a quote stays open or a backslash stands outside of quotes.
/// Every character keeps its place.
pub(super) fn with_standard_quotes(sql: &str) -> Cow<'_, str> {
    let makes_sense = |sql: &str| {
        Tokenizer::new(&GenericDialect, sql).tokenize().is_ok_and(|tokens| !tokens.contains(&Token::Backslash))
    };
    if !sql.contains("\\'") || makes_sense(sql) {
        return sql.into();
    }
    // A backslash that follows another escapes nothing.
    let standard = sql.split("\\\\").map(|part| part.replace("\\'", "''")).collect::<Vec<_>>().join("\\\\");
    if makes_sense(&standard) { standard.into() } else { sql.into() }
}
