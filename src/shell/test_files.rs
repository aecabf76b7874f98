//! `serac test FILE…`

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use datafusion::common::{DataFusionError, exec_datafusion_err};

use super::arguments::Arguments;
use super::errors::Failure;
use super::session::Shell;
use crate::slt::SqlTests;

/// Runs every file, also after one has failed.
pub(super) async fn run(arguments: &Arguments, files: &[PathBuf]) -> Result<(), Failure> {
    let mut failed = 0;
    for file in files {
        match run_file(arguments, file).await {
            Ok(()) => writeln!(stdout(), "{} passed", file.display()).map_err(DataFusionError::from)?,
            Err(failure) => {
                failed += 1;
                writeln!(stdout(), "{} failed", file.display()).map_err(DataFusionError::from)?;
                failure.print();
            }
        }
    }
    if failed == 0 { Ok(()) } else { Err(exec_datafusion_err!("{failed} of {} files failed", files.len()).into()) }
}

async fn run_file(arguments: &Arguments, file: &Path) -> Result<(), Failure> {
    let empty = tempfile::tempdir().map_err(DataFusionError::from)?;
    let shell = Shell::new(arguments, arguments.warehouse.as_deref().unwrap_or(&empty.path().to_string_lossy()))?;
    shell.run_scripts(&arguments.scripts).await?;
    Ok(SqlTests::new(shell.context.clone()).run_file(file).await?)
}
