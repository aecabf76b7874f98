//! Streams as the input of a plan.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::TryStreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A plan with a partition for each stream, which can be executed once.
pub(crate) fn plan_of(schema: SchemaRef, partitions: Vec<Batches>) -> Result<Arc<dyn ExecutionPlan>> {
    let once = |rows| Arc::new(Once { schema: Arc::clone(&schema), rows: Mutex::new(Some(rows)) }) as _;
    let partitions = partitions.into_iter().map(once).collect();
    Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?))
}

struct Once {
    schema: SchemaRef,
    rows: Mutex<Option<Batches>>,
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self.rows.lock().take().ok_or_else(|| internal_datafusion_err!("a stream was read twice"));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), stream::iter([rows]).try_flatten()))
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Once")
    }
}
