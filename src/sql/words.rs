//! Keywords and names.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

pub(super) fn is_word(token: &TokenWithSpan, expected: &str) -> bool {
    matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

pub(super) fn normalize(state: &SessionState, name: &Ident) -> String {
    let folds = state.config_options().sql_parser.enable_ident_normalization && name.quote_style.is_none();
    if folds { name.value.to_ascii_lowercase() } else { name.value.clone() }
}
