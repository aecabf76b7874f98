//! Runs the files in `sql-tests/`, each on a warehouse of its own.
//!
//! `SQL_TESTS=merge` runs only the files whose path contains `merge`. In a file, `__TEST_DIR__` is the
//! warehouse and `__FIXTURES__` is `tests/fixtures`. Files in `row-level/` run once in each mode, with
//! the format version in place of `__VERSION__`.
//! `skipif ballista` marks the records that read a scan's metrics, which stay on the executors.
//!
//! A query that starts with the line `-- show: a, b` gives only those parts of its result: the columns of
//! these names, or else the values of `a=` and `b=` in a plan. A record that starts with the line `-- plain` goes
//! through DataFusion's own `sql`.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use async_trait::async_trait;
use datafusion_serac::SeracContext;
use datafusion_serac::datafusion::error::DataFusionError;
use futures::FutureExt;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Lake, as_text, fixture, scheduler};

struct Database<'a>(&'a Lake);

impl Database<'_> {
    async fn rows(&self, sql: &str) -> Result<Vec<Vec<String>>, DataFusionError> {
        if let Some(sql) = sql.strip_prefix("-- plain\n") {
            return as_text(self.0.context.sql(sql).await?).await;
        }
        let Some((names, sql)) = sql.strip_prefix("-- show: ").and_then(|rest| rest.split_once('\n')) else {
            return self.0.rows(sql).await;
        };
        let schema = self.0.context.serac_sql(sql).await?.schema().clone();
        let rows = self.0.rows(sql).await?;
        let part = |name| match schema.index_of_column_by_name(None, name) {
            Some(column) => rows.iter().map(|row| row[column].as_str()).collect::<Vec<_>>().join(" "),
            None => values_in_plan(&rows, name),
        };
        Ok(vec![names.split(", ").map(part).collect()])
    }
}

/// The values of `name=` on the lines of Iceberg's operators. DataFusion's own have a `mode` too.
fn values_in_plan(rows: &[Vec<String>], name: &str) -> String {
    let lines = rows.iter().flatten().flat_map(|text| text.lines()).map(str::trim_start);
    let own = lines.filter(|line| line.starts_with("Iceberg") || line.starts_with("RowLevelExec"));
    let details = own.flat_map(|line| line.split([' ', ',', '[', ']']));
    details.filter_map(|detail| detail.strip_prefix(name)?.strip_prefix('=')).collect::<Vec<_>>().join(" ")
}

#[async_trait]
impl AsyncDB for Database<'_> {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        // A panic fails its record, and the rest still run.
        let outcome = AssertUnwindSafe(self.rows(sql)).catch_unwind().await;
        let mut rows = outcome.map_err(|_| DataFusionError::Internal("the statement panicked".into()))??;
        for value in rows.iter_mut().flatten().filter(|value| value.is_empty()) {
            value.push_str("(empty)");
        }
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows })
    }

    async fn shutdown(&mut self) {}
}

/// Runs every record, also those after a failure, and describes the ones that failed.
async fn run_file(path: &Path, mode: &str, version: u8) -> Vec<String> {
    let lake = Lake::new();
    lake.run(&format!("SET serac.row_level_mode = '{mode}'")).await;
    let script = fs::read_to_string(path)
        .expect("a readable test file")
        .replace("__TEST_DIR__", &lake.folder.path().to_string_lossy())
        .replace("__FIXTURES__", fixture("").to_string_lossy().trim_end_matches('/'))
        .replace("__VERSION__", &version.to_string());
    let records = match sqllogictest::parse_with_name(&script, path.to_string_lossy()) {
        Ok(records) => records,
        Err(error) => return vec![error.to_string()],
    };
    let mut runner = Runner::new(|| async { Ok(Database(&lake)) });
    if scheduler().is_some() {
        runner.add_label("ballista");
    }
    let mut failures = Vec::new();
    for record in records {
        if let Err(error) = runner.run_async(record).await {
            failures.push(error.display(false).to_string());
        }
    }
    failures
}

async fn run_folder(folder: &str, mode: &str, version: u8) {
    let filter = env::var("SQL_TESTS").unwrap_or_default();
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).expect("a folder of tests");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("a folder entry").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "slt"));
    paths.retain(|path| path.to_string_lossy().contains(&filter));
    paths.sort();
    let mut failures = Vec::new();
    for path in paths {
        let start = Instant::now();
        failures.extend(run_file(&path, mode, version).await);
        println!("{} took {:.1?}", path.display(), start.elapsed());
    }
    assert!(failures.is_empty(), "{} records failed:\n\n{}", failures.len(), failures.join("\n"));
}

#[tokio::test]
async fn functions_and_statements() {
    run_folder("sql-tests", "table", 2).await;
}

#[tokio::test]
async fn row_level_copy_on_write() {
    run_folder("sql-tests/row-level", "copy-on-write", 2).await;
}

#[tokio::test]
async fn row_level_position_deletes() {
    run_folder("sql-tests/row-level", "merge-on-read", 2).await;
}

#[tokio::test]
async fn row_level_deletion_vectors() {
    run_folder("sql-tests/row-level", "merge-on-read", 3).await;
}

#[tokio::test]
async fn row_level_auto() {
    run_folder("sql-tests/row-level", "auto", 2).await;
}
