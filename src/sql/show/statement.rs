//! The forms of `SHOW` and `DESCRIBE`.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::listings::{Listing, Wanted};
use super::tables::Aspect;
use crate::sql::parser::SqlParser;
use crate::sql::words::is_word;

pub(in crate::sql) enum Show {
    Listing(Listing),
    Table(TableReference, Aspect),
}

impl SqlParser<'_> {
    /// `None` for the forms that DataFusion has: those of settings, functions, queries and files.
    pub(in crate::sql) fn show(&mut self) -> Result<Option<Show>> {
        let wanted = match () {
            () if self.takes("SHOW CATALOGS") => Wanted::Catalogs,
            () if self.takes_any(&["SHOW SCHEMAS", "SHOW DATABASES", "SHOW NAMESPACES"]) => Wanted::Schemas,
            () if self.takes("SHOW TABLES") => Wanted::Tables,
            () if self.takes("SHOW VIEWS") => Wanted::Views,
            () if self.takes("SHOW TABLE EXTENDED") => Wanted::Extended,
            () if self.takes_any(&["SHOW CURRENT NAMESPACE", "SHOW CURRENT SCHEMA", "SHOW CURRENT DATABASE"]) => {
                Wanted::Current
            }
            () => return self.show_table(),
        };
        let has_place = !matches!(wanted, Wanted::Catalogs | Wanted::Current) && self.takes_any(&["IN", "FROM"]);
        let place = if has_place { self.column_path()? } else { vec![] };
        let pattern = if wanted == Wanted::Current { None } else { self.pattern()? };
        Ok(Some(Show::Listing(Listing { wanted, place, pattern })))
    }

    fn show_table(&mut self) -> Result<Option<Show>> {
        let aspect = match () {
            () if self.takes_any(&["SHOW COLUMNS FROM", "SHOW COLUMNS IN"]) => Aspect::ColumnList,
            () if self.takes_any(&["SHOW CREATE TABLE", "SHOW CREATE VIEW"]) => Aspect::Definition,
            () if self.takes("SHOW PARTITIONS") => Aspect::Partitions,
            () if self.takes("SHOW TBLPROPERTIES") => Aspect::Properties(None),
            () if self.sees("DESCRIBE") || self.sees("DESC") => return self.describe(),
            () => return Ok(None),
        };
        let mut name = self.table_name()?;
        Ok(Some(match aspect {
            Aspect::Properties(_) if self.takes_token(Token::LParen) => {
                let key = self.property_key()?;
                self.expect_token(Token::RParen).map(|()| Show::Table(name, Aspect::Properties(Some(key))))?
            }
            Aspect::ColumnList if self.takes_any(&["IN", "FROM"]) => {
                name = self.namespace().map(|(catalog, schema)| TableReference::full(catalog, schema, name.table()))?;
                Show::Table(name, aspect)
            }
            _ => Show::Table(name, aspect),
        }))
    }

    fn describe(&mut self) -> Result<Option<Show>> {
        // A word that no other follows is a table's name.
        let word_at = |parser: &Self, at: usize, word: &str| {
            is_word(parser.inner.parser.peek_nth_token_ref(at), word)
                && matches!(parser.inner.parser.peek_nth_token_ref(at + 1).token, Token::Word(_))
        };
        let at = 1 + usize::from(word_at(self, 1, "TABLE"));
        let forms = [
            ("EXTENDED", Aspect::Extended),
            ("FORMATTED", Aspect::Extended),
            ("HISTORY", Aspect::History),
            ("DETAIL", Aspect::Detail),
        ];
        let form = forms.into_iter().find(|(word, _)| word_at(self, at, word)).map(|(_, aspect)| aspect);
        let start = at + usize::from(form.is_some());
        let is_name = |at: usize| {
            let token = &self.inner.parser.peek_nth_token_ref(start + at).token;
            if at.is_multiple_of(2) { matches!(token, Token::Word(_)) } else { *token == Token::Period }
        };
        let length = (0..).take_while(|at| is_name(*at)).count();
        if length.is_multiple_of(2) || self.inner.parser.peek_nth_token_ref(start + length).token != Token::EOF {
            return Ok(None);
        }
        (0..start).for_each(|_| self.inner.parser.advance_token());
        Ok(Some(Show::Table(self.table_name()?, form.unwrap_or(Aspect::Columns))))
    }
}

impl Show {
    pub(in crate::sql) async fn run(self, state: &SessionState) -> Result<RecordBatch> {
        match self {
            Self::Listing(listing) => listing.run(state).await,
            Self::Table(name, aspect) => aspect.of(state, name).await,
        }
    }
}
