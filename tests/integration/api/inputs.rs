//! Inputs that can be read only once, and ways to look at results.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion_serac::RangeRepartitionExec;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use itertools::Itertools;
use parking_lot::Mutex;

pub(super) const BATCH_ROWS: usize = 1000;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(super) fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, false), Field::new("k", DataType::Int64, true)]))
}

/// Rows of `id` and `k`.
pub(super) fn rows(ids: impl IntoIterator<Item = i64>, key_of: impl Fn(i64) -> Option<i64>) -> Batches {
    let batch = |ids: &[i64]| {
        let keys: Int64Array = ids.iter().map(|id| key_of(*id)).collect();
        let columns: Vec<ArrayRef> = vec![Arc::new(Int64Array::from(ids.to_vec())), Arc::new(keys)];
        Ok(RecordBatch::try_new(schema(), columns)?)
    };
    stream::iter(ids.into_iter().collect_vec().chunks(BATCH_ROWS).map(batch).collect_vec()).boxed()
}

/// Distinct keys in no order.
pub(super) fn scattered(id: i64) -> Option<i64> {
    Some(id * 618_033 % 1_000_003)
}

/// A table with one partition for each stream. Reading a partition again is an error.
pub(super) fn read_once_table(partitions: Vec<Batches>) -> Result<Arc<StreamingTable>> {
    StreamingTable::try_new(schema(), read_once(partitions)).map(Arc::new)
}

/// The operator, by `k`, over an input like [`read_once_table`].
pub(super) fn range_plan(partitions: Vec<Batches>, ranges: usize) -> Result<Arc<dyn ExecutionPlan>> {
    let input = StreamingTableExec::try_new(schema(), read_once(partitions), None, [], false, None)?;
    let key = PhysicalSortExpr::new_default(col("k", &schema())?);
    Ok(Arc::new(RangeRepartitionExec::try_new(Arc::new(input), vec![key], ranges)?))
}

pub(super) fn read_once(partitions: Vec<Batches>) -> Vec<Arc<dyn PartitionStream>> {
    partitions.into_iter().map(|batches| Arc::new(ReadOnce(schema(), Mutex::new(Some(batches)))) as _).collect()
}

struct ReadOnce(SchemaRef, Mutex<Option<Batches>>);

impl PartitionStream for ReadOnce {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self.1.lock().take().unwrap_or_else(|| stream::iter([exec_err!("read twice")]).boxed());
        Box::pin(RecordBatchStreamAdapter::new(schema(), batches))
    }
}

impl std::fmt::Debug for ReadOnce {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("ReadOnce")
    }
}

/// The values of a column of integers.
pub(super) fn nullable_integers(batches: &[RecordBatch], name: &str) -> Vec<Option<i64>> {
    let values = |batch: &RecordBatch| {
        let column = cast(batch.column_by_name(name).expect(name), &DataType::Int64).expect("integers");
        column.as_primitive::<Int64Type>().iter().collect_vec()
    };
    batches.iter().flat_map(values).collect()
}

pub(super) fn integers(batches: &[RecordBatch], name: &str) -> Vec<i64> {
    nullable_integers(batches, name).into_iter().map(|value| value.expect("no NULL")).collect()
}

pub(super) fn assert_each_id_once(partitions: &[Vec<RecordBatch>], count: i64) {
    let ids = integers(&partitions.concat(), "id").into_iter().sorted_unstable().collect_vec();
    assert!(ids.iter().copied().eq(0..count), "{} rows, of which {} differ", ids.len(), ids.iter().dedup().count());
}

pub(super) fn assert_mentions<T>(result: Result<T>, words: &str) {
    let error = result.map(drop).expect_err(words).to_string();
    assert!(error.contains(words), "expected '{words}' in: {error}");
}
