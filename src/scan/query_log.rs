//! `serac.query_log`: a line of JSON for each scan.

use std::fs::OpenOptions;
use std::io::Write;

use datafusion::common::config::ConfigOptions;
use datafusion::common::utils::quote_identifier;
use datafusion::common::{Result, exec_datafusion_err};
use serde_json::json;

use crate::iceberg::{Predicate, TableMetadata, now_ms};
use crate::runtime::SeracOptions;

pub(super) fn log_scan(config: &ConfigOptions, name: &str, table: &TableMetadata, rows: &Predicate) -> Result<()> {
    let Some(path) = SeracOptions::of(config).query_log else { return Ok(()) };
    let filter = table.condition(rows, false).unwrap_or("true".into());
    let query = format!("SELECT * FROM {} WHERE {filter}", quote_identifier(name));
    let line = json!({"time_ms": now_ms(), "table": name, "filter": filter, "query_text": query});
    // In one write, so that the lines of several sessions do not mix.
    let file = OpenOptions::new().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
        .map_err(|error| exec_datafusion_err!("cannot write serac.query_log, {path}: {error}"))
}
