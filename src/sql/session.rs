//! `USE`, `SET TIME ZONE`, and those of Spark's settings that Serac has under another name.

use datafusion::arrow::array::timezone::Tz;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::parser::SqlParser;
use super::words::is_word;
use crate::iceberg::quote_text;
use crate::runtime::ErrorKind;

const TIME_ZONE: &str = "datafusion.execution.time_zone";

pub(super) struct Use {
    catalog: String,
    schema: Option<String>,
}

impl SqlParser<'_> {
    pub(super) fn use_statement(&mut self) -> Result<Option<Use>> {
        let has_two_words = self.inner.parser.peek_nth_token_ref(2).token != Token::EOF;
        if has_two_words && self.takes_any(&["USE CATALOG", "SET CATALOG"]) {
            return Ok(Some(Use { catalog: self.name()?, schema: None }));
        }
        let is_schema = matches!(self.inner.parser.peek_nth_token_ref(2).token, Token::Word(_))
            && self.takes_any(&["USE SCHEMA", "USE DATABASE", "USE NAMESPACE"]);
        if !is_schema && !self.takes("USE") {
            return Ok(None);
        }
        let is_one_word = self.inner.parser.peek_nth_token_ref(1).token == Token::EOF;
        Ok(Some(match self.namespace()? {
            (_, name) if is_one_word && !is_schema && self.state.catalog_list().catalog(&name).is_some() => {
                Use { catalog: name, schema: None }
            }
            (catalog, schema) => Use { catalog, schema: Some(schema) },
        }))
    }

    /// Its name after `serac.`.
    pub(super) fn own_setting_to_reset(&mut self) -> Result<Option<String>> {
        if self.takes("RESET serac") {
            return self.expect_token(Token::Period).and_then(|()| self.name()).map(Some);
        }
        if !self.sees("RESET spark") {
            return Ok(None);
        }
        match self.expect("RESET").and_then(|()| self.property_key())?.to_lowercase().as_str() {
            "spark.sql.sources.partitionoverwritemode" => Ok(Some("overwrite_mode".into())),
            "spark.wap.branch" => Ok(Some("branch".into())),
            key => not_impl_err!("{key} cannot be reset; give it a value with SET"),
        }
    }

    /// The `SET` that does the same.
    pub(super) fn spark_setting(&mut self) -> Result<Option<String>> {
        let is_spark = self.sees("SET spark") && self.inner.parser.peek_nth_token_ref(2).token == Token::Period;
        let key = match () {
            () if self.takes("SET TIME ZONE") => "spark.sql.session.timezone".into(),
            () if is_spark => self.expect("SET").and_then(|()| self.property_key())?.to_lowercase(),
            () => return Ok(None),
        };
        self.takes_token(Token::Eq);
        if is_word(self.inner.parser.peek_token_ref(), "LOCAL") || self.sees("INTERVAL") {
            return not_impl_err!("a time zone is a name such as 'Europe/Berlin', or an offset such as '+01:00'");
        }
        // Spark takes the rest of the line, with or without quotes.
        let mut value = String::new();
        while self.peek() != Token::EOF {
            value += &match self.inner.parser.next_token().token {
                Token::SingleQuotedString(text) => text,
                Token::Word(word) => word.value,
                other => other.to_string(),
            };
        }
        let (key, value) = match key.as_str() {
            "spark.sql.session.timezone" if value.parse::<Tz>().is_err() => {
                return plan_err!("there is no time zone '{value}'; write a name such as 'Europe/Berlin', or '+01:00'");
            }
            "spark.sql.session.timezone" => (TIME_ZONE, value),
            "spark.sql.sources.partitionoverwritemode" => ("serac.overwrite_mode", value.to_lowercase()),
            "spark.wap.branch" => ("serac.branch", value),
            _ => return not_impl_err!("{key} is a setting of Spark's that Serac does not have; remove it"),
        };
        Ok(Some(format!("SET {key} = {}", quote_text(&value))))
    }
}

impl Use {
    pub(super) fn run(self, context: &SessionContext) -> Result<()> {
        let Some(catalog) = context.catalog(&self.catalog) else {
            return ErrorKind::NotFound.fail(format!("there is no catalog \"{}\"", self.catalog));
        };
        // Spark's first schema is `default`, and Serac's is `public`.
        let schema = match self.schema {
            Some(name) if catalog.schema(&name).is_some() => name,
            Some(name) if name != "default" => {
                return ErrorKind::NotFound
                    .fail(format!("there is no schema \"{name}\" in catalog \"{}\"", self.catalog));
            }
            _ if catalog.schema("public").is_none() && catalog.schema("default").is_some() => "default".into(),
            _ => "public".into(),
        };
        let state = context.state_ref();
        let mut state = state.write();
        let names = &mut state.config_mut().options_mut().catalog;
        (names.default_catalog, names.default_schema) = (self.catalog, schema);
        Ok(())
    }
}
