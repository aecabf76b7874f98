//! OPTIMIZE as a statement describes it.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;

use super::exec::{OptimizeWork, result_schema};
use super::selection::Criteria;
use crate::iceberg::Alteration;
use crate::ops::one_shot::OneShot;
use crate::ops::operation::{Operation, Target};

#[derive(Clone, Debug, Default)]
pub(crate) struct Optimize {
    pub(crate) is_full: bool,
    /// They stand in for the table's clustering.
    pub(crate) columns: Vec<Vec<String>>,
    /// The files are written as if the table had been altered so.
    pub(crate) as_if: Vec<Alteration>,
    pub(crate) criteria: Criteria,
}

impl Operation for Optimize {
    fn name(&self) -> &'static str {
        "Optimize"
    }

    fn result_schema(&self) -> SchemaRef {
        result_schema()
    }

    fn plan(
        &self,
        target: Target,
        _rows: Arc<dyn ExecutionPlan>,
        _context: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let metadata = target.table.metadata.altered(&self.as_if)?;
        let clustering = if self.columns.is_empty() {
            metadata.clustering()?
        } else {
            metadata.schema().find_clustering(&self.columns)?
        };
        Ok(OptimizeWork {
            target,
            clustering,
            is_full: self.is_full,
            as_if: self.as_if.clone(),
            criteria: self.criteria,
        }
        .over(vec![]))
    }
}

impl fmt::Display for Optimize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, ", full={}", self.is_full)
    }
}
