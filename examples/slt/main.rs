//! Runs sqllogictest files against a Serac session, each on an empty warehouse.
//!
//! `cargo run --example slt` runs `stock.slt`, and `cargo run --example slt -- a.slt b.slt` runs yours.
//! To do the same in your own tests, turn on the feature `slt`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use datafusion_serac::SeracContext;
use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::prelude::SessionContext;
use datafusion_serac::slt::SqlTests;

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
pub(crate) async fn run_file(path: &Path) -> Result<()> {
    let warehouse = tempfile::tempdir()?;
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    // Register your own functions and tables here.
    context.register_warehouse("datafusion", &warehouse.path().to_string_lossy())?;
    SqlTests::new(context).run_file(path).await
}
