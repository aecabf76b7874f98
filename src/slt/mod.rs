//! Runs [sqllogictest](https://docs.rs/sqllogictest) files on a session, in the formats of DataFusion's own.
//!
//! ```
//! use datafusion_serac::SeracContext;
//! use datafusion_serac::datafusion::prelude::SessionContext;
//! use datafusion_serac::slt::SqlTests;
//!
//! # #[tokio::main]
//! # async fn main() -> datafusion_serac::datafusion::error::Result<()> {
//! let (context, warehouse) = (SessionContext::new(), tempfile::tempdir()?);
//! datafusion_serac::register(&context);
//! context.register_warehouse("datafusion", &warehouse.path().to_string_lossy())?;
//! SqlTests::new(context).run_file("examples/slt/stock.slt").await?;
//! # Ok(())
//! # }
//! ```

mod script;
mod values;

use std::fmt;
use std::future::{Ready, ready};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::common::{DataFusionError, Result};
use datafusion::prelude::{DataFrame, SessionContext};
use futures::TryStreamExt;
use futures::future::BoxFuture;
pub use sqllogictest;
use sqllogictest::{AsyncDB, DBOutput, Record, Runner, TestError, strict_column_validator};

pub use self::values::ColumnKind;
use crate::SeracContext;

type Execute = Arc<dyn Fn(String) -> BoxFuture<'static, Result<RecordBatch>> + Send + Sync>;
type Connect = Box<dyn FnMut() -> Ready<std::result::Result<Connection, Failure>> + Send + Sync>;

/// Runs the records of test files, all on one session.
pub struct SqlTests {
    runner: Runner<Connection, Connect>,
    wants_count: Arc<AtomicBool>,
}

impl SqlTests {
    /// Each statement goes through [`SeracContext::serac_sql`].
    pub fn new(context: SessionContext) -> Self {
        Self::through(move |sql| {
            let context = context.clone();
            Box::pin(async move { all_rows(context.serac_sql(&sql).await?).await })
        })
    }

    /// Each statement goes to `execute`, which gives [all its rows](all_rows).
    pub fn through(
        execute: impl Fn(String) -> BoxFuture<'static, Result<RecordBatch>> + Send + Sync + 'static,
    ) -> Self {
        let connection = Connection { execute: Arc::new(execute), wants_count: Arc::default() };
        let wants_count = Arc::clone(&connection.wants_count);
        let mut runner = Runner::new(Box::new(move || ready(Ok(connection.clone()))) as Connect);
        runner.with_column_validator(strict_column_validator);
        ["DataFusion", "Datafusion"].into_iter().for_each(|label| runner.add_label(label));
        Self { runner, wants_count }
    }

    /// Adds a name for `onlyif` and `skipif`, which know `serac` and `DataFusion` from the start.
    pub fn add_label(&mut self, label: &str) {
        self.runner.add_label(label);
    }

    /// Stops at the first record that fails. The error says where that is, and what it gave.
    pub async fn run_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        for record in script::records(path.as_ref())? {
            if matches!(record, Record::Halt { .. }) {
                break;
            }
            self.run_record(record)
                .await
                .map_err(|error| DataFusionError::Execution(error.display(false).to_string()))?;
        }
        Ok(())
    }

    /// Runs one record of [`sqllogictest::parse`].
    pub async fn run_record(&mut self, record: Record<ColumnKind>) -> std::result::Result<(), TestError> {
        // An INSERT is a row to `query I`, and a count to `statement count`. A connection is not told which asks.
        self.wants_count.store(matches!(record, Record::Statement { .. }), Ordering::Relaxed);
        self.runner.run_async(record).await.map(drop)
    }
}

/// Runs a statement, and gives its rows as one batch, which has the columns also when there is no row.
pub async fn all_rows(statement: DataFrame) -> Result<RecordBatch> {
    let batches = statement.execute_stream().await?;
    let schema = batches.schema();
    Ok(concat_batches(&schema, &batches.try_collect::<Vec<_>>().await?)?)
}

#[derive(Clone)]
struct Connection {
    execute: Execute,
    wants_count: Arc<AtomicBool>,
}

#[async_trait]
impl AsyncDB for Connection {
    type Error = Failure;
    type ColumnType = ColumnKind;

    async fn run(&mut self, sql: &str) -> std::result::Result<DBOutput<ColumnKind>, Failure> {
        let rows = (self.execute)(sql.into()).await.map_err(Failure)?;
        let is_count = rows.num_rows() == 1 && rows.num_columns() == 1 && self.wants_count.load(Ordering::Relaxed);
        let count = rows.column_by_name("count").and_then(|count| count.as_primitive_opt::<UInt64Type>());
        Ok(match count.filter(|_| is_count) {
            Some(count) => DBOutput::StatementComplete(count.value(0)),
            None if rows.num_columns() == 0 && rows.num_rows() == 0 => DBOutput::StatementComplete(0),
            None => DBOutput::Rows { types: values::kinds(&rows), rows: values::as_text(&rows).map_err(Failure)? },
        })
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        "serac"
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// An error, in the words that DataFusion's files expect.
#[derive(Debug)]
struct Failure(DataFusionError);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "DataFusion error: {}", self.0.strip_backtrace())
    }
}

impl std::error::Error for Failure {}
