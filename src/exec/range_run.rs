//! One execution of a range repartition: read the input, cut it, and fill the ranges.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics};
use futures::TryStreamExt;
use futures::future::try_join_all;
use itertools::Itertools;

use super::buckets::{self, BucketWriter, Buckets};
use super::buffer::Buffer;
use super::layout::LayoutSpec;
use super::memory::{require, reserve};
use super::samples::{Ordinals, Samples, range_bytes};
use super::spill::Parked;
use super::step::report;
use crate::distribution::{Boundaries, Entries, KeyEncoder, KeyStatistics, RangeCuts, data_size, key_order};
use crate::options::SeracOptions;
use crate::progress::Progress;
use crate::storage::joined;

/// The ranges of one output partition, in order.
pub(super) type Output = Vec<Vec<Parked>>;

#[derive(Clone)]
pub(super) struct Run {
    pub(super) input: Arc<dyn ExecutionPlan>,
    pub(super) partitions: Range<usize>,
    pub(super) outputs: usize,
    pub(super) context: Arc<TaskContext>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

impl Run {
    pub(super) async fn into_even_ranges(self, keys: Arc<[PhysicalSortExpr]>) -> Result<Vec<Output>> {
        let options = SeracOptions::of(self.context.session_config().options());
        let types: Vec<_> = keys.iter().map(|key| key.expr.data_type(&self.input.schema())).try_collect()?;
        let encoder = Arc::new(KeyEncoder::new(types.iter().zip(keys.iter().map(|key| key.options)))?);
        let columns = move |batch: &RecordBatch| -> Result<Vec<ArrayRef>> {
            keys.iter().map(|key| key.expr.evaluate(batch)?.into_array(batch.num_rows())).collect()
        };
        let start = || {
            let statistics = KeyStatistics::new(
                options.statistics_type,
                options.sketch_size_for(self.outputs),
                Arc::clone(&encoder),
            );
            Ok((statistics?, reserve(&self.context, "key statistics")))
        };
        let own_columns = columns.clone();
        let observe = move |(statistics, memory): &mut (KeyStatistics, MemoryReservation),
                            batch: &RecordBatch,
                            _: &UInt64Array| {
            statistics.observe(&own_columns(batch)?)?;
            require(memory, statistics.memory_size())
        };
        let (mut buffers, parts) = self.read_input(start, observe).await?;
        let (mut statistics, memory) = start()?;
        for (mut part, _memory) in parts {
            statistics.merge(&part.entries()?, part.is_sketch())?;
            require(&memory, 2 * statistics.memory_size())?;
        }

        let (is_sketch, Entries { keys, weights }) = (statistics.is_sketch(), statistics.sorted_entries()?);
        let keys = Arc::new(Boundaries::new(encoder.encode(&keys)?.iter().map(|key| key.data())));
        let mut counts = weights.into_iter().flat_map(|weight| [0, weight]).chain([0]).collect_vec();
        if is_sketch {
            // The sample only proposes cuts. Exact counts between its keys choose among them.
            let count = |buffer: Buffer| {
                let (keys, encoder, columns) = (Arc::clone(&keys), Arc::clone(&encoder), columns.clone());
                let mut counts = vec![0; counts.len()];
                async move {
                    let mut batches = buffer.read()?;
                    while let Some(batch) = batches.try_next().await? {
                        keys.slots(&encoder, &columns(&batch)?)?
                            .into_iter()
                            .for_each(|slot| counts[slot as usize] += 1);
                    }
                    drop(batches);
                    Ok((buffer, counts))
                }
            };
            let exact: Vec<Vec<u64>>;
            (buffers, exact) = in_parallel(buffers.into_iter().map(count)).await?.into_iter().unzip();
            counts = (0..counts.len()).map(|slot| exact.iter().map(|part| part[slot]).sum()).collect();
        }
        let key_cost = if is_sketch { 0.0 } else { options.close_file_cost_percent };
        let cuts = Arc::new(RangeCuts::new(&keys, &counts, self.outputs, key_cost));
        report(&self.metrics, if is_sketch { "sketch_keys" } else { "map_keys" }, keys.len());
        report(&self.metrics, "split_keys", cuts.split_keys());
        drop((statistics, memory));

        let route = move |batch: RecordBatch, _: &UInt64Array| Ok((cuts.route(&encoder, &columns(&batch)?)?, batch));
        let mut ranges = self.scatter(buffers, route).await?;
        Ok((0..self.outputs as u32).map(|range| ranges.remove(&range).into_iter().collect()).collect())
    }

    /// The pieces have the columns of `output_schema`, then the rows' keys.
    pub(super) async fn into_files(self, spec: Arc<LayoutSpec>, output_schema: SchemaRef) -> Result<Vec<Output>> {
        let workers = self.partitions.len();
        let start = || Samples::new(&self.context, workers, workers);
        let own_spec = Arc::clone(&spec);
        let observe = move |samples: &mut Samples, batch: &RecordBatch, ordinals: &UInt64Array| {
            samples.observe(&own_spec, batch, ordinals)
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
        report(&self.metrics, "planned_files", layout.file_count());
        report(&self.metrics, "ranges", layout.outputs.len());

        let key_field = Arc::new(Field::new("key", DataType::Binary, false));
        let schema = Arc::new(Schema::new(output_schema.fields().iter().cloned().chain([key_field]).collect_vec()));
        let own_layout = Arc::clone(&layout);
        let route = move |batch: RecordBatch, ordinals: &UInt64Array| {
            let routed = own_layout.route(&spec.key_columns(&batch)?, ordinals)?;
            let added: [ArrayRef; 2] = [Arc::new(routed.files), Arc::new(routed.keys)];
            Ok((routed.ranges, RecordBatch::try_new(Arc::clone(&schema), [batch.columns(), &added].concat())?))
        };
        let mut outputs: Vec<Output> = (0..self.outputs).map(|_| vec![]).collect();
        for (range, pieces) in self.scatter(buffers, route).await? {
            outputs[layout.outputs[range as usize]].push(pieces);
        }
        Ok(outputs)
    }

    async fn read_input<S: Send + 'static>(
        &self,
        start: impl Fn() -> Result<S>,
        observe: impl Fn(&mut S, &RecordBatch, &UInt64Array) -> Result<()> + Clone + Send + 'static,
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

/// Runs each piece of work as a task. The first error, or dropping the future, stops them all.
pub(super) fn in_parallel<T: Send + 'static>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> impl Future<Output = Result<Vec<T>>> + Send + 'static {
    try_join_all(work.into_iter().map(SpawnedTask::spawn).map(|task| async { joined(task).await? }).collect_vec())
}

/// The rows of a range in the order of their keys, which are its last column and are left out.
pub(super) fn sorted_batches(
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
