//! Recognising Serac's own statements.

use datafusion::common::config::ExtensionOptions;
use datafusion::common::{Result, TableReference, not_impl_err, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::Query;

use super::create::CreateTable;
use super::ddl::Ddl;
use super::parser::{SqlParser, dialect, split_explain, tokenize};
use super::procedures::Call;
use super::quotes::with_standard_quotes;
use super::session::Use;
use super::show::Show;
use super::time_travel::mark_versions;
use super::transactions::Control;
use super::upkeep::{Tended, Upkeep};
use super::views::{CreateView, Dependents};
use super::write_forms::respell;
use crate::planner::WriteForm;
use crate::runtime::SeracOptions;

pub(super) enum Statement {
    /// One that DataFusion parses.
    Standard(Box<DataFusionStatement>, WriteForm),
    Control(Control),
    Call(Call),
    Use(Use),
    Show(Show),
    CreateView(Box<CreateView>),
    CreateTable(Box<CreateTable>),
    Upkeep((Tended, Upkeep)),
    /// With the query of its log, and whether it says `IF EXISTS`.
    ClusterForQueries(TableReference, Box<Query>, bool),
    Ddl(TableReference, Ddl),
}

/// Also returns the `EXPLAIN` that stands before the statement, over a dummy query.
pub(super) fn parse(state: &SessionState, sql: &str) -> Result<(Option<DataFusionStatement>, Statement)> {
    let (dialect, sql) = (dialect(state)?, &*with_standard_quotes(sql.trim_start_matches('\u{feff}')));
    let parser = |tokens| SqlParser::new(state, dialect.as_ref(), tokens);
    let (explain, tokens) = split_explain(tokenize(state, dialect.as_ref(), sql)?);
    let tokens = mark_versions(state, dialect.as_ref(), tokens)?;
    let statement = match parser(tokens.clone())?.statement(sql)? {
        Some(own) => own,
        None => {
            let (tokens, form) = respell(state, dialect.as_ref(), tokens)?;
            Statement::Standard(parser(tokens)?.standard_statement()?.into(), form)
        }
    };
    Ok((explain.map(|tokens| parser(tokens)?.standard_statement()).transpose()?, statement))
}

impl SqlParser<'_> {
    /// `None` for a statement that DataFusion should parse.
    fn statement(mut self, sql: &str) -> Result<Option<Statement>> {
        let statement = if self.takes("OPTIMIZE") {
            Statement::Upkeep(self.optimize()?)
        } else if let Some(control) = self.transaction_control()? {
            Statement::Control(control)
        } else if self.takes("CALL") {
            Statement::Call(self.call()?)
        } else if let Some(head) = self.creation_head("TABLE") {
            let Some(create) = self.create_table(head)? else { return Ok(None) };
            Statement::CreateTable(create.into())
        } else if let Some(head) = self.creation_head("VIEW") {
            let Some(create) = self.create_view(head, sql)? else { return Ok(None) };
            Statement::CreateView(create.into())
        } else if self.takes_any(&["CREATE GLOBAL", "CREATE OR REPLACE GLOBAL"]) {
            return not_impl_err!(
                "GLOBAL is not supported; a TEMPORARY view is the session's, and any other is stored"
            );
        } else if let Some(show) = self.show()? {
            Statement::Show(show)
        } else if let Some(choice) = self.use_statement()? {
            Statement::Use(choice)
        } else if let Some(set) = self.spark_setting()? {
            Statement::Standard(self.state.sql_to_statement(&set, &Default::default())?.into(), WriteForm::default())
        } else if self.takes("COMMENT ON") {
            let (name, alteration) = self.comment_on()?;
            Statement::Ddl(name, Ddl::Alter { alterations: vec![alteration], if_exists: false })
        } else if self.takes("REFRESH TABLE") {
            Statement::Ddl(self.table_name()?, Ddl::Refresh)
        } else if self.takes("DROP VIEW") {
            let (if_exists, name) = (self.takes("IF EXISTS"), self.table_name()?);
            Statement::Ddl(name, Ddl::DropView { if_exists, dependents: self.dependents() })
        } else if self.takes("ALTER TABLE") {
            let (if_exists, name) = (self.takes("IF EXISTS"), self.table_name()?);
            match self.takes("RENAME TO") {
                true => Statement::Ddl(name, Ddl::Rename { to: self.stored_name()?, if_exists }),
                false if self.takes("CLUSTER BY AUTO FROM") => {
                    Statement::ClusterForQueries(name, self.query_log()?, if_exists)
                }
                false => Statement::Ddl(name, Ddl::Alter { alterations: self.alterations()?, if_exists }),
            }
        } else if let Some(key) = self.own_setting_to_reset()? {
            let default =
                SeracOptions::default().entries().into_iter().find(|entry| entry.key == format!("serac.{key}"));
            let value = default
                .and_then(|entry| entry.value)
                .ok_or_else(|| plan_datafusion_err!("unknown setting serac.{key}"))?;
            Statement::Standard(
                self.state.sql_to_statement(&format!("SET serac.{key} = '{value}'"), &Default::default())?.into(),
                WriteForm::default(),
            )
        } else if self.takes("VACUUM") {
            Statement::Upkeep(self.vacuum()?)
        } else if self.takes("RESTORE") {
            let name = self.table_after_keyword()?;
            self.takes("TO");
            let version = self.as_of()?.map_or_else(|| self.expected("VERSION AS OF or TIMESTAMP AS OF"), Ok)?;
            Statement::Ddl(name, Ddl::Restore(version))
        } else if self.takes_any(&["CREATE SCHEMA", "CREATE DATABASE", "CREATE NAMESPACE"]) {
            let if_not_exists = self.takes("IF NOT EXISTS");
            let Some(name) = self.own_namespace()? else { return Ok(None) };
            Statement::Ddl(name, Ddl::CreateSchema { if_not_exists })
        } else if self.takes_any(&["DROP SCHEMA", "DROP DATABASE", "DROP NAMESPACE"]) {
            let if_exists = self.takes("IF EXISTS");
            let Some(name) = self.own_namespace()? else { return Ok(None) };
            Statement::Ddl(name, Ddl::DropSchema { if_exists, cascades: self.dependents() == Dependents::Go })
        } else if self.takes("DROP TABLE") {
            let (if_exists, name) = (self.takes("IF EXISTS"), self.table_name()?);
            let (purge, dependents) = (self.takes("PURGE"), self.dependents());
            Statement::Ddl(name, Ddl::Drop { if_exists, purge: purge || self.takes("PURGE"), dependents })
        } else if self.takes("CREATE CATALOG") {
            // The parser's own message would quote what it found, which may be a secret.
            return self.create_catalog().map(Some).map_err(|_| {
                let place = self.inner.parser.get_current_token().span.start;
                plan_datafusion_err!("expected CREATE CATALOG name WITH ('key' = 'value', …), each key once{place}")
            });
        } else {
            return Ok(None);
        };
        self.end().map(|()| Some(statement))
    }

    fn dependents(&mut self) -> Dependents {
        match () {
            () if self.takes("CASCADE") => Dependents::Go,
            () if self.takes("RESTRICT") => Dependents::Forbid,
            () => Dependents::Stay,
        }
    }

    fn create_catalog(&mut self) -> Result<Statement> {
        let (if_not_exists, name) = (self.takes("IF NOT EXISTS"), TableReference::bare(self.name()?));
        self.expect("WITH")?;
        let properties = self.properties()?.into_iter().collect();
        self.end().map(|()| Statement::Ddl(name, Ddl::CreateCatalog { properties, if_not_exists }))
    }
}
