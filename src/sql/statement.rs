//! Recognising Serac's own statements.

use std::collections::BTreeMap;

use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::create::CreateTable;
use super::parser::{SqlParser, dialect, split_explain, tokenize};
use crate::table::Alteration;

pub(super) enum Statement {
    /// One that DataFusion parses.
    Standard(Box<DataFusionStatement>),
    CreateTable(Box<CreateTable>),
    Optimize {
        table: TableReference,
        is_full: bool,
        condition: Option<Box<ExprWithAlias>>,
        columns: Vec<Vec<String>>,
    },
    Ddl(TableReference, Ddl),
}

pub(super) enum Ddl {
    Alter { alterations: Vec<Alteration>, if_exists: bool },
    Drop { if_exists: bool, purge: bool },
    CreateCatalog { properties: BTreeMap<String, String>, if_not_exists: bool },
}

/// Also returns the `EXPLAIN` that stands before the statement, over a dummy query.
pub(super) fn parse(state: &SessionState, sql: &str) -> Result<(Option<DataFusionStatement>, Statement)> {
    let dialect = dialect(state)?;
    let parser = |tokens| SqlParser::new(state, dialect.as_ref(), tokens);
    let (explain, tokens) = split_explain(tokenize(dialect.as_ref(), sql)?);
    let statement = match parser(tokens.clone())?.statement()? {
        Some(own) => own,
        None => Statement::Standard(parser(tokens)?.standard_statement()?.into()),
    };
    Ok((explain.map(|tokens| parser(tokens)?.standard_statement()).transpose()?, statement))
}

impl SqlParser<'_> {
    /// `None` for a statement that DataFusion should parse.
    fn statement(mut self) -> Result<Option<Statement>> {
        let statement = if self.takes("OPTIMIZE") {
            self.optimize()?
        } else if self.sees("CREATE TABLE") || self.sees("CREATE OR REPLACE TABLE") {
            let Some(create) = self.create_table()? else { return Ok(None) };
            Statement::CreateTable(create.into())
        } else if self.takes("ALTER TABLE") {
            let (if_exists, name) = (self.takes("IF EXISTS"), self.table_name()?);
            Statement::Ddl(name, Ddl::Alter { alterations: self.alterations()?, if_exists })
        } else if self.takes("DROP TABLE") {
            let (if_exists, name) = (self.takes("IF EXISTS"), self.table_name()?);
            Statement::Ddl(name, Ddl::Drop { if_exists, purge: self.takes("PURGE") })
        } else if self.takes("CREATE CATALOG") {
            let (if_not_exists, name) = (self.takes("IF NOT EXISTS"), self.name()?);
            self.expect("WITH")?;
            Statement::Ddl(
                TableReference::bare(name),
                Ddl::CreateCatalog { properties: self.properties()?, if_not_exists },
            )
        } else {
            return Ok(None);
        };
        self.end().map(|()| Some(statement))
    }

    fn optimize(&mut self) -> Result<Statement> {
        if matches!(self.inner.parser.peek_nth_token_ref(1).token, Token::Word(_)) {
            self.takes("TABLE");
        }
        let (table, is_full) = (self.table_name()?, self.takes("FULL"));
        let condition = self.takes("WHERE").then(|| self.inner.parser.parse_expr()).transpose()?;
        let columns = if self.takes("ZORDER BY") { self.list(Self::column_path)? } else { vec![] };
        Ok(Statement::Optimize {
            table,
            is_full,
            condition: condition.map(|expr| ExprWithAlias { expr, alias: None }.into()),
            columns,
        })
    }
}
