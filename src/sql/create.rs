//! CREATE TABLE

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Query, Statement};
use datafusion::sql::sqlparser::tokenizer::Token;
use futures::FutureExt;
use futures::future::OptionFuture;

use super::parser::SqlParser;
use super::standard::plan_standard;
use crate::iceberg::TableDefinition;
use crate::planner::{Creation, IcebergNamespace, NewTable, WriteForm};

const ICEBERG_CLAUSES: [&str; 4] = ["PARTITIONED BY", "CLUSTER BY", "TBLPROPERTIES", "USING ICEBERG"];

pub(super) struct CreateTable {
    pub(super) creation: Creation,
    query: Option<Box<Query>>,
}

impl SqlParser<'_> {
    /// `None` for a table in another kind of catalog.
    pub(super) fn create_table(&mut self) -> Result<Option<CreateTable>> {
        let or_replace = !self.takes("CREATE TABLE") && self.takes("CREATE OR REPLACE TABLE");
        let (if_not_exists, name) = (self.takes("IF NOT EXISTS"), self.stored_name()?);
        if !self.state.schema_for_ref(name.clone())?.is::<IcebergNamespace>() {
            while self.peek() != Token::EOF && !self.sees("SELECT") {
                if let Some(clause) = ICEBERG_CLAUSES.iter().find(|clause| self.sees(clause)) {
                    return plan_err!(
                        "{clause} needs an Iceberg catalog, and {name} would not be in one; attach a warehouse first"
                    );
                }
                self.inner.parser.advance_token();
            }
            return Ok(None);
        }
        let mut definition = TableDefinition::default();
        if self.peek() == Token::LParen {
            definition.fields = self.list(|parser| {
                match ["PRIMARY KEY", "FOREIGN KEY", "CONSTRAINT"].iter().any(|words| parser.sees(words))
                    || parser.inner.parser.peek_nth_token_ref(1).token == Token::LParen
                {
                    true => not_impl_err!("Iceberg enforces no constraint but NOT NULL, so a table cannot have one"),
                    false => parser.name().and_then(|name| parser.column(name, 1)),
                }
            })?;
        }
        loop {
            if self.takes("PARTITIONED BY") {
                definition.partitioning.extend(self.list(Self::term)?);
            } else if self.takes("CLUSTER BY") {
                definition.clustering.extend(self.list(Self::column_path)?);
            } else if self.sees("TBLPROPERTIES") || self.sees("COMMENT") {
                let more = match self.takes("COMMENT") {
                    true => [("comment".into(), self.text()?)].into(),
                    false => self.expect("TBLPROPERTIES").and_then(|()| self.properties())?,
                };
                if let Some(key) = more.keys().find(|key| definition.properties.contains_key(*key)) {
                    return plan_err!("the property '{key}' is given twice");
                }
                definition.properties.extend(more);
            } else if !self.takes("USING ICEBERG") {
                break;
            }
        }
        let query = self.takes("AS").then(|| self.inner.parser.parse_query()).transpose()?;
        Ok(Some(CreateTable { creation: Creation { name, or_replace, if_not_exists, definition }, query }))
    }
}

impl CreateTable {
    /// `None` if there is nothing to do.
    pub(super) async fn plan(&mut self, state: &SessionState, is_rehearsal: bool) -> Result<Option<NewTable>> {
        let query = self.query.take().map(|query| DataFusionStatement::Statement(Statement::Query(query).into()));
        let rows =
            OptionFuture::from(query.map(|query| plan_standard(state.clone(), query, WriteForm::default(), true)));
        self.creation.plan(state, rows.map(Option::transpose).boxed(), is_rehearsal).await
    }
}
