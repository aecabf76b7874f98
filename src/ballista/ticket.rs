//! What a task is to read.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::iceberg::Field;
use crate::scan::{FileTask, IcebergScanExec};

#[derive(Clone)]
pub(crate) struct ScanFilter {
    pub(crate) expr: Arc<dyn PhysicalExpr>,
    pub(crate) schema: SchemaRef,
}

/// What one partition is to read.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ticket {
    /// Among all the job's. A task numbers its own from 0.
    pub(super) partition: usize,
    pub(super) files: Vec<FileTask>,
    pub(super) staged: Vec<String>,
}

impl ScanFilter {
    pub(super) fn of(scan: &IcebergScanExec) -> Option<Self> {
        let schema = Arc::new(Schema::new(scan.fields().iter().map(Field::to_arrow).collect_vec()));
        scan.filter().map(|(expr, _)| Self { expr: Arc::clone(expr), schema })
    }
}
