//! Runs the files in `sql-tests/`, each on a warehouse of its own.
//!
//! `SQL_TESTS=merge` runs only the files whose path contains `merge`. In a file, `__TEST_DIR__` is the
//! warehouse and `__FIXTURES__` is `tests/fixtures`. Files in `row-level/` and `semantics/` run once in each
//! mode, with the format version in place of `__VERSION__`.
//! `skipif ballista` marks the records that read a scan's metrics, which stay on the executors.
//!
//! A query that starts with the line `-- show: a, b` gives only those parts of its result: the columns of
//! these names, or else the values of `a=` and `b=` in a plan. One that starts with `-- may be refused` passes
//! if it is right or fails. A record that starts with the line `-- plain` goes through DataFusion's own `sql`.
//!
//! Files in `semantics/` also run through DataFusion's own `sql` and `PREPARE`. There a record must be right, or
//! else fail and change no table, and then `serac_sql` runs it. A `statement ok` is set-up and goes to `serac_sql`
//! at once, unless it is a DELETE, UPDATE or MERGE.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{env, fs};

use datafusion_serac::SeracContext;
use datafusion_serac::datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion_serac::datafusion::error::{DataFusionError, Result};
use datafusion_serac::slt::sqllogictest::{self, QueryExpect, Record, StatementExpect, TestErrorKind};
use datafusion_serac::slt::{SqlTests, all_rows};
use futures::FutureExt;
use parking_lot::Mutex;

use crate::support::{Lake, as_text, fixture, scheduler};

const SEMANTICS: &str = "sql-tests/semantics";

/// How a statement's text reaches the session.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Door {
    SeracSql,
    PlainSql,
    Prepare,
}

/// What the runner and its connection share while a file runs.
struct Session {
    lake: Lake,
    /// That of the current record.
    door: Mutex<Door>,
    /// Why the current record's door refused it.
    refusal: Mutex<Option<String>>,
    /// A fault of the current record that no expected error excuses.
    fault: Mutex<Option<&'static str>>,
    /// Whether to check that a failed statement has changed no table.
    watches_commits: bool,
    prepared: AtomicUsize,
}

impl Session {
    async fn run(&self, sql: &str) -> Result<RecordBatch> {
        let door = *self.door.lock();
        if door != Door::SeracSql {
            match self.watched(self.plain_rows(door, sql)).await {
                Ok(rows) => return Ok(rows),
                Err(error) => *self.refusal.lock() = Some(error.to_string()),
            }
        }
        self.watched(self.rows(sql)).await
    }

    async fn watched(&self, statement: impl Future<Output = Result<RecordBatch>>) -> Result<RecordBatch> {
        let versions = || self.watches_commits.then(|| metadata_files(self.lake.folder.path()));
        let before = versions();
        // A panic fails its record, and the rest still run.
        let outcome = AssertUnwindSafe(statement).catch_unwind().await.unwrap_or_else(|_| {
            *self.fault.lock() = Some("the statement panicked");
            Err(DataFusionError::Internal("a panic".into()))
        });
        if outcome.is_err() && versions() != before {
            *self.fault.lock() = Some("the statement failed, but changed a table");
        }
        outcome
    }

    async fn plain_rows(&self, door: Door, sql: &str) -> Result<RecordBatch> {
        let run = async |sql: &str| all_rows(self.lake.context.sql(sql).await?).await;
        if door == Door::PlainSql {
            return run(sql).await;
        }
        let name = format!("statement_{}", self.prepared.fetch_add(1, Ordering::Relaxed));
        run(&format!("PREPARE {name} AS {sql}")).await?;
        run(&format!("EXECUTE {name}")).await
    }

    async fn rows(&self, sql: &str) -> Result<RecordBatch> {
        if let Some(sql) = sql.strip_prefix("-- plain\n") {
            return self.plain_rows(Door::PlainSql, sql).await;
        }
        let Some((names, sql)) = sql.strip_prefix("-- show: ").and_then(|rest| rest.split_once('\n')) else {
            return all_rows(self.lake.context.serac_sql(sql).await?).await;
        };
        let frame = self.lake.context.serac_sql(sql).await?;
        let schema = frame.schema().clone();
        let rows = as_text(frame).await?;
        let part = |name| match schema.index_of_column_by_name(None, name) {
            Some(column) => rows.iter().map(|row| row[column].as_str()).collect::<Vec<_>>().join(" "),
            None => values_in_plan(&rows, name),
        };
        let parts = names.split(", ").map(|name| (name, Arc::new(StringArray::from(vec![part(name)])) as ArrayRef));
        Ok(RecordBatch::try_from_iter(parts)?)
    }
}

/// Every commit to a table of the warehouse adds one.
fn metadata_files(warehouse: &Path) -> Vec<PathBuf> {
    let pattern = format!("{}/*/*/metadata/*.metadata.json", glob::Pattern::escape(&warehouse.to_string_lossy()));
    glob::glob(&pattern).expect("a valid pattern").flatten().collect()
}

/// The values of `name=` on the lines of Iceberg's operators. DataFusion's own have a `mode` too.
fn values_in_plan(rows: &[Vec<String>], name: &str) -> String {
    let text = rows.concat().join("\n").replace(" total → ", "→");
    let lines = text.lines().map(str::trim_start);
    let own =
        lines.filter(|line| ["Iceberg", "RowLevelExec", "OptimizeExec"].iter().any(|name| line.starts_with(name)));
    let details = own.flat_map(|line| line.split([' ', ',', '[', ']']));
    details.filter_map(|detail| detail.strip_prefix(name)?.strip_prefix('=')).collect::<Vec<_>>().join(" ")
}

#[derive(Default)]
struct Report {
    failures: Vec<String>,
    /// Of the queries that must succeed, those that the door ran, and those that it left to `serac_sql`.
    accepted: usize,
    refused: usize,
}

/// Runs every record, also those after a failure.
async fn run_file(path: &Path, door: Door, mode: &str, version: u8, report: &mut Report) {
    let lake = Lake::new();
    lake.run(&format!("SET serac.row_level_mode = '{mode}'")).await;
    let script = fs::read_to_string(path)
        .expect("a readable test file")
        .replace("__TEST_DIR__", &lake.folder.path().to_string_lossy())
        .replace("__FIXTURES__", fixture("").to_string_lossy().trim_end_matches('/'))
        .replace("__VERSION__", &version.to_string());
    let records = match sqllogictest::parse_with_name(&script, path.to_string_lossy()) {
        Ok(records) => records,
        Err(error) => return report.failures.push(error.to_string()),
    };
    let is_semantics = path.parent().is_some_and(|folder| folder.ends_with(SEMANTICS));
    let session = Arc::new(Session {
        lake,
        door: Mutex::new(door),
        refusal: Mutex::default(),
        fault: Mutex::default(),
        watches_commits: is_semantics,
        prepared: AtomicUsize::new(0),
    });
    // One mode is enough for the queries of `semantics/`, but for those that check the statement before them.
    let runs_only_changes = is_semantics && door == Door::SeracSql && mode != "copy-on-write";
    let mut follows_change = false;
    let own = Arc::clone(&session);
    let mut runner = SqlTests::through(move |sql| {
        let session = Arc::clone(&own);
        Box::pin(async move { session.run(&sql).await })
    });
    if scheduler().is_some() {
        runner.add_label("ballista");
    }
    for record in records {
        let (Record::Statement { loc, sql, .. } | Record::Query { loc, sql, .. }) = record.clone() else {
            report.failures.extend(runner.run_record(record).await.err().map(|error| error.display(false).to_string()));
            continue;
        };
        let is_query = sql.starts_with("SELECT") || sql.starts_with("--");
        if !std::mem::replace(&mut follows_change, !is_query) && is_query && runs_only_changes {
            continue;
        }
        let is_set_up = matches!(record, Record::Statement { expected: StatementExpect::Ok, .. })
            && !["DELETE", "UPDATE", "MERGE"].iter().any(|verb| sql.starts_with(verb));
        let may_be_refused = sql.starts_with("-- may be refused\n");
        let is_counted =
            matches!(record, Record::Query { expected: QueryExpect::Results { .. }, .. }) && !may_be_refused;
        *session.door.lock() = if is_set_up { Door::SeracSql } else { door };
        match runner.run_record(record).await {
            Err(error) if may_be_refused && matches!(error.kind(), TestErrorKind::Fail { .. }) => {}
            Err(error) => report.failures.push(error.display(false).to_string()),
            Ok(_) => {}
        }
        report.failures.extend(session.fault.lock().take().map(|fault| format!("{fault}\n[SQL] {sql}\nat {loc}\n")));
        match session.refusal.lock().take() {
            Some(reason) if is_counted => {
                println!("{door:?} refused {loc}: {}", reason.lines().next().unwrap_or_default());
                report.refused += 1;
            }
            _ => report.accepted += usize::from(is_counted),
        }
    }
}

async fn run_folder(folder: &str, mode: &str, version: u8) {
    run_folder_through(Door::SeracSql, 100, folder, mode, version).await;
}

/// The door must run at least `least_percent` of the queries, so that it cannot pass by refusing everything.
async fn run_folder_through(door: Door, least_percent: usize, folder: &str, mode: &str, version: u8) {
    let filter = env::var("SQL_TESTS").unwrap_or_default();
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).expect("a folder of tests");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("a folder entry").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "slt"));
    paths.retain(|path| path.to_string_lossy().contains(&filter));
    paths.sort();
    let mut report = Report::default();
    for path in paths {
        let start = Instant::now();
        run_file(&path, door, mode, version, &mut report).await;
        println!("{} took {:.1?}", path.display(), start.elapsed());
    }
    let Report { failures, accepted, refused } = report;
    let share = format!("{door:?} ran {accepted} of {} queries", accepted + refused);
    println!("{share}");
    assert!(failures.is_empty(), "{} records failed:\n\n{}", failures.len(), failures.join("\n"));
    assert!(
        !filter.is_empty() || 100 * accepted >= least_percent * (accepted + refused).max(1),
        "{share}, which is under {least_percent}%"
    );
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

/// A cluster is slow to answer, so it gets only this one of the runs of `semantics/`.
#[tokio::test]
async fn semantics_copy_on_write() {
    run_folder(SEMANTICS, "copy-on-write", 2).await;
}

async fn run_semantics_locally(door: Door, least_percent: usize, mode: &str, version: u8) {
    if scheduler().is_none() {
        run_folder_through(door, least_percent, SEMANTICS, mode, version).await;
    }
}

#[tokio::test]
async fn semantics_position_deletes() {
    run_semantics_locally(Door::SeracSql, 100, "merge-on-read", 2).await;
}

#[tokio::test]
async fn semantics_deletion_vectors() {
    run_semantics_locally(Door::SeracSql, 100, "merge-on-read", 3).await;
}

#[tokio::test]
async fn semantics_auto() {
    run_semantics_locally(Door::SeracSql, 100, "auto", 2).await;
}

#[tokio::test]
async fn semantics_through_plain_sql() {
    run_semantics_locally(Door::PlainSql, 85, "copy-on-write", 2).await;
}

#[tokio::test]
async fn semantics_through_prepare() {
    run_semantics_locally(Door::Prepare, 85, "merge-on-read", 3).await;
}
