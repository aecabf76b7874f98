//! OPTIMIZE and VACUUM, of a table or of a schema, and CLUSTER BY AUTO.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_plan::execute_stream;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{self, Expr, ExprWithAlias, Query, SetExpr};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::letter_case::respell_over;
use super::parser::SqlParser;
use super::standard::plan_standard;
use super::syntax::mend;
use super::words::is_word;
use crate::iceberg::Expiry;
use crate::ops::{
    DEFAULT_ORPHAN_AGE_MS, OperationNode, Optimize, OptimizeReport, PickedFile, UnusedFile, Vacuum, VacuumReport, learn,
};
use crate::planner::{IcebergCatalog, WriteForm, iceberg_table, report_of};
use crate::runtime::{ErrorKind, Progress, message_of};
use crate::transaction::{SessionTransaction, in_session, refuse_in_transaction};

/// After `SCHEMA`, these show that it is a table's name.
const CLAUSES: [&str; 6] = ["FULL", "WHERE", "ZORDER", "DRY", "RETAIN", "ORPHANS"];

pub(super) enum Tended {
    Table(TableReference),
    /// Its name has its catalog in the place of a table's schema.
    Schema(TableReference),
}

#[derive(Clone)]
pub(super) enum Upkeep {
    Optimize(Optimize, Option<Condition>),
    Vacuum(Vacuum),
}

#[derive(Clone)]
pub(super) struct Condition {
    expr: Box<Expr>,
    has_subquery: bool,
}

impl SqlParser<'_> {
    pub(super) fn optimize(&mut self) -> Result<(Tended, Upkeep)> {
        self.upkeep(|parser, is_of_schema| {
            let is_full = parser.takes("FULL");
            if is_of_schema && (parser.sees("WHERE") || parser.sees("ZORDER")) {
                return plan_err!("WHERE and ZORDER BY name columns, so they go only with one table");
            }
            let condition = parser.takes("WHERE").then(|| parser.upkeep_condition()).transpose()?;
            let columns = if parser.takes("ZORDER BY") { parser.list(Self::column_path)? } else { vec![] };
            let optimize = Optimize { is_full, is_dry_run: parser.takes("DRY RUN"), ..Optimize::default() };
            Ok(Upkeep::Optimize(optimize.clustered_by(columns), condition))
        })
    }

    pub(super) fn vacuum(&mut self) -> Result<(Tended, Upkeep)> {
        self.upkeep(|parser, _| {
            let retain_ms = parser.takes("RETAIN").then(|| parser.duration_ms()).transpose()?;
            let insists_on_orphans = parser.takes("ORPHANS OLDER THAN");
            let orphan_age_ms = Some(if insists_on_orphans { parser.duration_ms()? } else { DEFAULT_ORPHAN_AGE_MS });
            let (expiry, is_dry_run) = (Some(Expiry { retain_ms, ..Expiry::default() }), parser.takes("DRY RUN"));
            Ok(Upkeep::Vacuum(Vacuum { expiry, orphan_age_ms, insists_on_orphans, folder: None, is_dry_run }))
        })
    }

    fn upkeep(&mut self, clauses: impl FnOnce(&mut Self, bool) -> Result<Upkeep>) -> Result<(Tended, Upkeep)> {
        let next = self.inner.parser.peek_nth_token_ref(1);
        let has_name = matches!(next.token, Token::Word(_)) && !CLAUSES.iter().any(|word| is_word(next, word));
        if !(has_name && (self.takes("SCHEMA") || self.takes("DATABASE"))) {
            return Ok((Tended::Table(self.table_after_keyword()?), clauses(self, false)?));
        }
        match self.own_namespace()? {
            Some(schema) => Ok((Tended::Schema(schema), clauses(self, true)?)),
            None => plan_err!("that schema is not in an Iceberg catalog"),
        }
    }

    fn upkeep_condition(&mut self) -> Result<Condition> {
        let start = self.inner.parser.index();
        let expr = self.inner.parser.parse_expr()?.into();
        let has_subquery = (start..self.inner.parser.index())
            .any(|at| ["SELECT", "VALUES"].iter().any(|word| is_word(self.inner.parser.token_at(at), word)));
        Ok(Condition { expr, has_subquery })
    }

    /// What follows `CLUSTER BY AUTO FROM`: a query in parentheses, or a table.
    pub(super) fn query_log(&mut self) -> Result<Box<Query>> {
        if self.peek() == Token::LParen || self.sees("SELECT") || self.sees("WITH") {
            return Ok(self.inner.parser.parse_query()?);
        }
        query_of(&format!("SELECT * FROM {}", self.inner.parser.parse_object_name(false)?))
    }
}

impl Upkeep {
    pub(super) async fn plan(mut self, state: &SessionState, name: TableReference) -> Result<LogicalPlan> {
        let table = iceberg_table(state, &name).await?;
        if let Self::Optimize(optimize, _) = &mut self {
            optimize.as_if.iter_mut().for_each(|alteration| alteration.respell(table.planned.metadata.schema()));
        }
        let node = match self {
            Self::Vacuum(vacuum) => OperationNode::new(vacuum, name, &table, None)?,
            Self::Optimize(optimize, None) => OperationNode::new(optimize, name, &table, None)?,
            // Bounds cannot answer a subquery, so the rows are searched for their files.
            Self::Optimize(optimize, Some(Condition { expr, has_subquery: true })) => {
                let mut files = query_of(&format!("SELECT DISTINCT _file FROM {}", name.to_quoted_string()))?;
                if table.schema().index_of("_file").is_ok() {
                    return plan_err!("a column named _file hides the rows' files, so this WHERE can have no subquery");
                }
                if let SetExpr::Select(select) = files.body.as_mut() {
                    select.selection = Some(*expr);
                }
                OperationNode::new(optimize, name, &table, Some(plan_query(state, files).await?))?
            }
            Self::Optimize(optimize, Some(Condition { mut expr, .. })) => {
                let schema = DFSchema::try_from_qualified_schema(TableReference::bare(&*table.name), &table.schema())?;
                respell_over(state, expr.as_mut(), &table.name, table.schema().fields())?;
                mend(state, expr.as_mut())?;
                let condition =
                    state.create_logical_expr_from_sql_expr(ExprWithAlias { expr: *expr, alias: None }, &schema)?;
                OperationNode::new(optimize, name, &table, None)?.confined_to(Some(unnormalize_col(condition)))
            }
        };
        Ok(node.into())
    }

    /// A row for each table. `schema` has its catalog in the place of a table's schema.
    pub(super) async fn run_on_schema(self, state: &SessionState, schema: &TableReference) -> Result<RecordBatch> {
        refuse_in_transaction(state.config_options(), "a whole schema cannot be optimized or vacuumed")?;
        let (catalog_name, schema) = (schema.schema().unwrap_or_default(), schema.table());
        let catalog = state.catalog_list().catalog(catalog_name);
        let tables = match catalog.as_ref().and_then(|catalog| catalog.downcast_ref::<IcebergCatalog>()) {
            Some(own) if own.catalog.has_namespace(schema).await? => own.catalog.tables(schema).await?,
            _ => return ErrorKind::NotFound.fail(format!("there is no schema \"{schema}\"")),
        };
        let (tables, mut outcomes) = (tables.into_iter().sorted().collect_vec(), vec![]);
        for table in &tables {
            outcomes.push(self.counts(state, TableReference::full(catalog_name, schema, &**table)).await);
        }
        let failures = outcomes.iter().filter(|outcome| outcome.is_err()).count();
        if failures > 0 {
            Progress::note(
                &state.task_ctx(),
                format!("it failed on {failures} of {} tables; see the column error", tables.len()),
            );
        }
        let counts = self.count_names().iter().enumerate().map(|(at, name)| {
            let counts = outcomes.iter().map(|outcome| outcome.as_ref().ok().map(|counts| counts[at]));
            (*name, Arc::new(UInt64Array::from_iter(counts)) as ArrayRef, true)
        });
        let errors = StringArray::from_iter(outcomes.iter().map(|outcome| outcome.as_ref().err().map(message_of)));
        let [first, last] = [("table_name", StringArray::from(tables)), ("error", errors)];
        let [first, last] = [first, last].map(|(name, texts)| (name, Arc::new(texts) as ArrayRef, true));
        Ok(RecordBatch::try_from_iter_with_nullable([first].into_iter().chain(counts).chain([last]))?)
    }

    fn count_names(&self) -> &'static [&'static str] {
        match self {
            Self::Optimize(Optimize { is_dry_run: true, .. }, _) | Self::Vacuum(Vacuum { is_dry_run: true, .. }) => {
                &["files", "bytes"]
            }
            Self::Optimize(..) => &["files_removed", "files_added", "rows_rewritten", "bytes_rewritten"],
            Self::Vacuum(_) => &["snapshots_expired", "files_deleted", "bytes_deleted"],
        }
    }

    async fn counts(&self, state: &SessionState, name: TableReference) -> Result<Vec<u64>> {
        let (plan, state) = (Box::pin(self.clone().plan(state, name)).await?, state.clone());
        Ok(match self {
            Self::Optimize(Optimize { is_dry_run: true, .. }, _) => {
                let files: Vec<PickedFile> = report_of(state, plan).await?;
                vec![files.len() as u64, files.iter().map(|file| file.bytes).sum()]
            }
            Self::Vacuum(Vacuum { is_dry_run: true, .. }) => {
                let files: Vec<UnusedFile> = report_of(state, plan).await?;
                vec![files.len() as u64, files.iter().map(|file| file.bytes).sum()]
            }
            Self::Optimize(..) => {
                let report: OptimizeReport = report_of(state, plan).await?;
                vec![report.files_removed, report.files_added, report.rows_rewritten, report.bytes_rewritten]
            }
            Self::Vacuum(_) => {
                let report: VacuumReport = report_of(state, plan).await?;
                vec![report.snapshots_expired, report.files_deleted, report.bytes_deleted]
            }
        })
    }
}

pub(super) async fn cluster_for_queries(
    state: &SessionState,
    name: &TableReference,
    log: &LogicalPlan,
) -> Result<RecordBatch> {
    let (table, config) = (iceberg_table(state, name).await?, state.config_options());
    let log = execute_stream(state.create_physical_plan(log).await?, state.task_ctx())?;
    let report = learn(state, name, &in_session(&table, config), log, SessionTransaction::open(config)).await?;
    let [used, unused] =
        [report.texts_used, report.texts_unused].map(|count| Arc::new(UInt64Array::from(vec![count])) as ArrayRef);
    let columns = Arc::new(StringArray::from(vec![report.columns.join(", ")]));
    Ok(RecordBatch::try_from_iter([("texts_used", used), ("texts_unused", unused), ("columns", columns)])?)
}

pub(super) async fn plan_query(state: &SessionState, query: Box<Query>) -> Result<LogicalPlan> {
    let statement = DataFusionStatement::Statement(ast::Statement::Query(query).into());
    Box::pin(plan_standard(state.clone(), statement, WriteForm::default(), true)).await
}

fn query_of(sql: &str) -> Result<Box<Query>> {
    Ok(Parser::new(&GenericDialect).try_with_sql(sql)?.parse_query()?)
}
