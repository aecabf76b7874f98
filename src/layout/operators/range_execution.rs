//! One execution of a range repartition: read the input, cut it, and fill the ranges.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{cast, concat};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics};
use futures::TryStreamExt;
use itertools::Itertools;

use super::buffer::Buffer;
use crate::layout::files::{LayoutSpec, Ordinals, Samples, range_bytes};
use crate::layout::keys::{KeyEncoder, key_order};
use crate::layout::ranges::{KeySearch, KeyWriter, Keys, RangeCuts, cut_places};
use crate::layout::statistics::{KeyStatistics, Sampler};
use crate::runtime::{
    BucketWriter, Buckets, Parked, Progress, SeracOptions, StatisticsType, buckets, data_size, in_parallel,
    report_metric, require, reserve,
};

/// The ranges of one output partition, in order.
pub(super) type Output = Vec<Vec<Parked>>;

#[derive(Clone)]
pub(super) struct RangeExecution {
    pub(super) input: Arc<dyn ExecutionPlan>,
    pub(super) partitions: Range<usize>,
    pub(super) outputs: usize,
    pub(super) context: Arc<TaskContext>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

impl RangeExecution {
    /// With `numbered`, the pieces have that schema, whose last column is their rows' range.
    pub(super) async fn into_even_ranges(
        self,
        keys: Arc<[PhysicalSortExpr]>,
        ranges: usize,
        numbered: Option<SchemaRef>,
    ) -> Result<Vec<Output>> {
        let types: Vec<_> = keys.iter().map(|key| key.expr.data_type(&self.input.schema())).try_collect()?;
        let encoder = Arc::new(KeyEncoder::new(types.iter().zip(keys.iter().map(|key| key.options)))?);
        let columns = move |batch: &RecordBatch| -> Result<Vec<ArrayRef>> {
            keys.iter().map(|key| key.expr.evaluate(batch)?.into_array(batch.num_rows())).collect()
        };
        let (buffers, cuts) = self.read_and_cut(&encoder, columns.clone(), ranges).await?;
        report_metric(&self.metrics, "split_keys", cuts.split_keys());

        let (cuts, outputs) = (Arc::new(cuts), self.outputs as u64);
        let route = move |batch: RecordBatch, _: &UInt64Array| {
            let own = cuts.route(&encoder, &columns(&batch)?)?;
            let Some(schema) = &numbered else { return Ok((own, batch)) };
            let numbers: ArrayRef = Arc::new(Int32Array::from_iter_values(own.iter().map(|range| *range as i32)));
            let outputs = own.into_iter().map(|range| (u64::from(range) * outputs / ranges as u64) as u32).collect();
            Ok((outputs, RecordBatch::try_new(Arc::clone(schema), [batch.columns(), &[numbers]].concat())?))
        };
        let mut pieces = self.scatter(buffers, route).await?;
        Ok((0..self.outputs as u32).map(|output| pieces.remove(&output).into_iter().collect()).collect())
    }

    /// Counts every key while a map may hold them all, and else searches the keys for those at the cuts.
    async fn read_and_cut(
        &self,
        encoder: &Arc<KeyEncoder>,
        columns: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Clone + Send + 'static,
        ranges: usize,
    ) -> Result<(Vec<Buffer>, RangeCuts)> {
        let options = SeracOptions::of(self.context.session_config().options());
        let (context, metrics) = (Arc::clone(&self.context), SpillMetrics::new(&self.metrics, 0));
        let search = KeySearch { encoder: Arc::clone(encoder), context, metrics };
        let start = || {
            // Once it is no map any more, it is of no use.
            let map = KeyStatistics::new(Sampler::new(options.statistics_type, 1, encoder)?, Arc::clone(encoder))?;
            Ok((map, reserve(&self.context, "key statistics"), search.writer(self.partitions.len())))
        };
        let observe = move |(map, memory, writer): &mut (KeyStatistics, MemoryReservation, KeyWriter),
                            batch: &RecordBatch,
                            _: &UInt64Array| {
            let columns = columns(batch)?;
            if !map.is_sketch() {
                map.observe(&columns)?;
                require(memory, map.memory_size())?;
            }
            if options.statistics_type != StatisticsType::Map {
                writer.push(&columns)?;
            }
            Ok(None)
        };
        let (buffers, parts) = self.read_input(start, observe).await?;
        let ((mut map, memory, _), mut writers) = (start()?, vec![]);
        for (mut part, _memory, writer) in parts {
            map.merge(&part.entries()?, part.is_sketch())?;
            require(&memory, 2 * map.memory_size())?;
            writers.push(writer);
        }
        if !map.is_sketch() {
            let entries = map.entries()?;
            report_metric(&self.metrics, "map_keys", entries.weights.len());
            return Ok((buffers, RangeCuts::from_entries(encoder, &entries, ranges, options.close_file_cost_percent)?));
        }
        let keys = Keys::from_iter(writers);
        let rows = keys.rows;
        report_metric(&self.metrics, "searched_keys", rows as usize);
        Ok((buffers, RangeCuts::from_runs(search.runs_at(keys, cut_places(rows, ranges)).await?, rows, ranges)))
    }

    /// The pieces have the columns of `output_schema`, then the rows' keys.
    pub(super) async fn into_files(self, spec: Arc<LayoutSpec>, output_schema: SchemaRef) -> Result<Vec<Output>> {
        let workers = self.partitions.len();
        let start = || Samples::new(&self.context, workers, workers);
        let own_spec = Arc::clone(&spec);
        let observe = move |samples: &mut Samples, batch: &RecordBatch, ordinals: &UInt64Array| {
            samples.observe(&own_spec, batch, ordinals).map(|()| None)
        };
        let (buffers, parts) = self.read_input(|| Ok(start()), observe).await?;
        let samples = parts.into_iter().try_fold(start(), Samples::merge)?;
        Progress::of(&self.context).update(|report| report.rows_to_write += samples.input_rows);
        let layout = Arc::new(samples.into_layout(
            &spec,
            &self.input.schema(),
            range_bytes(&self.context, self.outputs),
            self.outputs,
        )?);
        report_metric(&self.metrics, "planned_files", layout.file_count());
        report_metric(&self.metrics, "ranges", layout.outputs.len());

        let key_field = Arc::new(Field::new("key", DataType::Binary, false));
        let schema = Arc::new(Schema::new(output_schema.fields().iter().cloned().chain([key_field]).collect_vec()));
        let own_layout = Arc::clone(&layout);
        let route = move |batch: RecordBatch, ordinals: &UInt64Array| {
            let routed = own_layout.route(&spec.key_columns(&batch)?, ordinals)?;
            let files = cast(&routed.files, schema.field(batch.num_columns()).data_type())?;
            let added: [ArrayRef; 2] = [files, Arc::new(routed.keys)];
            Ok((routed.ranges, RecordBatch::try_new(Arc::clone(&schema), [batch.columns(), &added].concat())?))
        };
        let mut outputs: Vec<Output> = (0..self.outputs).map(|_| vec![]).collect();
        for (range, pieces) in self.scatter(buffers, route).await? {
            outputs[layout.outputs[range as usize]].push(pieces);
        }
        Ok(outputs)
    }

    pub(super) async fn read_input<S: Send + 'static>(
        &self,
        start: impl Fn() -> Result<S>,
        observe: impl Fn(&mut S, &RecordBatch, &UInt64Array) -> Result<Option<Parked>> + Clone + Send + 'static,
    ) -> Result<(Vec<Buffer>, Vec<S>)> {
        let read = |partition: usize| {
            let (run, state, observe) = (self.clone(), start(), observe.clone());
            async move {
                let (mut state, mut ordinals) = (state?, Ordinals::new(partition));
                let (metrics, own) = (SpillMetrics::new(&run.metrics, partition), &mut state);
                let observe = move |batch: &RecordBatch| observe(own, batch, &ordinals.next(batch));
                Ok((Buffer::fill(run.input, partition, run.context, metrics, observe).await?, state))
            }
        };
        Ok(in_parallel(self.partitions.clone().map(read).collect_vec()).await?.into_iter().unzip())
    }

    async fn scatter(
        &self,
        buffers: Vec<Buffer>,
        route: impl Fn(RecordBatch, &UInt64Array) -> Result<(Vec<u32>, RecordBatch)> + Clone + Send + 'static,
    ) -> Result<Buckets<u32>> {
        let scatter = |(buffer, partition): (Buffer, usize)| {
            let mut writer =
                BucketWriter::new(&self.context, self.partitions.len(), SpillMetrics::new(&self.metrics, partition));
            let (route, time) =
                (route.clone(), MetricBuilder::new(&self.metrics).subset_time("routing_time", partition));
            async move {
                let (mut batches, mut ordinals) = (buffer.drain()?, Ordinals::new(partition));
                while let Some(batch) = batches.try_next().await? {
                    let _timer = time.timer();
                    let ordinals = ordinals.next(&batch);
                    let (ranges, batch) = route(batch, &ordinals)?;
                    writer.push(batch, ranges)?;
                }
                writer.finish()
            }
        };
        Ok(buckets::merge(
            in_parallel(buffers.into_iter().zip(self.partitions.clone()).map(scatter).collect_vec()).await?,
        ))
    }
}

/// The rows of a range in the order of their keys, which are its last column and are left out.
pub(crate) fn sorted_batches(
    pieces: Vec<Parked>,
    context: &TaskContext,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let memory = reserve(context, "sorting a range");
    let mut batches = buckets::load(&pieces, &memory)?;
    let keys = batches.iter_mut().map(|batch| batch.remove_column(batch.num_columns() - 1)).collect_vec();
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    require(&memory, memory.size() + rows * size_of::<(u128, u32)>())?;
    let keys = concat(&keys.iter().map(AsRef::as_ref).collect_vec())?.as_binary::<i32>().clone();
    let order = key_order(rows, |row| keys.value(row)).into();
    // The sorted rows take the place of the pieces, and of their share of the pool.
    let bytes = batches.iter().map(data_size).sum();
    drop((pieces, keys));
    require(&memory, bytes)?;
    let (sorted, step) = (buckets::gather(batches, &[order])?.remove(0), context.session_config().batch_size());
    Ok((0..rows).step_by(step).map(move |start| {
        let _held = &memory;
        Ok(sorted.slice(start, step.min(rows - start)))
    }))
}
