//! The library speaks only through `log`. A process has one logger, so the shell stands in for a user's program.

#![cfg(feature = "shell")]

use std::fs;
use std::process::Command;

use datafusion::common::Result;

use crate::support::Lake;

#[tokio::test]
async fn a_warning_goes_to_the_logger_and_nowhere_else() -> Result<()> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT 1 AS id").await;
    lake.run("CREATE TABLE other (id INT)").await;
    let tables = lake.folder.path().join("public");
    fs::copy(tables.join("other/metadata/v1.metadata.json"), tables.join("t/data/other.metadata.json"))?;

    let standard_error = |filter: &str| -> Result<String> {
        let mut shell = Command::new(env!("CARGO_BIN_EXE_serac"));
        shell.env("RUST_LOG", filter).arg("-w").arg(lake.folder.path());
        let output = shell.args(["-q", "-c", "VACUUM t ORPHANS OLDER THAN 0 HOURS"]).output()?;
        assert!(output.status.success(), "{output:?}");
        Ok(String::from_utf8_lossy(&output.stderr).into())
    };
    let warning = standard_error("datafusion_serac=warn")?;
    assert!(warning.contains("WARN") && warning.contains("belongs to another table"), "{warning}");
    assert_eq!(standard_error("off")?, "");
    Ok(())
}
