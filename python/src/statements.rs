//! What must be known of a text of SQL before it is run.

use std::collections::BTreeSet;

use datafusion_serac::datafusion::common::{Result, plan_err};
use datafusion_serac::datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion_serac::datafusion::sql::sqlparser::parser::ParserError;
use datafusion_serac::datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use pyo3::prelude::*;

use crate::errors::raise;

const SESSION_VERBS: [&str; 11] =
    ["ABORT", "BEGIN", "COMMIT", "DEALLOCATE", "END", "PREPARE", "RESET", "ROLLBACK", "SET", "START", "USE"];
/// These run while they are planned, which is before parameters get their values.
const IMMEDIATE_VERBS: [&str; 7] = ["ALTER", "CALL", "COMMENT", "CREATE", "DROP", "RESTORE", "VACUUM"];
/// A connection without autocommit opens no transaction for these.
const UPKEEP_VERBS: [&str; 4] = ["COPY", "ERASE", "OPTIMIZE", "VACUUM"];

pub(crate) struct Statement {
    /// With `$1`, `$2` and so on in the place of each `?`.
    pub(crate) text: String,
    verb: String,
}

fn tokens_of(text: &str) -> Result<Vec<TokenWithSpan>> {
    Ok(Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(ParserError::from)?)
}

/// Those before the first quote.
fn leading_tokens(text: &str) -> Vec<TokenWithSpan> {
    let mut tokens = vec![];
    let _ = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens);
    tokens.into_iter().take_while(|token| !matches!(token.token, Token::SingleQuotedString(_))).collect()
}

impl Statement {
    /// Its placeholders must be just those that have `values`, which are named without the `$`.
    pub(crate) fn new(text: &str, values: &BTreeSet<&str>) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        // Spark's escapes are the engine's to read.
        let tokens = if values.is_empty() && text.contains("\\'") { leading_tokens(text) } else { tokens_of(text)? };
        let verb = tokens.iter().find_map(|token| match &token.token {
            Token::Word(word) => Some(word.value.to_ascii_uppercase()),
            _ => None,
        });
        let (mut marks, mut wanted) = (vec![], BTreeSet::new());
        for token in &tokens {
            match &token.token {
                Token::Placeholder(name) if name == "?" => marks.push(token.span.start),
                Token::Placeholder(name) => drop(wanted.insert(name[1..].to_owned())),
                _ => {}
            }
        }
        if !marks.is_empty() && !wanted.is_empty() {
            return plan_err!("a statement has either ? or $1 and $name for its parameters, not both");
        }
        wanted.extend((1..=marks.len()).map(|number| number.to_string()));
        let own = Self { text: numbered(text, &marks), verb: verb.unwrap_or_default() };
        if own.verb == "PREPARE" && values.is_empty() {
            return Ok(own);
        }
        if let Some(name) = wanted.iter().find(|name| !values.contains(name.as_str())) {
            return plan_err!("the parameter ${name} has no value");
        }
        if let Some(name) = values.iter().find(|name| !wanted.contains(**name)) {
            return plan_err!("there is a value for the parameter ${name}, which the statement does not have");
        }
        if !values.is_empty() && (own.changes_session() || IMMEDIATE_VERBS.contains(&own.verb.as_str())) {
            return plan_err!("{} takes no parameters; pass the rows of a query with parameters as a frame", own.verb);
        }
        Ok(own)
    }

    pub(crate) fn changes_session(&self) -> bool {
        SESSION_VERBS.contains(&self.verb.as_str())
    }

    pub(crate) fn is_insert(&self) -> bool {
        self.verb == "INSERT"
    }

    pub(crate) fn is_upkeep(&self) -> bool {
        UPKEEP_VERBS.contains(&self.verb.as_str())
    }
}

fn numbered(text: &str, marks: &[Location]) -> String {
    let (mut marks, mut place, mut result) = (marks.iter().zip(1..).peekable(), Location::new(1, 1), String::new());
    for letter in text.chars() {
        match marks.next_if(|(mark, _)| **mark == place) {
            Some((_, number)) => result += &format!("${number} "),
            None => result.push(letter),
        }
        place =
            if letter == '\n' { Location::new(place.line + 1, 1) } else { Location::new(place.line, place.column + 1) };
    }
    result
}

/// Refuses a part of a statement that would reach outside the parentheses that it is put in.
#[pyfunction]
pub(crate) fn check_fragment(text: &str) -> PyResult<()> {
    let check = || {
        let (mut depth, mut is_empty) = (0, true);
        for TokenWithSpan { token, .. } in tokens_of(text)? {
            depth += i32::from(token == Token::LParen) - i32::from(token == Token::RParen);
            is_empty &= matches!(token, Token::Whitespace(_));
            if depth < 0 || token == Token::SemiColon {
                return plan_err!("{text:?} is not one expression: it has a stray {token}");
            }
        }
        match (depth, is_empty) {
            (0, false) => Ok(()),
            (_, true) => plan_err!("an expression cannot be empty"),
            _ => plan_err!("{text:?} lacks a closing parenthesis"),
        }
    };
    check().map_err(raise)
}
