//! The operator behind `range_partition_id(expr, n)`.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array, new_null_array};
use datafusion::arrow::compute::{concat, filter, is_not_null};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, DataFusionError, Result, Statistics, plan_err};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, apply_expression_roots};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput, SpillMetrics,
};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt};
use itertools::Itertools;
use parking_lot::Mutex;

use super::buffer::Buffer;
use super::range_execution::RangeExecution;
use crate::layout::keys::KeyEncoder;
use crate::layout::ranges::{KeySearch, KeyWriter, Keys, RangeIds, cut_places};
use crate::runtime::{SharedExecution, require, reserve};

/// What a bound takes beside its key, with the tables for searching it.
const BYTES_PER_BOUND: usize = 72;

/// One column of ids.
#[derive(Clone)]
pub(crate) struct RangeIdCall {
    /// It is computed twice, so it is not volatile.
    pub(crate) key: Arc<dyn PhysicalExpr>,
    pub(crate) ranges: usize,
    /// Where this is not true the id does not matter, and a key that fails counts as NULL.
    pub(crate) is_needed: Option<Arc<dyn PhysicalExpr>>,
}

impl RangeIdCall {
    fn keys(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let rows = batch.num_rows();
        let (error, is_needed) = match (self.key.evaluate(batch), &self.is_needed) {
            (Err(error), Some(is_needed)) if rows > 0 => (error, is_needed),
            (keys, _) => return keys?.into_array(rows),
        };
        if rows > 1 {
            let halves = [batch.slice(0, rows / 2), batch.slice(rows / 2, rows - rows / 2)];
            return Ok(concat(&[&self.keys(&halves[0])?, &self.keys(&halves[1])?])?);
        }
        // If the condition fails too, that is reported where it stands in the statement.
        let is_needed = is_needed.evaluate(batch).and_then(|value| value.into_array(1));
        match is_needed.is_ok_and(|value| value.as_boolean_opt().is_some_and(BooleanArray::has_true)) {
            true => Err(error),
            false => Ok(new_null_array(&self.key.data_type(batch.schema_ref())?, 1)),
        }
    }
}

/// The ranges of each call, and the rows of each partition.
struct Found {
    ranges: Vec<RangeIds>,
    rows: Mutex<Vec<Option<Buffer>>>,
    _memory: MemoryReservation,
}

type Finding = Shared<BoxFuture<'static, Result<Arc<Found>, Arc<DataFusionError>>>>;

/// Reads all of its input, which spills, and then passes it on in the same order with a column for each call.
pub(crate) struct RangeIdsExec {
    input: Arc<dyn ExecutionPlan>,
    calls: Arc<[RangeIdCall]>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    run: SharedExecution<Finding>,
}

impl RangeIdsExec {
    pub(crate) fn try_new(input: Arc<dyn ExecutionPlan>, calls: Arc<[RangeIdCall]>, schema: SchemaRef) -> Result<Self> {
        let own = input.properties();
        if own.boundedness.is_unbounded() {
            return plan_err!(
                "range_partition_id(expr, n) reads all of its input first, so it cannot take an unbounded one; give it a list of bounds"
            );
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(schema, own.output_ordering().cloned()),
            Partitioning::UnknownPartitioning(own.partitioning.partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(Self { input, calls, properties: properties.into(), metrics: Default::default(), run: Default::default() })
    }
}

async fn find_ranges(run: RangeExecution, calls: Arc<[RangeIdCall]>) -> Result<Arc<Found>> {
    let search = |call: &RangeIdCall| -> Result<_> {
        let encoder = KeyEncoder::ascending([&call.key.data_type(&run.input.schema())?])?.into();
        Ok(KeySearch { encoder, context: Arc::clone(&run.context), metrics: SpillMetrics::new(&run.metrics, 0) })
    };
    let searches: Vec<_> = calls.iter().map(search).try_collect()?;
    let start = || Ok(searches.iter().map(|search| search.writer(run.partitions.len() * calls.len())).collect_vec());
    let own_calls = Arc::clone(&calls);
    let keep = move |writers: &mut Vec<KeyWriter>, batch: &RecordBatch, _: &UInt64Array| {
        let mut same = None;
        for (call, writer) in own_calls.iter().zip(writers) {
            let mut keys = call.keys(batch)?;
            if keys.logical_null_count() > 0 {
                keys = filter(&keys, &is_not_null(&keys)?)?;
            }
            let is_whole_batch = matches!(batch.columns(), [only] if Arc::ptr_eq(only, &keys));
            same = writer.push(&[keys])?.filter(|_| is_whole_batch).or(same);
        }
        Ok(same)
    };
    let (rows, writers) = run.read_input(start, keep).await?;

    let mut writers = writers.into_iter().map(Vec::into_iter).collect_vec();
    let (memory, mut ranges) = (reserve(&run.context, "the bounds of ranges"), vec![]);
    for (call, search) in calls.iter().zip(&searches) {
        let keys: Keys = writers.iter_mut().filter_map(Iterator::next).collect();
        let count = keys.rows;
        let runs = search.runs_at(keys, cut_places(count, call.ranges)).await?;
        require(&memory, memory.size() + runs.iter().map(|run| run.key.len() + BYTES_PER_BOUND).sum::<usize>())?;
        ranges.push(RangeIds::from_runs(Arc::clone(&search.encoder), runs, count, call.ranges));
    }
    Ok(Arc::new(Found { ranges, rows: Mutex::new(rows.into_iter().map(Some).collect()), _memory: memory }))
}

impl ExecutionPlan for RangeIdsExec {
    fn name(&self) -> &str {
        "RangeIdsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::try_new(children.remove(0), Arc::clone(&self.calls), self.schema())?))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.calls.iter().flat_map(|call| call.is_needed.iter().chain([&call.key])), f)
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (calls, schema, partitions) =
            (Arc::clone(&self.calls), self.schema(), self.properties.partitioning.partition_count());
        let finding = self.run.join(partition, partitions, || {
            let (input, metrics) = (Arc::clone(&self.input), self.metrics.clone());
            let run = RangeExecution { input, partitions: 0..partitions, outputs: partitions, context, metrics };
            find_ranges(run, Arc::clone(&calls)).map_err(Arc::new).boxed().shared()
        });
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = async move {
            let found = finding.await.map_err(DataFusionError::Shared)?;
            let rows = found.rows.lock()[partition].take().unwrap_or(Buffer::Kept(vec![]));
            Ok(rows.drain()?.map(move |batch| {
                let (batch, _timer) = (batch?, baseline.elapsed_compute().timer());
                let mut columns = batch.columns().to_vec();
                for (call, ranges) in calls.iter().zip(&found.ranges) {
                    columns.push(Arc::new(ranges.column_of(&call.keys(&batch)?)?));
                }
                Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?.record_output(&baseline))
            }))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::clone(&inputs[0]).to_inexact();
        statistics.column_statistics.resize_with(self.schema().fields().len(), ColumnStatistics::new_unknown);
        Ok(Arc::new(statistics))
    }
}

impl DisplayAs for RangeIdsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let name = if format == DisplayFormatType::TreeRender { "" } else { "RangeIdsExec: " };
        let mut calls = self.calls.iter().map(|call| format!("{} in {} ranges", call.key, call.ranges));
        write!(f, "{name}keys=[{}]", calls.join(", "))
    }
}

impl fmt::Debug for RangeIdsExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
