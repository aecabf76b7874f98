//! The catalogs of the user's configuration. Each is attached when a statement first names it.

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::{ConfiguredCatalogs, SeracContext};

/// After these, a name of one or two parts may start with a catalog.
const SCHEMA_WORDS: [&str; 8] = ["use", "catalog", "schema", "database", "namespace", "exists", "in", "from"];

pub(super) async fn attach(context: &SessionContext, catalogs: &ConfiguredCatalogs, name: &str) -> Result<()> {
    let properties = catalogs.properties(name)?;
    let properties: Vec<_> = properties.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    context.connect_catalog(name, &properties).await
}

/// It may take another name for a catalog's, so its error counts only if the statement then fails.
pub(super) async fn attach_named_in(context: &SessionContext, catalogs: &ConfiguredCatalogs, sql: &str) -> Result<()> {
    let mut outcome = Ok(());
    for name in catalogs.names().filter(|name| context.catalog(name).is_none() && is_named_in(sql, name)) {
        outcome = outcome.and(attach(context, catalogs, name).await);
    }
    outcome
}

/// The catalog for the lack of which a view could not be planned.
pub(super) fn needed_by_view<'c>(
    context: &SessionContext,
    catalogs: &'c ConfiguredCatalogs,
    error: &str,
) -> Option<&'c str> {
    let (_, cause) = error.split_once(" cannot be read: ")?;
    catalogs.names().find(|name| context.catalog(name).is_none() && cause.contains(&format!("table '{name}.")))
}

fn is_named_in(sql: &str, catalog: &str) -> bool {
    let mut tokens = vec![];
    let _ = Tokenizer::new(&GenericDialect, sql).tokenize_with_location_into_buf(&mut tokens);
    let parts: Vec<_> = tokens
        .into_iter()
        .filter_map(|token| match token.token {
            Token::Whitespace(_) => None,
            Token::Word(word) => Some(word.value.to_lowercase()),
            Token::SingleQuotedString(text) => Some(format!("'{}", text.to_lowercase())),
            other => Some(other.to_string()),
        })
        .collect();
    let parts: Vec<_> = parts.iter().map(String::as_str).collect();
    let is_about_schemas = match parts[..] {
        ["create", "catalog", ..] => return false,
        ["show", "catalogs", ..] => return true,
        ["use" | "show" | "set", ..] | [_, "schema" | "database" | "namespace", ..] => true,
        _ => false,
    };
    (1..parts.len()).any(|at| match parts[at].strip_prefix('\'') {
        Some(text) => text
            .strip_prefix(catalog)
            .is_some_and(|rest| rest.starts_with('.') || (rest.is_empty() && is_about_schemas)),
        None if parts[at] != catalog || parts[at - 1] == "." => false,
        None => {
            matches!(parts[at + 1..], [".", _, ".", ..]) || (is_about_schemas && SCHEMA_WORDS.contains(&parts[at - 1]))
        }
    })
}
