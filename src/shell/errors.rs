//! Errors, with their place in the SQL and the name that may have been meant.

use datafusion::sql::sqlparser::keywords::Keyword;
use regex::Regex;
use std::io::ErrorKind;
use std::sync::LazyLock;

use datafusion::common::{DataFusionError, SchemaError};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::arguments::Script;
use super::names;
use super::names::{as_sql, may_hold_secret, nearest};
use super::status::say;

/// So many characters of a long line are shown on each side of the place.
const CONTEXT_CHARS: usize = 60;
/// A word after one of these is the name of something.
const BEFORE_NAMES: [&str; 18] = [
    ".", ",", "AS", "BRANCH", "BY", "CATALOG", "COLUMN", "EXISTS", "FROM", "INTO", "JOIN", "OPTIMIZE", "SCHEMA",
    "TABLE", "TAG", "UPDATE", "VACUUM", "VIEW",
];
const FILE_ENDINGS: [&str; 6] = ["parquet", "csv", "tsv", "json", "jsonl", "ndjson"];
const BEFORE_PLACE: &str = " at Line: ";
/// Part of a message that would tell a user of Spark nothing, and what to say instead.
const PLAINER_WORDS: [(&str, &str); 2] = [
    ("'map_extract' user-defined coercion failed", "element_at and map_extract take a map; for a list, write list[i]"),
    ("quote_style: None, keyword: DIV }", "DIV is not supported; / divides whole numbers without a fraction"),
];

pub(super) struct Failure {
    pub(crate) message: String,
    notes: Vec<String>,
    pub(super) is_closed_pipe: bool,
}

/// What an error says, without the prefixes and the backtrace that only a programmer wants.
pub fn message_of(error: &DataFusionError) -> String {
    let message = match error.find_root() {
        DataFusionError::Plan(message)
        | DataFusionError::Execution(message)
        | DataFusionError::NotImplemented(message) => message.clone(),
        DataFusionError::External(cause) => cause.to_string(),
        DataFusionError::SQL(cause, _) => match cause.as_ref() {
            ParserError::ParserError(message) | ParserError::TokenizerError(message) => message.clone(),
            other => other.to_string(),
        },
        DataFusionError::ArrowError(cause, _) => cause.to_string(),
        other => other.strip_backtrace(),
    };
    let message = message.split(DataFusionError::BACK_TRACE_SEP).next().unwrap_or_default();
    match PLAINER_WORDS.iter().find(|(sign, _)| message.contains(sign)) {
        Some((_, words)) => format!("{words}{}", message.rfind(BEFORE_PLACE).map_or("", |at| &message[at..])),
        None => without_unlikely_hint(without_dumps(message)),
    }
}

/// DataFusion prints some parts of a statement as Rust does. Of `Name { field: … }` and `Name(Other { … })`, the name stays.
fn without_dumps(message: &str) -> String {
    static DUMP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\b([A-Z]\w+)((\((\[|[A-Z]\w*\(|[A-Z]\w*, )*[A-Z]\w*)? \{ [a-z_]+: |\(\[?[A-Z]\w+\()"#)
            .expect("a valid pattern")
    });
    // The regex crate's own dump has the reason on a line of its own.
    if let Some((problem, dump)) = message.split_once(": Syntax(\n")
        && let Some(reason) = dump.lines().find_map(|line| line.strip_prefix("error: "))
    {
        return format!("{problem}: {reason}");
    }
    let (mut rest, mut plain) = (message, String::new());
    while let Some(name) = DUMP.captures(rest).and_then(|found| found.get(1)) {
        let mut depth = 0;
        let mut closes = |letter: char| {
            depth += i32::from("({".contains(letter)) - i32::from(")}".contains(letter));
            depth == 0 && ")}".contains(letter)
        };
        plain += &rest[..name.end()];
        rest = rest[name.end()..].find(&mut closes).map_or("", |end| &rest[name.end() + end + 1..]);
    }
    plain + rest
}

/// DataFusion offers the nearest function, however far that is.
fn without_unlikely_hint(message: String) -> String {
    let Some((problem, hint)) = message.split_once("\nDid you mean '") else { return message };
    let is_likely = quoted_in(problem).next().is_some_and(|typed| nearest(&typed, hint.split('\'').take(1)).is_some());
    if is_likely { message } else { problem.into() }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        let message = message_of(&error);
        let is_closed_pipe = matches!(&error, DataFusionError::IoError(cause) if cause.kind() == ErrorKind::BrokenPipe);
        let lacks_memory = matches!(error.find_root(), DataFusionError::ResourcesExhausted(_));
        let notes = Vec::from_iter(lacks_memory.then(|| "Start serac with a higher --memory-limit.".into()));
        Self { message, notes, is_closed_pipe }
    }
}

impl Failure {
    /// `statement` is a slice of `text`, which is the content of `script`.
    pub(super) fn in_statement(
        error: DataFusionError,
        context: &SessionContext,
        script: &Script,
        text: &str,
        statement: &str,
    ) -> Self {
        let missing_column = match error.find_root() {
            DataFusionError::SchemaError(cause, _) => match cause.as_ref() {
                SchemaError::FieldNotFound { field, valid_fields } => {
                    Some((field.name.clone(), valid_fields.iter().map(|own| own.name.clone()).collect::<Vec<_>>()))
                }
                _ => None,
            },
            _ => None,
        };
        let mut failure = Self::from(error);
        let mut tokens = Tokenizer::new(&GenericDialect, statement).tokenize_with_location().unwrap_or_default();
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let stated = failure.take_place();
        let (name, candidates) = match (missing_column, stated) {
            (Some((name, columns)), _) => (Some(name), columns),
            (None, Some(_)) => (None, vec![]),
            _ => match missing_table(&failure.message) {
                Some(name) => (Some(name), names::tables(context)),
                None => {
                    let known = failure.message.split_once("expected one of: ").unwrap_or_default().1;
                    (quoted_in(&failure.message).next(), quoted_in(known).collect())
                }
            },
        };
        let is_named = |token: &&TokenWithSpan| match (&token.token, &name) {
            (Token::Word(word), Some(name)) => word.value.eq_ignore_ascii_case(name),
            _ => false,
        };
        let place = stated.or(tokens.iter().find(is_named).map(|token| token.span.start));
        let meant = match stated {
            Some(place) => misspelt_keyword(&tokens, place),
            None => name.and_then(|name| nearest(&name, candidates)).map(|name| as_sql(&name)),
        };

        let before = &text[..statement.as_ptr() as usize - text.as_ptr() as usize];
        let first_line = tokens.first().map_or(1, |token| token.span.start.line);
        let line = before.matches('\n').count() as u64 + place.map_or(first_line, |place| place.line);
        match script {
            Script::File(path) => failure.notes.push(format!("  at {}, line {line}", path.display())),
            Script::Text(_) if text.trim().contains('\n') => failure.notes.push(format!("  at line {line}")),
            Script::Text(_) => {}
        }
        if may_hold_secret(statement) {
            // The parser quotes what it found.
            failure.message.truncate(failure.message.find(", found: ").unwrap_or(failure.message.len()));
        } else {
            failure.notes.extend(place.and_then(|place| pointer(statement, place)));
        }
        if missing_table(&failure.message).is_some_and(|name| FILE_ENDINGS.contains(&name.as_str())) {
            failure.notes.push("A file's path goes in single quotes.".into());
        }
        let is_news = !failure.message.contains("Did you mean");
        failure.notes.extend(meant.filter(|_| is_news).map(|name| format!("Did you mean {name}?")));
        failure
    }

    pub(super) fn print(&self) {
        say(&format!("Error: {}", self.message));
        self.notes.iter().for_each(|note| say(note));
    }

    /// Cuts the parser's `at Line: 1, Column: 8` off the message.
    fn take_place(&mut self) -> Option<Location> {
        let (message, place) = self.message.rsplit_once(BEFORE_PLACE)?;
        let (line, column) = place.split_once(", Column: ")?;
        let place = Location::new(line.parse().ok()?, column.parse().ok()?);
        self.message.truncate(message.len());
        Some(place)
    }
}

fn quoted_in(message: &str) -> impl Iterator<Item = String> {
    message.split(['"', '\'']).skip(1).step_by(2).map(String::from)
}

fn missing_table(message: &str) -> Option<String> {
    let from_datafusion = message.strip_prefix("table '").and_then(|rest| rest.strip_suffix("' not found"));
    let from_serac =
        ["there is no Iceberg table ", "there is no table "].into_iter().find_map(|start| message.strip_prefix(start));
    from_datafusion
        .or(from_serac.map(|name| name.split(" [").next().unwrap_or(name)))?
        .rsplit('.')
        .next()
        .map(String::from)
}

/// The parser often takes a misspelt keyword for an alias, and stumbles one word later.
fn misspelt_keyword(tokens: &[TokenWithSpan], place: Location) -> Option<String> {
    let end = tokens.iter().take_while(|token| token.span.start <= place).count();
    (end.saturating_sub(2)..end).rev().find_map(|at| {
        let Token::Word(word) = &tokens[at].token else { return None };
        let before = at.checked_sub(1).map(|at| tokens[at].token.to_string().to_uppercase()).unwrap_or_default();
        let is_name = BEFORE_NAMES.contains(&before.as_str());
        let typed = word.value.to_uppercase();
        let is_known = is_name
            || word.quote_style.is_some()
            || word.keyword != Keyword::NoKeyword
            || names::keywords().any(|keyword| keyword == typed);
        let is_anagram =
            |keyword: &&str| keyword.len() == typed.len() && keyword.chars().all(|letter| typed.contains(letter));
        let meant = names::keywords().find(is_anagram).or_else(|| nearest(&typed, names::keywords()));
        meant.filter(|_| !is_known && typed.len() > 3).map(String::from)
    })
}

fn pointer(statement: &str, place: Location) -> Option<String> {
    let line = statement.lines().nth((place.line as usize).checked_sub(1)?)?.replace('\t', " ");
    let column = (place.column as usize).checked_sub(1)?;
    let shown: String = line.chars().skip(column.saturating_sub(CONTEXT_CHARS)).take(2 * CONTEXT_CHARS).collect();
    Some(format!("  {shown}\n  {}^", " ".repeat(column.min(CONTEXT_CHARS))))
}
