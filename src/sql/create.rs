//! CREATE TABLE

use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Query, Statement};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::parser::SqlParser;
use super::standard::plan_standard;
use crate::iceberg::TableDefinition;
use crate::planner::{IcebergNamespace, NewTable, create_table, stored_in};
use crate::runtime::ErrorKind;

const ICEBERG_CLAUSES: [&str; 4] = ["PARTITIONED BY", "CLUSTER BY", "TBLPROPERTIES", "USING ICEBERG"];

pub(super) struct CreateTable {
    pub(super) name: TableReference,
    or_replace: bool,
    pub(super) if_not_exists: bool,
    definition: TableDefinition,
    query: Option<Box<Query>>,
}

impl SqlParser<'_> {
    /// `None` for a table in another kind of catalog.
    pub(super) fn create_table(&mut self) -> Result<Option<CreateTable>> {
        let or_replace = !self.takes("CREATE TABLE") && self.takes("CREATE OR REPLACE TABLE");
        let (if_not_exists, name) = (self.takes("IF NOT EXISTS"), self.table_name()?);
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
        if or_replace && if_not_exists {
            return plan_err!("OR REPLACE and IF NOT EXISTS cannot go together");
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
        Ok(Some(CreateTable { name, or_replace, if_not_exists, definition, query }))
    }
}

impl CreateTable {
    /// `None` if there is nothing to do.
    pub(super) async fn plan(self, state: &SessionState, is_rehearsal: bool) -> Result<Option<NewTable>> {
        let (schema, name) = (state.schema_for_ref(self.name.clone())?, self.name);
        let Some(namespace) = stored_in(schema.as_ref(), name.table()) else {
            return if self.if_not_exists {
                Ok(None)
            } else {
                ErrorKind::AlreadyExists.fail(format!("{name} already exists, as a view or an external table"))
            };
        };
        let home = namespace.catalog.home(&namespace.name, name.table())?;
        let replaced = home.find(None).await?;
        if replaced.is_some() && !self.or_replace {
            return if self.if_not_exists {
                Ok(None)
            } else {
                ErrorKind::AlreadyExists.fail(format!("table {name} already exists"))
            };
        }
        let rows = match self.query {
            Some(query) => {
                let query = DataFusionStatement::Statement(Statement::Query(query).into());
                Some(plan_standard(state.clone(), query, true).await?)
            }
            None => None,
        };
        create_table(name, home, replaced, self.definition, rows, is_rehearsal).await.map(Some)
    }
}
