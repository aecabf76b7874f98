//! Spark's `CREATE TEMPORARY VIEW v [(column type, …)] USING format OPTIONS (…)`, as the text of a query.

use std::collections::BTreeMap;

use datafusion::common::utils::quote_identifier;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use crate::iceberg::{Field, quote_text};
use crate::planner::strftime_pattern;
use crate::runtime::{SeracOptions, choose};
use crate::sql::parser::SqlParser;
use crate::sql::words::is_word;

impl SqlParser<'_> {
    /// What follows the view's name. `None` if that is a view of a query.
    pub(super) fn query_over_files(&mut self) -> Result<Option<String>> {
        if !self.sees_using() {
            return Ok(None);
        }
        if !SeracOptions::of(self.state.config_options()).file_tables {
            return plan_err!("a view over files needs SET serac.file_tables = true");
        }
        let column = |parser: &mut Self| parser.name().and_then(|name| parser.column(name, 1));
        let columns = if self.peek() == Token::LParen { self.list(column)? } else { vec![] };
        if !columns.iter().all(Field::is_bare) {
            return not_impl_err!("the columns of a view over files take no NOT NULL, DEFAULT or COMMENT");
        }
        self.expect("USING")?;
        let format = choose("format", &self.name()?, &["csv", "json", "parquet"])?;
        self.expect("OPTIONS")?;
        query(format, &columns, self.properties()?).map(Some)
    }

    fn sees_using(&self) -> bool {
        let mut depth = 0;
        for token in (0..).map(|at| self.inner.parser.peek_nth_token_ref(at)) {
            match token.token {
                Token::EOF => break,
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ if depth <= 0 => return is_word(token, "USING"),
                _ => {}
            }
        }
        false
    }
}

fn query(format: &str, columns: &[Field], given: BTreeMap<String, String>) -> Result<String> {
    let mut options = BTreeMap::new();
    for (name, value) in given {
        if let Some((own, value)) = own_option(&name, &value)?
            && options.insert(own, value.clone()).is_some_and(|earlier| earlier != value)
        {
            return plan_err!("the option {name} differs from another one that sets {own}");
        }
    }
    let Some(path) = options.remove("path") else { return plan_err!("a view over files needs the option path") };
    let names = || columns.iter().map(|column| quote_identifier(&column.name));
    let typed = names().zip(columns).map(|(name, column)| format!("{name} {}", column.field_type.to_sql())).join(", ");
    let mut selected = "*".to_owned();
    match format {
        "csv" => {
            // Spark's defaults.
            options.entry("header").or_insert("false".into());
            options.entry("all_text").or_insert("true".into());
            options.extend((!columns.is_empty()).then_some(("columns", typed)));
        }
        _ if columns.is_empty() => {}
        "json" => {
            selected = names().join(", ");
            options.insert("types", typed);
        }
        _ => return not_impl_err!("a view over Parquet files takes its columns from them; leave the list out"),
    }
    let options = options.iter().map(|(name, value)| format!(", {name} => {}", quote_text(value))).join("");
    Ok(format!("SELECT {selected} FROM read_{format}({}{options})", quote_text(&path)))
}

/// `None` for one that asks for what Serac always does.
fn own_option(name: &str, value: &str) -> Result<Option<(&'static str, String)>> {
    let lower = value.to_ascii_lowercase();
    // Spark's scripts write '\\' and '\"'.
    let character = || value.strip_prefix('\\').filter(|rest| matches!(*rest, "\\" | "\"")).unwrap_or(value).into();
    Ok(Some(match (name.to_ascii_lowercase().as_str(), lower.as_str()) {
        ("path", _) => ("path", value.into()),
        ("header", _) => ("header", lower),
        ("inferschema", _) => ("all_text", (!choose(name, value, &[true, false])?).to_string()),
        ("sep" | "delimiter", _) => ("separator", character()),
        ("quote", _) => ("quote", character()),
        ("escape", _) => ("escape", character()),
        ("comment", _) => ("comment", value.into()),
        ("nullvalue", _) => ("null", value.into()),
        ("encoding" | "charset", _) => ("encoding", lower),
        ("dateformat" | "timestampformat", _) => ("date_format", strftime_pattern(value)?),
        ("mode", "dropmalformed") => ("rejects", "skip".into()),
        ("mode", "failfast") | ("multiline" | "mergeschema" | "recursivefilelookup", "true") => return Ok(None),
        _ => {
            return not_impl_err!(
                "the option {name} '{value}' is not supported; write AS SELECT * FROM 'path' (option => value)"
            );
        }
    }))
}
