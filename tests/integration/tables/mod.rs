//! The typed API: tables, their builders and reports, transactions, the kinds of errors, and a host's own catalog.

mod contract;
mod definitions;
mod error_kinds;
mod merging;
mod own_catalog;
mod pipelines;
mod transactions;
mod turns;
mod upkeep;
mod writing;

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::prelude::DataFrame;
use datafusion_serac::{ErrorKind, SeracContext, Table, WriteReport};
use itertools::Itertools;

use crate::support::{Lake, as_text};

/// Each way to take a row out of its file.
const KINDS_OF_TABLE: [&str; 3] = [
    "'serac.row-level.mode' = 'copy-on-write'",
    "'serac.row-level.mode' = 'merge-on-read'",
    "'serac.row-level.mode' = 'merge-on-read', 'format-version' = '3'",
];
const FIRST_ROWS: &str = "1:10 2:20 3:30 4:40";

/// `t(id, n)`, with [`FIRST_ROWS`] in two partitions: the odd ids and the even ones.
async fn lake_with_table(properties: &str) -> Result<(Lake, Table)> {
    let lake = Lake::new();
    lake.run(&format!(
        "CREATE TABLE t (id BIGINT NOT NULL, n BIGINT, odd BOOLEAN) PARTITIONED BY (odd) TBLPROPERTIES ({properties})
        AS SELECT value, value * 10, value % 2 = 1 FROM range(1, 5)"
    ))
    .await;
    let table = lake.context.serac_table("t").await?;
    Ok((lake, table))
}

/// Rows for `t`, from `(id, n), …`.
async fn frame(lake: &Lake, values: &str) -> DataFrame {
    let query = format!("SELECT id, n, id % 2 = 1 AS odd FROM (VALUES {values}) AS new (id, n)");
    lake.context.sql(&query).await.expect("valid rows")
}

/// Each as `id:n`.
async fn rows(table: &Table) -> String {
    let read = async { as_text(table.scan().await?.select_columns(&["id", "n"])?).await };
    read.await.expect("a readable table").iter().map(|row| row.join(":")).sorted().join(" ")
}

/// Inserted, updated and deleted.
fn counts(report: &WriteReport) -> [u64; 3] {
    [report.rows_inserted, report.rows_updated, report.rows_deleted]
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.map(drop).expect_err(words);
    assert!(error.to_string().contains(words), "expected '{words}' in: {error}");
    assert_eq!(ErrorKind::of(&error), kind, "{error}");
}
