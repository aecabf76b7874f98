//! Reading a log of queries. None of them is planned or run.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Schema};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use futures::TryStreamExt;
use futures::future::try_join_all;
use itertools::Itertools;

use super::constants::Constants;
use super::scopes::Subject;
use super::terms::Terms;
use crate::iceberg::{FieldPath, TableMetadata, Type};
use crate::layout::{Query, Workload, plain_type};
use crate::runtime::on_own_thread;

const LONGEST_TEXT_BYTES: usize = 100_000;
/// A longer log is thinned as it is read.
const MOST_QUERIES: usize = 3000;
const MOST_WAITING_BYTES: usize = 8 << 20;
const MOST_COLUMNS: usize = 64;
const OTHER_DIALECTS: [&str; 6] = ["databricks", "duckdb", "postgres", "snowflake", "bigquery", "mssql"];
/// A syntax tree is freed by recursion, and can be about as deep as its text is long.
const STACK_BYTES: usize = 128 << 20;

pub(crate) struct QueryLog {
    /// The most used first.
    pub(super) columns: Vec<FieldPath>,
    pub(super) workload: Workload,
    pub(super) used: u64,
    unused: HashMap<Unused, u64>,
    first_error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Unused {
    Empty,
    TooLong,
    NotSql,
    OtherTables,
    NoFilter,
}

/// The distinct texts that have not been read yet, with their weights and how often they came.
type Waiting = HashMap<String, (f64, u64)>;

impl QueryLog {
    /// The rows have a text and perhaps a weight: by the names `query_text` and `weight`, or else in that order.
    pub(crate) async fn read(
        state: &SessionState,
        name: &TableReference,
        table: &TableMetadata,
        mut rows: SendableRecordBatchStream,
    ) -> Result<Self> {
        let (text, weight) = columns_of(&rows.schema())?;
        let schema = table.schema();
        let paths = schema.all_fields().into_iter().filter_map(|field| schema.path_of(field.id));
        // Writers disagree on the order of UUIDs, so those have no bounds.
        let paths = paths.filter(|path| path.field.field_type != Type::Uuid && schema.find_key(&path.names).is_ok());
        let columns = paths.collect_vec();
        let (subject, threads) = (Arc::new(subject(state, name, &columns)), state.config().target_partitions());
        let mut log =
            Self { columns, workload: Workload::default(), used: 0, unused: HashMap::new(), first_error: None };
        let (mut waiting, mut bytes) = (Waiting::new(), 0);
        while let Some(batch) = rows.try_next().await? {
            bytes += add_rows(&mut waiting, &batch, text, weight)?;
            if bytes > MOST_WAITING_BYTES {
                log.take_in(std::mem::take(&mut waiting), &subject, threads).await?;
                bytes = 0;
            }
        }
        log.take_in(waiting, &subject, threads).await?;
        if log.workload.0.is_empty() {
            return match log.remark(name) {
                None => plan_err!("the log is empty, so there is nothing to learn from"),
                Some(remark) => plan_err!("the log has no filter on table {name} to learn from; {remark}"),
            };
        }
        let uses = log.workload.uses(log.columns.len());
        let used = uses.iter().positions(|share| *share > 0.0).sorted_by(|a, b| uses[*b].total_cmp(&uses[*a]));
        log.keep_columns(&used.take(MOST_COLUMNS).collect_vec());
        Ok(log)
    }

    pub(super) fn keep_columns(&mut self, places: &[usize]) {
        self.workload = self.workload.on_columns(places);
        self.columns = places.iter().map(|at| self.columns[*at].clone()).collect();
    }

    pub(super) fn unused(&self) -> u64 {
        self.unused.values().sum()
    }

    /// Why some texts could not be used, if so.
    pub(crate) fn remark(&self, name: &TableReference) -> Option<String> {
        let cause = |(unused, count): (&Unused, &u64)| match unused {
            Unused::Empty => format!("{count} empty or without weight"),
            Unused::TooLong => format!("{count} longer than {LONGEST_TEXT_BYTES} bytes"),
            Unused::NotSql => {
                format!(
                    "{count} not SQL, or in another dialect, as in \"{}\"",
                    self.first_error.as_deref().unwrap_or_default()
                )
            }
            Unused::OtherTables => format!("{count} about other tables than {}", name.table()),
            Unused::NoFilter => format!("{count} without a filter that the bounds of its columns could check"),
        };
        let (causes, unused) = (self.unused.iter().sorted().map(cause).join("; "), self.unused());
        (unused > 0).then(|| format!("texts that could not be used: {unused} of {} ({causes})", unused + self.used))
    }

    async fn take_in(&mut self, waiting: Waiting, subject: &Arc<Subject>, threads: usize) -> Result<()> {
        // In order, so that the same log always gives the same layout.
        let texts = Arc::new(waiting.into_iter().sorted_unstable_by(|a, b| a.0.cmp(&b.0)).collect_vec());
        let read_part = |part: usize| {
            let (texts, subject) = (Arc::clone(&texts), Arc::clone(subject));
            let own =
                move || texts.iter().skip(part).step_by(threads).map(|(text, _)| scans(text, &subject)).collect_vec();
            on_own_thread(move || Ok(stacker::grow(STACK_BYTES, own).into_iter()))
        };
        let mut parts = try_join_all((0..threads.min(texts.len())).map(read_part)).await?;
        for (at, (_, (weight, count))) in texts.iter().enumerate() {
            match parts[at % threads].next().filter(|_| *weight > 0.0).unwrap_or(Err((Unused::Empty, None))) {
                Ok(scans) => {
                    self.used += count;
                    self.workload.0.extend(scans.into_iter().map(|Terms(terms)| Query { weight: *weight, terms }));
                }
                Err((cause, error)) => {
                    *self.unused.entry(cause).or_default() += count;
                    self.first_error = self.first_error.take().or(error.map(|error| error.to_string()));
                }
            }
        }
        self.workload = self.workload.thinned(MOST_QUERIES);
        Ok(())
    }
}

fn subject(state: &SessionState, name: &TableReference, columns: &[FieldPath]) -> Subject {
    let defaults = &state.config_options().catalog;
    let name = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
    let schemas = state.catalog_list().catalog(&name.catalog).map(|catalog| catalog.schema_names()).unwrap_or_default();
    Subject {
        name: name.table.to_lowercase(),
        other_schemas: schemas.iter().filter(|own| **own != *name.schema).map(|own| own.to_lowercase()).collect(),
        columns: columns.iter().map(|path| path.name().to_lowercase()).zip(0..).collect(),
        types: columns.iter().map(|path| path.field.to_arrow().data_type().clone()).collect(),
        constants: Constants::new(state.clone()),
    }
}

fn columns_of(schema: &Schema) -> Result<(usize, Option<usize>)> {
    let named = |name: &str| schema.fields().iter().position(|field| field.name().eq_ignore_ascii_case(name));
    let (text, weight) = match (named("query_text"), schema.fields().len()) {
        (Some(text), 3..) => (text, named("weight")),
        (Some(1), 2) => (1, named("weight")),
        (_, count @ 1..=2) => (0, (count == 2).then_some(1)),
        (_, count) => return plan_err!("the log has {count} columns, and none is named query_text"),
    };
    let type_at = |at: usize| plain_type(schema.field(at).data_type());
    if !type_at(text).is_string() && !type_at(text).is_null() {
        return plan_err!(
            "a log's first column is the text of a query, and \"{}\" is no text",
            schema.field(text).name()
        );
    }
    match weight.filter(|at| !type_at(*at).is_numeric()) {
        Some(at) => plan_err!("a log's second column is a weight, and \"{}\" is no number", schema.field(at).name()),
        None => Ok((text, weight)),
    }
}

/// Returns the bytes that it has added.
fn add_rows(waiting: &mut Waiting, batch: &RecordBatch, text: usize, weight: Option<usize>) -> Result<usize> {
    let texts = cast(batch.column(text), &DataType::Utf8View)?;
    let (weights, mut bytes) = (weight.map(|at| cast(batch.column(at), &DataType::Float64)).transpose()?, 0);
    let mut weights = weights.iter().flat_map(|weights| weights.as_primitive::<Float64Type>());
    for text in texts.as_string_view() {
        let (text, weight) = (text.unwrap_or_default().trim(), weights.next().unwrap_or(Some(1.0)).unwrap_or(0.0));
        if !(0.0..=1e18).contains(&weight) {
            return plan_err!("a query's weight is a number from 0 to 1e18, not {weight:e}");
        }
        let (sum, count) = waiting.entry(text.trim_start_matches('\u{feff}').into()).or_default();
        bytes += if *count == 0 { text.len() + size_of::<Query>() } else { 0 };
        (*sum, *count) = (*sum + weight, *count + 1);
    }
    Ok(bytes)
}

/// The filters of a statement's scans of the table, or those of a bare condition.
fn scans(text: &str, subject: &Subject) -> Result<Vec<Terms>, (Unused, Option<ParserError>)> {
    let condition = || {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(text).ok()?;
        let _ = parser.parse_keyword(Keyword::WHERE);
        let condition = parser.parse_expr().ok()?;
        let _ = parser.consume_token(&Token::SemiColon);
        (parser.peek_token() == Token::EOF).then_some(condition)
    };
    if text.is_empty() || text.len() > LONGEST_TEXT_BYTES {
        return Err((if text.is_empty() { Unused::Empty } else { Unused::TooLong }, None));
    }
    let mut scans = match Parser::parse_sql(&GenericDialect, text) {
        Ok(statements) => subject.scans_in(&statements),
        Err(_) if let Some(condition) = condition() => vec![subject.scan_where(&condition)],
        Err(error) => {
            let dialects = OTHER_DIALECTS.into_iter().filter_map(dialect_from_str);
            let mut parsed = dialects.filter_map(|dialect| Parser::parse_sql(dialect.as_ref(), text).ok());
            subject.scans_in(&parsed.next().ok_or((Unused::NotSql, Some(error)))?)
        }
    };
    let cause = if scans.is_empty() { Unused::OtherTables } else { Unused::NoFilter };
    scans.retain(|terms| !terms.is_any_row() && !terms.0.is_empty());
    if scans.is_empty() { Err((cause, None)) } else { Ok(scans) }
}
