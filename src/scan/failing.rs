//! A scan that met a conflict while it was planned.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

/// Keeps the error until it is executed, when a commit above it can run the statement again.
#[derive(Debug)]
pub(super) struct Failing {
    schema: SchemaRef,
    error: Arc<DataFusionError>,
}

impl Failing {
    pub(super) fn plan(schema: SchemaRef, error: DataFusionError) -> Result<Arc<dyn ExecutionPlan>> {
        let failing = Arc::new(Self { schema: Arc::clone(&schema), error: Arc::new(error) });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![failing], None, [], false, None)?))
    }
}

impl PartitionStream for Failing {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let failure = futures::stream::iter([Err(DataFusionError::Shared(Arc::clone(&self.error)))]);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), failure))
    }
}
