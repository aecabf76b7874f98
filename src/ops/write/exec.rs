//! From rows to data files.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::partition;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::rolling_writer::RollingWriter;
use super::target::WriteTarget;
use crate::iceberg::DataFile;
use crate::layout::RangeRepartitionExec;
use crate::ops::cluster::cluster_of;
use crate::ops::one_shot::OneShot;
use crate::ops::written::Written;
use crate::runtime::{Progress, Share, data_size, in_parallel, most_batch_bytes, report_metric, writer_count};
use crate::storage::NewFiles;

/// An input partition with less than this shares a file with the other small ones.
pub(crate) const SMALL_INPUT_BYTES: usize = 16 << 20;
/// A planned file is cut short only if its size was badly misjudged.
const MOST_PLANNED_OVERSIZE: f64 = 1.7;
pub(crate) struct Write {
    pub(crate) target: WriteTarget,
    pub(crate) input: Input,
}

pub(crate) enum Input {
    /// With the query's order, if it has one.
    AsItComes(Option<LexOrdering>),
    Arranged {
        is_shuffled: bool,
    },
}

impl WriteTarget {
    /// A plan that writes the rows of `input`, and gives the files' descriptions.
    pub(crate) fn plan(&self, input: Arc<dyn ExecutionPlan>, context: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
        if input.properties().boundedness.is_unbounded() {
            return plan_err!("a write commits when its input ends, so it cannot take an unbounded one");
        }
        if !self.layout.partitioning.is_empty() || !self.layout.order.keys().is_empty() {
            return self.plan_arranged(input, self.table.metadata.shuffles_writes()?.then(|| writer_count(context)));
        }
        let properties = input.properties();
        let order = properties.output_ordering().filter(|_| properties.partitioning.partition_count() == 1).cloned();
        Ok(Write { target: self.clone(), input: Input::AsItComes(order) }.over(vec![input]))
    }

    /// Without a number of writers, each input partition is arranged by itself.
    pub(crate) fn plan_arranged(
        &self,
        input: Arc<dyn ExecutionPlan>,
        writers: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let file = Field::new("file", DataType::UInt32, false);
        let arranged = RangeRepartitionExec::into_files(input, self.layout.clone(), file.into(), writers)?;
        Ok(Write { target: self.clone(), input: Input::Arranged { is_shuffled: writers.is_some() } }
            .over(vec![Arc::new(arranged)]))
    }
}

impl OneShot for Write {
    fn name(&self) -> &str {
        "IcebergWriteExec"
    }

    fn schema(&self) -> SchemaRef {
        Written::schema()
    }

    fn input_order(&self) -> Option<&LexOrdering> {
        if let Input::AsItComes(order) = &self.input { order.as_ref() } else { None }
    }

    async fn run(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<RecordBatch> {
        let new_files = Arc::new(NewFiles::default());
        let added = self.write(&inputs[0], &context, &new_files).await?;
        report_metric(metrics, "files_written", added.len());
        report_metric(metrics, "bytes_written", added.iter().map(|file| file.size as usize).sum());
        let rows_inserted = added.iter().map(|file| file.record_count).sum();
        Written { added, rows_inserted, ..Written::default() }.into_batch(&new_files)
    }
}

impl Write {
    async fn write(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        new_files: &Arc<NewFiles>,
    ) -> Result<Vec<DataFile>> {
        if let Some(cluster) = cluster_of(context) {
            return Ok(cluster.run(self, input, context, new_files).await?.added);
        }
        let (target, metadata) = (&self.target, &self.target.table.metadata);
        let partitions = input.properties().partitioning.partition_count();
        let streams: Vec<_> =
            (0..partitions).map(|partition| input.execute(partition, Arc::clone(context))).try_collect()?;
        let streams = streams.into_iter().map(|stream| {
            let progress = Progress::of(context);
            let count =
                move |batch: &RecordBatch| progress.update(|report| report.rows_written += batch.num_rows() as u64);
            read_ahead(stream, context).inspect_ok(count).boxed()
        });
        if let Input::Arranged { is_shuffled } = self.input {
            // Unshuffled partitions are arranged each by itself, so their files overlap.
            let shared_run = is_shuffled.then(|| target.new_run());
            let write = |stream| {
                let run = shared_run.clone().unwrap_or_else(|| target.new_run());
                write_arranged(target.clone(), stream, run, Arc::clone(context), Arc::clone(new_files))
            };
            return Ok(in_parallel(streams.map(write).collect_vec()).await?.concat());
        }
        let size = metadata.target_file_size()?;
        let writer = || RollingWriter::new(&target.table, &target.format, new_files, context, size);
        let template = DataFile { partition: vec![None; metadata.spec().fields.len()], ..target.template() };
        let small = SMALL_INPUT_BYTES.min(size as usize).min(Share::Waiting.bytes(context, partitions));
        let write = |stream| write_unless_small(stream, writer(), template.clone(), small);
        let (files, leftovers): (Vec<_>, Vec<_>) =
            in_parallel(streams.map(write).collect_vec()).await?.into_iter().unzip();
        let mut last = writer();
        last.start(template).await?;
        for batch in leftovers.concat() {
            last.write(&batch).await?;
        }
        Ok([files.concat(), last.finish().await?].concat())
    }
}

/// Unless its batches are too large for that: not every source follows the batch size of the context.
pub(crate) fn read_ahead(
    mut input: SendableRecordBatchStream,
    context: &TaskContext,
) -> BoxStream<'static, Result<RecordBatch>> {
    let most_bytes = 2 * most_batch_bytes(context);
    let batches = async move {
        let Some(first) = input.try_next().await? else { return Ok(stream::empty().boxed()) };
        let rest = if data_size(&first) <= most_bytes { spawn_buffered(input, 2) } else { input };
        Result::<_>::Ok(stream::iter([Ok(first)]).chain(rest).boxed())
    };
    stream::once(batches).try_flatten().boxed()
}

/// The last column of `input` numbers the planned files.
pub(crate) async fn write_arranged(
    target: WriteTarget,
    mut input: BoxStream<'static, Result<RecordBatch>>,
    run: String,
    context: Arc<TaskContext>,
    new_files: Arc<NewFiles>,
) -> Result<Vec<DataFile>> {
    let most_bytes = (target.table.metadata.target_file_size()? as f64 * MOST_PLANNED_OVERSIZE) as u64;
    let mut writer = RollingWriter::new(&target.table, &target.format, &new_files, &context, most_bytes);
    let template = DataFile { path: run, ..target.template() };
    let mut current = None;
    while let Some(mut batch) = input.try_next().await? {
        let files = batch.remove_column(batch.num_columns() - 1);
        let values: Vec<_> = target.partitioning.iter().map(|key| key.evaluate(&batch)).try_collect()?;
        for rows in partition(&[&values[..], &[Arc::clone(&files)]].concat())?.ranges() {
            let place = (target.partition_at(&values, rows.start)?, ScalarValue::try_from_array(&files, rows.start)?);
            if current.as_ref() != Some(&place) {
                writer.start(DataFile { partition: place.0.clone(), ..template.clone() }).await?;
                current = Some(place);
            }
            writer.write(&batch.slice(rows.start, rows.len())).await?;
        }
    }
    writer.finish().await
}

/// Returns the files, or the rows themselves if they are fewer than `small` bytes.
async fn write_unless_small(
    mut input: BoxStream<'static, Result<RecordBatch>>,
    mut writer: RollingWriter,
    template: DataFile,
    small: usize,
) -> Result<(Vec<DataFile>, Vec<RecordBatch>)> {
    let (mut held, mut bytes) = (vec![], 0);
    writer.start(template).await?;
    while let Some(batch) = input.try_next().await? {
        bytes += data_size(&batch);
        held.push(batch);
        if bytes >= small {
            for batch in std::mem::take(&mut held) {
                writer.write(&batch).await?;
            }
        }
    }
    Ok((writer.finish().await?, held))
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "target_file_size={}", self.target.table.metadata.target_file_size().unwrap_or(0))
    }
}
