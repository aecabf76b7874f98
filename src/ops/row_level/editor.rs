//! What the workers of one statement share.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Count;
use parking_lot::Mutex;
use tokio::sync::mpsc::Sender;

use super::marks::FileMarks;
use super::statement::RowLevel;
use crate::iceberg::LiveFile;
use crate::ops::reread::Rereader;
use crate::ops::written::Written;
use crate::runtime::{ErrorKind, Parked, compact};
use crate::storage::NewFiles;

pub(super) type NewRows = Sender<Result<RecordBatch>>;

/// The work that the workers of one statement share.
pub(super) struct Editor {
    pub(super) statement: RowLevel,
    pub(super) context: Arc<TaskContext>,
    pub(super) old: Rereader,
    pub(super) files: Mutex<Vec<(FileMarks, LiveFile)>>,
    pub(super) inserts: Mutex<Vec<Parked>>,
    pub(super) new_files: Arc<NewFiles>,
    pub(super) done: Mutex<Done>,
    /// The chunks that were copied although the statement sets their column.
    pub(super) chunks_found_unchanged: Count,
}

#[derive(Default)]
pub(super) struct Done {
    pub(super) changes: Written,
    pub(super) workers: usize,
}

pub(super) async fn send(new_rows: &NewRows, rows: RecordBatch) -> Result<()> {
    // A few rows would keep every page of their file in memory.
    new_rows.send(compact(&rows)).await.map_err(|_| ErrorKind::Other.error("the statement was cancelled"))
}
