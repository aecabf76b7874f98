//! A session on a temporary warehouse.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion_serac::datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::execution::SessionStateBuilder;
use datafusion_serac::datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_serac::datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion_serac::{SeracContext, SeracSessionBuilder};
use tempfile::TempDir;

pub(crate) struct Lake {
    pub(crate) context: SessionContext,
    pub(crate) folder: TempDir,
}

impl Lake {
    pub(crate) fn new() -> Self {
        Self::with(SessionConfig::new().with_target_partitions(3), Arc::default())
    }

    pub(crate) fn with(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        Self { context: session(folder.path(), config, runtime), folder }
    }

    /// Runs a statement with `serac_sql`, and gives its rows as text.
    pub(crate) async fn rows(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        as_text(self.context.serac_sql(sql).await?).await
    }

    /// Runs a statement that must succeed. Values are joined by spaces, and rows by `, `.
    pub(crate) async fn run(&self, sql: &str) -> String {
        let rows = self.rows(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        rows.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join(", ")
    }
}

pub(crate) async fn as_text(frame: DataFrame) -> Result<Vec<Vec<String>>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in frame.collect().await? {
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|c| c.value(row).to_string()).collect()));
    }
    Ok(rows)
}

/// A session whose default catalog is the warehouse in `folder`.
pub(crate) fn session(folder: &Path, config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionContext {
    let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime);
    let builder = builder.with_default_features().with_serac();
    #[cfg(feature = "spark")]
    let builder = builder.with_spark_functions();
    #[cfg(feature = "ballista")]
    let builder = match scheduler() {
        Some(url) => datafusion_serac::ballista::add_to_client(builder, &url).expect("a scheduler's address"),
        None => builder,
    };
    let context = SessionContext::new_with_state(builder.build());
    context.register_warehouse("datafusion", &folder.to_string_lossy()).expect("a usable warehouse");
    context
}

/// The cluster that `tests/cluster/run` has started, on which every session then works.
pub(crate) fn scheduler() -> Option<String> {
    std::env::var("SERAC_TEST_SCHEDULER").ok()
}

pub(crate) fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

/// The number in an environment variable.
pub(crate) fn number_from(variable: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number, not '{text}'"));
    std::env::var(variable).map_or(default, parse)
}
