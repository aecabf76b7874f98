//! Tokens, and the pieces that several statements share.

use datafusion::sql::sqlparser::tokenizer::Location;
use std::collections::BTreeMap;

use datafusion::common::{DataFusionError, Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{ExprWithAlias, Ident, ObjectName, ObjectNamePart};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use itertools::Itertools;

use super::quotes::with_standard_quotes;
use super::syntax::{check_lengths, disguise_distinct, mend, respell_leading_subqueries};
use super::words::{is_word, normalize};
use crate::iceberg::{Term, Transform};
use crate::planner::{EVERY_COLUMN, IcebergCatalog};
use crate::runtime::or_temporary;

pub(super) fn dialect(state: &SessionState) -> Result<Box<dyn Dialect>> {
    let name = &state.config_options().sql_parser.dialect;
    dialect_from_str(name).ok_or_else(|| plan_datafusion_err!("unsupported SQL dialect {name}"))
}

/// The tokens of one statement, without its semicolons.
pub(super) fn tokenize(state: &SessionState, dialect: &dyn Dialect, sql: &str) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = Tokenizer::new(dialect, sql.trim_start_matches('\u{feff}'))
        .tokenize_with_location()
        .map_err(ParserError::from)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    while tokens.pop_if(|token| token.token == Token::SemiColon).is_some() {}
    if tokens.iter().any(|token| token.token == Token::SemiColon) {
        return plan_err!("serac_sql takes one statement at a time; split_statements divides a script");
    }
    check_lengths(&tokens)?;
    for (number, word) in tokens.iter().tuple_windows().filter(|(first, second)| first.span.end == second.span.start) {
        // The parser would take the rest for the number's alias.
        if let (Token::Number(digits, _), Token::Word(rest)) = (&number.token, &word.token)
            && rest.keyword == Keyword::NoKeyword
            && rest.quote_style.is_none()
        {
            return plan_err!("{digits}{rest} is not a number{}", number.span.start);
        }
    }
    // Spark writes brackets after it, which the parser does not expect.
    while let Some(at) = tokens.windows(3).position(|three| {
        is_word(&three[0], "CURRENT_CATALOG") && three[1].token == Token::LParen && three[2].token == Token::RParen
    }) {
        tokens.drain(at + 1..at + 3);
    }
    for at in (3..tokens.len()).rev() {
        let follows = |words: &[&str]| {
            tokens[at].token == Token::Mul
                && tokens[at - words.len()..at].iter().zip(words).all(|(token, word)| is_word(token, word))
        };
        let replacement = match () {
            () if follows(&["THEN", "INSERT"]) => vec![Token::make_keyword("ROW")],
            () if follows(&["THEN", "UPDATE", "SET"]) => {
                vec![Token::make_word(EVERY_COLUMN, None), Token::Eq, Token::make_keyword("NULL")]
            }
            () => continue,
        };
        let span = tokens[at].span;
        tokens.splice(at..=at, replacement.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }
    let tokens = respell_leading_subqueries(tokens);
    disguise_distinct(dialect, tokens, state.config_options().sql_parser.recursion_limit.into())
}

/// Divides a script at its semicolons. Returns the statements, and what follows the last
/// semicolon if that is more than blank space and comments.
///
/// ```
/// let (statements, rest) = datafusion_serac::split_statements("SELECT ';'; SELECT 2");
/// assert_eq!((statements, rest), (vec!["SELECT ';'"], Some(" SELECT 2")));
/// ```
pub fn split_statements(script: &str) -> (Vec<&str>, Option<&str>) {
    let mut tokens = Vec::new();
    // An open quote or comment belongs to the rest.
    let is_cut_short = Tokenizer::new(&GenericDialect, &with_standard_quotes(script))
        .tokenize_with_location_into_buf(&mut tokens)
        .is_err();
    let (mut line, mut column) = (1, 0);
    let mut places = script.char_indices().map(|(offset, character)| {
        column += 1;
        let place = (offset, line, column);
        (line, column) = if character == '\n' { (line + 1, 0) } else { (line, column) };
        place
    });
    let (mut statements, mut start, mut has_words) = (Vec::new(), 0, false);
    for TokenWithSpan { token, span } in tokens {
        if token == Token::SemiColon
            && let Some((end, ..)) =
                places.find(|(_, line, column)| (*line, *column) == (span.start.line, span.start.column))
        {
            statements.extend(has_words.then_some(&script[start..end]));
            (start, has_words) = (end + 1, false);
        } else {
            has_words |= !matches!(token, Token::Whitespace(_));
        }
    }
    (statements, (has_words || is_cut_short).then_some(&script[start..]))
}

/// Splits off `EXPLAIN` and its options, as a statement of their own over a dummy query.
pub(super) fn split_explain(mut tokens: Vec<TokenWithSpan>) -> (Option<Vec<TokenWithSpan>>, Vec<TokenWithSpan>) {
    const STARTS: [&str; 18] = [
        "SELECT", "WITH", "VALUES", "FROM", "INSERT", "COPY", "DELETE", "UPDATE", "MERGE", "OPTIMIZE", "CREATE",
        "ALTER", "DROP", "VACUUM", "RESTORE", "TRUNCATE", "ERASE", "CALL",
    ];
    let start = tokens.iter().position(|token| STARTS.iter().any(|word| is_word(token, word)));
    match start.filter(|_| is_word(&tokens[0], "EXPLAIN")) {
        Some(start) => {
            let start = start - tokens[..start].iter().rev().take_while(|token| token.token == Token::LParen).count();
            let statement = tokens.split_off(start);
            tokens.extend([Token::make_keyword("SELECT"), Token::make_keyword("NULL")].map(TokenWithSpan::wrap));
            (Some(tokens), statement)
        }
        None => (None, tokens),
    }
}

/// Spells `catalog.a.b.table` as `catalog."a.b".table`.
pub(super) fn join_namespace(state: &SessionState, name: &mut ObjectName) {
    if name.0.len() > 3 {
        let levels = name.0.drain(1..name.0.len() - 1).filter_map(|level| Some(normalize(state, level.as_ident()?)));
        let namespace = Ident::with_quote('"', levels.collect::<Vec<_>>().join("."));
        name.0.insert(1, ObjectNamePart::Identifier(namespace));
    }
}

pub(super) struct SqlParser<'a> {
    pub(super) state: &'a SessionState,
    pub(super) inner: DFParser<'a>,
    /// Whether half of a `>>` has been used to close a type.
    pub(super) has_spare_bracket: bool,
}

impl<'a> SqlParser<'a> {
    pub(super) fn new(state: &'a SessionState, dialect: &'a dyn Dialect, tokens: Vec<TokenWithSpan>) -> Result<Self> {
        let limit = state.config_options().sql_parser.recursion_limit;
        let inner = DFParserBuilder::new(tokens).with_dialect(dialect).with_recursion_limit(limit.into()).build()?;
        Ok(Self { state, inner, has_spare_bracket: false })
    }

    pub(super) fn standard_statement(mut self) -> Result<DataFusionStatement> {
        let statement = self.inner.parse_statement()?;
        self.end().map(|()| statement)
    }

    pub(super) fn end(&self) -> Result<()> {
        if self.peek() == Token::EOF && !self.has_spare_bracket {
            Ok(())
        } else {
            self.expected("the end of the statement")
        }
    }

    pub(super) fn peek(&self) -> Token {
        self.inner.parser.peek_token().token
    }

    pub(super) fn expected<T>(&self, what: &str) -> Result<T> {
        self.inner.parser.expected(what, self.inner.parser.peek_token()).map_err(DataFusionError::from)
    }

    /// Whether these words, separated by spaces, come next.
    pub(super) fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(at, word)| is_word(self.inner.parser.peek_nth_token_ref(at), word))
    }

    pub(super) fn takes(&mut self, words: &str) -> bool {
        let is_next = self.sees(words);
        words.split(' ').filter(|_| is_next).for_each(|_| self.inner.parser.advance_token());
        is_next
    }

    pub(super) fn takes_token(&mut self, token: Token) -> bool {
        self.inner.parser.consume_token(&token)
    }

    pub(super) fn expect(&mut self, words: &str) -> Result<()> {
        if self.takes(words) { Ok(()) } else { self.expected(words) }
    }

    pub(super) fn expect_token(&mut self, token: Token) -> Result<()> {
        Ok(self.inner.parser.expect_token(&token).map(drop)?)
    }

    pub(super) fn name(&mut self) -> Result<String> {
        Ok(normalize(self.state, &self.inner.parser.parse_identifier()?))
    }

    /// The name of a table that exists, which may be a temporary one.
    pub(super) fn table_name(&mut self) -> Result<TableReference> {
        self.stored_name().map(|name| or_temporary(self.state, name))
    }

    pub(super) fn stored_name(&mut self) -> Result<TableReference> {
        let mut name = self.inner.parser.parse_object_name(false)?;
        join_namespace(self.state, &mut name);
        object_name_to_table_reference(name, self.state.config_options().sql_parser.enable_ident_normalization)
    }

    /// The catalog and the namespace, as a schema and a table. `None` in another kind of catalog.
    pub(super) fn own_namespace(&mut self) -> Result<Option<TableReference>> {
        let (catalog, namespace) = self.namespace()?;
        let is_own = self.state.catalog_list().catalog(&catalog).is_some_and(|catalog| catalog.is::<IcebergCatalog>());
        Ok(is_own.then(|| TableReference::partial(catalog, namespace)))
    }

    pub(super) fn namespace(&mut self) -> Result<(String, String)> {
        let mut levels = self.column_path()?;
        let default = &self.state.config_options().catalog.default_catalog;
        let catalog = if levels.len() > 1 { levels.remove(0) } else { default.clone() };
        Ok((catalog, levels.join(".")))
    }

    /// `[TABLE] name`
    pub(super) fn table_after_keyword(&mut self) -> Result<TableReference> {
        if matches!(self.inner.parser.peek_nth_token_ref(1).token, Token::Word(_)) {
            self.takes("TABLE");
        }
        self.table_name()
    }

    pub(super) fn column_path(&mut self) -> Result<Vec<String>> {
        self.separated(Token::Period, Self::name)
    }

    /// An expression of one of Serac's own statements, of operators that bind tighter than `precedence`.
    pub(super) fn expression(&mut self, precedence: u8) -> Result<ExprWithAlias> {
        let mut expr = self.inner.parser.parse_subexpr(precedence)?;
        mend(self.state, &mut expr).map(|_| ExprWithAlias { expr, alias: None })
    }

    /// `LIKE 'pattern'`, with or without that word.
    pub(super) fn pattern(&mut self) -> Result<Option<String>> {
        (self.takes("LIKE") || matches!(self.peek(), Token::SingleQuotedString(_))).then(|| self.text()).transpose()
    }

    pub(super) fn takes_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.takes(words))
    }

    pub(super) fn text(&mut self) -> Result<String> {
        Ok(self.inner.parser.parse_literal_string()?)
    }

    pub(super) fn positive_number(&mut self, what: &str) -> Result<i32> {
        let Token::Number(text, _) = self.peek() else { return self.expected(&format!("{what}, a positive number")) };
        self.inner.parser.advance_token();
        text.parse()
            .ok()
            .filter(|number| *number > 0)
            .ok_or_else(|| plan_datafusion_err!("{what} must be from 1 to {}, not {text}", i32::MAX))
    }

    /// `12 HOURS`, or minutes or days.
    pub(super) fn duration_ms(&mut self) -> Result<i64> {
        let Token::Number(text, _) = self.peek() else { return self.expected("a number of hours, 0 or more") };
        self.inner.parser.advance_token();
        let units = [("MINUTE", 6e4), ("HOUR", 3.6e6), ("DAY", 8.64e7)];
        match (text.parse::<f64>(), units.iter().find(|(unit, _)| self.takes(unit) || self.takes(&format!("{unit}S"))))
        {
            (Ok(number), Some((_, ms))) => Ok((number * ms) as i64),
            _ => self.expected("MINUTES, HOURS or DAYS"),
        }
    }

    pub(super) fn separated<T>(
        &mut self,
        separator: Token,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while !self.has_spare_bracket && self.takes_token(separator.clone()) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list with commas, with or without parentheses.
    pub(super) fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let is_enclosed = self.takes_token(Token::LParen);
        let items = self.separated(Token::Comma, item)?;
        if is_enclosed {
            self.expect_token(Token::RParen)?;
        }
        Ok(items)
    }

    pub(super) fn property_key(&mut self) -> Result<String> {
        Ok(self.separated(Token::Period, |parser| Ok(parser.inner.parser.parse_identifier()?.value))?.join("."))
    }

    pub(super) fn properties(&mut self) -> Result<BTreeMap<String, String>> {
        let mut properties = BTreeMap::new();
        self.list(|parser| {
            let key = parser.property_key()?;
            parser.takes_token(Token::Eq);
            let value = match parser.peek() {
                Token::Number(number, _) => parser.inner.parser.parse_number_value().map(|_| number)?,
                _ => parser.inner.parser.parse_identifier()?.value,
            };
            match properties.insert(key.clone(), value) {
                Some(_) => plan_err!("the property '{key}' is given twice"),
                None => Ok(()),
            }
        })?;
        Ok(properties)
    }

    /// A column, or a transform of one.
    pub(super) fn term(&mut self) -> Result<Term> {
        let column = self.column_path()?;
        if !self.takes_token(Token::LParen) {
            return Ok(Term { transform: Transform::Identity, column });
        }
        let transform = match column.join(".").to_ascii_lowercase().as_str() {
            "identity" => Transform::Identity,
            "year" | "years" => Transform::Year,
            "month" | "months" => Transform::Month,
            "day" | "days" | "date" => Transform::Day,
            "hour" | "hours" | "date_hour" => Transform::Hour,
            "bucket" => return self.term_with_number(Transform::Bucket, "the number of buckets"),
            "truncate" => return self.term_with_number(Transform::Truncate, "the width"),
            other => {
                return plan_err!(
                    "unknown transform '{other}'; expected one of: year, month, day, hour, bucket, truncate"
                );
            }
        };
        let column = self.column_path()?;
        self.expect_token(Token::RParen).map(|()| Term { transform, column })
    }

    /// Spark puts the number first, and Trino last.
    fn term_with_number(&mut self, transform: fn(i32) -> Transform, what: &str) -> Result<Term> {
        let (number, column) = if matches!(self.peek(), Token::Word(_)) {
            let column = self.column_path()?;
            (self.expect_token(Token::Comma).and_then(|()| self.positive_number(what))?, column)
        } else {
            (self.positive_number(what)?, self.expect_token(Token::Comma).and_then(|()| self.column_path())?)
        };
        self.expect_token(Token::RParen).map(|()| Term { transform: transform(number), column })
    }
}

/// The text from a token to the end of its statement.
pub(super) fn text_from(sql: &str, start: Location) -> &str {
    let (statements, last) = split_statements(sql);
    let statement = statements.first().copied().or(last).unwrap_or_default();
    let end = statement.as_ptr().addr() - sql.as_ptr().addr() + statement.len();
    let line: usize = sql.split_inclusive('\n').take(start.line.saturating_sub(1) as usize).map(str::len).sum();
    let column = sql[line..].char_indices().nth(start.column.saturating_sub(1) as usize).map_or(0, |(at, _)| at);
    sql[line + column..end].trim_end()
}
