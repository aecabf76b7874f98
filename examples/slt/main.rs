//! Runs sqllogictest files against a Serac session, each on an empty warehouse.
//!
//! `cargo run --example slt` runs `stock.slt`, and `cargo run --example slt -- a.slt b.slt` runs yours.
//! To do the same in your own tests, copy this file, and depend on `sqllogictest` and `async-trait`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use async_trait::async_trait;
use datafusion_serac::SeracContext;
use datafusion_serac::datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_serac::datafusion::error::DataFusionError;
use datafusion_serac::datafusion::prelude::SessionContext;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

pub(crate) const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/slt/stock.slt");

#[tokio::main]
async fn main() -> ExitCode {
    let given: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let mut status = ExitCode::SUCCESS;
    for path in if given.is_empty() { vec![SAMPLE.into()] } else { given } {
        match run_file(&path).await {
            Ok(()) => println!("{} passed", path.display()),
            Err(error) => {
                eprintln!("{} failed: {error}", path.display());
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}

/// Stops at the first record that fails.
pub(crate) async fn run_file(path: &Path) -> Result<(), Box<dyn Error>> {
    let warehouse = tempfile::tempdir()?;
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    // Register your own functions and tables here.
    context.register_warehouse("datafusion", &warehouse.path().to_string_lossy())?;
    let mut runner = Runner::new(|| async { Ok(Session(context.clone())) });
    Ok(runner.run_file_async(path).await?)
}

struct Session(SessionContext);

#[async_trait]
impl AsyncDB for Session {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        let result = self.0.serac_sql(sql).await?;
        let types = vec![DefaultColumnType::Any; result.schema().fields().len()];
        let (options, mut rows) = (FormatOptions::new().with_null("NULL"), Vec::new());
        for batch in result.collect().await? {
            let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|column| shown(column, row)).collect()));
        }
        Ok(DBOutput::Rows { types, rows })
    }

    async fn shutdown(&mut self) {}
}

/// Spaces separate the values of a row, so an empty text needs a spelling.
fn shown(column: &ArrayFormatter, row: usize) -> String {
    Some(column.value(row).to_string()).filter(|text| !text.is_empty()).unwrap_or("(empty)".into())
}
