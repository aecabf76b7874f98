//! `clustering_advice('table', 'log')` and `clustering_queries('table' [, 'log'])`

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::{Float64, Int64, Utf8};
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::utils::quote_identifier;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::execute_stream;
use itertools::Itertools;

use super::computed::{Computed, rounded};
use super::file_report::Row;
use super::source::{current_version, rows_of, text_argument};
use crate::iceberg::TableVersion;
use crate::ops::{QueryLog, advise, query_boxes};
use crate::runtime::Progress;

#[derive(Debug)]
pub(super) struct ClusteringAdvice;

#[derive(Debug)]
pub(super) struct ClusteringQueries;

impl TableFunctionImpl for ClusteringAdvice {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let columns =
            [("layout", Utf8), ("columns", Utf8), ("expected_scan_fraction", Float64), ("bytes_to_rewrite", Int64)];
        Ok(Computed::table(&columns, names("clustering_advice", &args, 2)?, |state, names| {
            Box::pin(advice(state, names))
        }))
    }
}

impl TableFunctionImpl for ClusteringQueries {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let columns = [("query", Int64), ("weight", Float64), ("path", Utf8), ("low", Float64), ("high", Float64)];
        Ok(Computed::table(&columns, names("clustering_queries", &args, 1)?, |state, names| {
            Box::pin(queries(state, names))
        }))
    }
}

fn names(function: &str, args: &TableFunctionArgs, fewest: usize) -> Result<Vec<String>> {
    if !(fewest..=2).contains(&args.exprs().len()) {
        return plan_err!("{function} takes the name of a table, and that of a table or file with a log of queries");
    }
    args.exprs().iter().map(|name| text_argument(function, "each name", Some(name)).map(String::from)).collect()
}

async fn advice(state: &SessionState, names: &[String]) -> Result<Vec<Row>> {
    let table = current_version(state, &names[0]).await?;
    let log = read_log(state, &names[0], &table, &names[1]).await?;
    let rows = advise(table, log, &state.task_ctx()).await?.into_iter().map(|advice| {
        let spelled = |path: &String| path.split('.').map(quote_identifier).join(".");
        let (columns, bytes) = (advice.columns.iter().map(spelled).join(", "), advice.bytes_to_rewrite as i64);
        vec![advice.layout.into(), columns.into(), rounded(advice.read_share), bytes.into()]
    });
    Ok(rows.collect())
}

async fn queries(state: &SessionState, names: &[String]) -> Result<Vec<Row>> {
    let table = current_version(state, &names[0]).await?;
    let log = match names.get(1) {
        Some(log) => Some(read_log(state, &names[0], &table, log).await?),
        None => None,
    };
    let rows = query_boxes(&table, log, &state.task_ctx()).await?.into_iter().zip(1i64..).flat_map(
        |((weight, ranges), query)| {
            ranges.into_iter().map(move |(path, ends)| {
                let [low, high] = ends.map(|end| rounded(f64::from(end)));
                vec![query.into(), rounded(weight), path.into(), low, high]
            })
        },
    );
    Ok(rows.collect())
}

async fn read_log(state: &SessionState, name: &str, table: &TableVersion, log: &str) -> Result<QueryLog> {
    let plan = LogicalPlanBuilder::scan("log", provider_as_source(rows_of(state, log).await?), None)?.build()?;
    let (rows, name) =
        (execute_stream(state.create_physical_plan(&plan).await?, state.task_ctx())?, TableReference::parse_str(name));
    let log = QueryLog::read(state, &name, &table.metadata, rows).await?;
    log.remark(&name).into_iter().for_each(|remark| Progress::note(&state.task_ctx(), remark));
    Ok(log)
}
