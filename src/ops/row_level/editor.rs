//! What the workers of one statement share.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Count;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::mpsc::Sender;

use super::marks::FileMarks;
use super::statement::RowLevel;
use crate::iceberg::{Field, LiveFile};
use crate::ops::written::Written;
use crate::runtime::{ErrorKind, Parked, compact};
use crate::scan::TableReader;
use crate::storage::NewFiles;

pub(super) type NewRows = Sender<Result<RecordBatch>>;

/// The work that the workers of one statement share.
pub(super) struct Editor {
    pub(super) statement: RowLevel,
    pub(super) context: Arc<TaskContext>,
    pub(super) reader: TableReader,
    /// The table's columns, then those of row lineage if it has them.
    pub(super) fields: Vec<Field>,
    pub(super) schema: SchemaRef,
    pub(super) files: Mutex<Vec<(FileMarks, LiveFile)>>,
    pub(super) inserts: Mutex<Vec<Parked>>,
    pub(super) new_files: Arc<NewFiles>,
    pub(super) done: Mutex<Done>,
    pub(super) scattered_reads: Count,
}

#[derive(Default)]
pub(super) struct Done {
    pub(super) changes: Written,
    pub(super) workers: usize,
}

/// Every column is nullable on the way to the writer, whose error names the column.
pub(crate) fn nullable_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(|field| field.to_arrow().with_nullable(true)).collect_vec()))
}

pub(super) async fn send(new_rows: &NewRows, rows: RecordBatch) -> Result<()> {
    // A few rows would keep every page of their file in memory.
    new_rows.send(compact(&rows)).await.map_err(|_| ErrorKind::Other.error("the statement was cancelled"))
}
