//! A subquery in brackets that stands first inside other brackets, which the parser takes for all that is there.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;

use crate::sql::words::is_word;

/// Respells `x IN ((query), …)` and `x > ANY ((query) UNION …)`.
pub(crate) fn respell_leading_subqueries(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is_any_of =
        |at: usize, words: &[&str]| tokens.get(at).is_some_and(|own| words.iter().any(|word| is_word(own, word)));
    let (mut open, mut inserted) = (vec![], vec![]);
    for (at, token) in tokens.iter().enumerate() {
        match token.token {
            Token::LParen => open.push(at),
            Token::RParen if let Some(start) = open.pop() => {
                let first_word = (start..at).find(|at| tokens[*at].token != Token::LParen).unwrap_or(at);
                let is_leading = start >= 2 && open.last() == Some(&(start - 1));
                if !is_leading || !is_any_of(first_word, &["SELECT", "WITH", "VALUES"]) {
                    continue;
                }
                let is_part_of_query = is_any_of(at + 1, &["UNION", "EXCEPT", "INTERSECT", "ORDER", "LIMIT", "OFFSET"]);
                let is_alone = tokens.get(at + 1).is_none_or(|next| next.token == Token::RParen);
                if is_part_of_query
                    && is_any_of(start - 2, &["ANY", "SOME", "ALL"])
                    && !is_any_of(start.wrapping_sub(3), &["UNION", "EXCEPT", "INTERSECT"])
                {
                    inserted.extend(
                        [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")]
                            .map(|new| (start, new)),
                    );
                } else if !is_part_of_query && !is_alone && is_any_of(start - 2, &["IN"]) {
                    inserted.extend([
                        (start, Token::make_keyword("COALESCE")),
                        (start, Token::LParen),
                        (at + 1, Token::RParen),
                    ]);
                }
            }
            _ => {}
        }
    }
    with_inserted(tokens.into_iter().enumerate(), inserted)
}

/// Puts each of `inserted` before the token of its index.
pub(super) fn with_inserted(
    tokens: impl Iterator<Item = (usize, TokenWithSpan)>,
    inserted: Vec<(usize, Token)>,
) -> Vec<TokenWithSpan> {
    let inserted =
        inserted.into_iter().sorted_by_key(|(at, _)| *at).map(|(at, token)| (at, TokenWithSpan::wrap(token)));
    inserted.merge_by(tokens, |new, old| new.0 <= old.0).map(|(_, token)| token).collect()
}
