//! The forms of INSERT and MERGE that the parser lacks, and ERASE, respelled as statements that it knows.

use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parser::SqlParser;
use super::words::is_word;
use crate::planner::WriteForm;

pub(super) fn respell(
    state: &SessionState,
    dialect: &dyn Dialect,
    mut tokens: Vec<TokenWithSpan>,
) -> Result<(Vec<TokenWithSpan>, WriteForm)> {
    let mut form = WriteForm::default();
    let Some(verb) = verb_of(&tokens) else { return Ok((tokens, form)) };
    if is_word(&tokens[verb], "ERASE") {
        tokens[verb].token = Token::make_keyword("DELETE");
        return Ok((tokens, WriteForm { erases: true, ..form }));
    }
    if starts_with(&tokens[verb + 1..], "WITH SCHEMA EVOLUTION") {
        tokens.drain(verb + 1..verb + 4);
        form.evolves = true;
    }
    let has_own_clause =
        || tokens.iter().any(|token| ["NAME", "REPLACE", "PARTITION"].iter().any(|word| is_word(token, word)));
    if !is_word(&tokens[verb], "INSERT") || !has_own_clause() {
        return Ok((tokens, form));
    }
    let mut parser = SqlParser::new(state, dialect, tokens[verb + 1..].to_vec())?;
    let overwrites = parser.takes("OVERWRITE");
    parser.takes("INTO");
    parser.takes("TABLE");
    if parser.inner.parser.parse_object_name(false).is_err() {
        return Ok((tokens, form));
    }
    // The parser wants the columns first, and then PARTITION.
    let place = |parser: &SqlParser| (verb + 1 + parser.inner.parser.index()).min(tokens.len());
    let (start, mut columns, mut partition) = (place(&parser), vec![], vec![]);
    loop {
        let at = place(&parser);
        if !form.is_by_name && parser.takes("BY NAME") {
            form.is_by_name = true;
        } else if partition.is_empty() && parser.takes("PARTITION") {
            parser.expect_token(Token::LParen)?;
            parser.separated(Token::Comma, |parser| Ok(parser.inner.parser.parse_expr()?))?;
            parser.expect_token(Token::RParen)?;
            partition = tokens[at..place(&parser)].to_vec();
        } else if parser.sees("REPLACE WHERE") {
            if overwrites || !partition.is_empty() {
                return plan_err!("REPLACE WHERE goes with INSERT INTO, and without PARTITION");
            }
            parser.expect("REPLACE WHERE")?;
            parser.inner.parser.parse_expr()?;
            let own = |token| TokenWithSpan::new(token, tokens[at].span);
            partition = [
                &[own(Token::make_keyword("PARTITION")), own(Token::LParen)],
                &tokens[at + 2..place(&parser)],
                &[own(Token::RParen)],
            ]
            .concat();
            form.replaces = true;
        } else if columns.is_empty()
            && let Some(length) = column_list(&tokens[at..])
        {
            columns = tokens[at..at + length].to_vec();
            (0..length).for_each(|_| parser.inner.parser.advance_token());
        } else {
            return Ok(([&tokens[..start], &columns, &partition, &tokens[at..]].concat(), form));
        }
    }
}

/// The place of INSERT, MERGE or ERASE, if the statement is one, perhaps after `PREPARE` or `WITH`.
fn verb_of(tokens: &[TokenWithSpan]) -> Option<usize> {
    let is_verb = |at: usize| {
        let rest = &tokens[at..];
        ["INSERT INTO", "INSERT OVERWRITE", "INSERT WITH", "MERGE WITH", "ERASE FROM"]
            .iter()
            .any(|words| starts_with(rest, words))
    };
    if !["PREPARE", "WITH"].iter().any(|word| starts_with(tokens, word)) {
        return (!tokens.is_empty() && is_verb(0)).then_some(0);
    }
    let mut depth = 0i32;
    (0..tokens.len())
        .find(|at| {
            depth += i32::from(tokens[*at].token == Token::LParen) - i32::from(tokens[*at].token == Token::RParen);
            let follows_head = *at > 0 && (tokens[at - 1].token == Token::RParen || is_word(&tokens[at - 1], "AS"));
            depth == 0 && (is_word(&tokens[*at], "SELECT") || (follows_head && is_verb(*at)))
        })
        .filter(|at| is_verb(*at))
}

fn starts_with(tokens: &[TokenWithSpan], words: &str) -> bool {
    words.split(' ').enumerate().all(|(at, word)| tokens.get(at).is_some_and(|token| is_word(token, word)))
}

/// The number of tokens in `(a, b)`, if they start with such a list and not with a query.
fn column_list(tokens: &[TokenWithSpan]) -> Option<usize> {
    let end = tokens.iter().position(|token| token.token == Token::RParen)?;
    let is_in_place = |(at, token): (usize, &TokenWithSpan)| match at % 2 {
        0 => token.token == if at == 0 { Token::LParen } else { Token::Comma },
        _ => matches!(token.token, Token::Word(_)),
    };
    (end > 0 && end % 2 == 0 && tokens[..end].iter().enumerate().all(is_in_place)).then_some(end + 1)
}
