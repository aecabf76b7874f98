//! The client's side of a write on a cluster.
//!
//! ```text
//! arranged rows:  rows → sample;  rows → route → shuffle → write ranges
//! other rows:     rows → write rows;  the small remains → write rows
//! row changes:    changes → shuffle by file → edit files;  the new rows → one of the above
//! ```

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use datafusion::common::cast::as_primitive_array;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::{BatchPartitioner, RepartitionExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectStoreExt;

use super::client_input::ClientInputExec;
use super::repeatable::is_replayable;
use super::report::Report;
use super::scheduler::Scheduler;
use super::shipping::ShippedTarget;
use super::staging::{StagedFile, StagingFolder, evenly, stage};
use super::task::{TaskExec, scan_as_task, staged_rows};
use super::work::Work;
use crate::iceberg::DataFile;
use crate::layout::{Samples, key_schema};
use crate::ops::{Cluster, Input, RowLevel, Write, WriteTarget, Written, nullable_schema, receive};
use crate::runtime::{ErrorKind, data_size, in_parallel};
use crate::storage::{CONCURRENT_REQUESTS, NewFiles};

type Plan = Arc<dyn ExecutionPlan>;

impl Cluster<Write> for Scheduler {
    fn run<'a>(
        &'a self,
        work: &'a Write,
        input: &'a Plan,
        context: &'a Arc<TaskContext>,
        new_files: &'a NewFiles,
    ) -> BoxFuture<'a, Result<Written>> {
        let jobs = Jobs { cluster: self, context, target: &work.target, new_files };
        async move { Ok(Written { added: jobs.write(&work.input, input).await?, ..Written::default() }) }.boxed()
    }
}

impl Cluster<RowLevel> for Scheduler {
    fn run<'a>(
        &'a self,
        work: &'a RowLevel,
        input: &'a Plan,
        context: &'a Arc<TaskContext>,
        new_files: &'a NewFiles,
    ) -> BoxFuture<'a, Result<Written>> {
        async move { Jobs { cluster: self, context, target: &work.target, new_files }.edit(work, input).await }.boxed()
    }
}

struct Jobs<'a> {
    cluster: &'a Scheduler,
    context: &'a Arc<TaskContext>,
    target: &'a WriteTarget,
    new_files: &'a NewFiles,
}

impl Jobs<'_> {
    async fn write(&self, kind: &Input, input: &Plan) -> Result<Vec<DataFile>> {
        // Arranged rows come through a range repartition, whose place the jobs take.
        let rows = if let Input::Arranged { .. } = kind { input.children()[0] } else { input };
        let staging = StagingFolder::new(&self.target.table)?;
        let added = async {
            let rows = match rows.is::<ClientInputExec>() {
                true => staged_rows(evenly(self.hand_over(rows, &staging).await?, self.partitions()), rows.schema())?,
                false => self.portable(rows, &staging).await?,
            };
            match kind {
                Input::Arranged { is_shuffled: true } => self.write_ranges(rows, &staging).await,
                Input::Arranged { is_shuffled: false } => self.write_in_place(rows, None).await,
                Input::AsItComes(_) => self.write_in_place(rows, Some(&staging)).await,
            }
        };
        let added = added.await;
        staging.remove().await;
        added
    }

    async fn edit(&self, statement: &RowLevel, input: &Plan) -> Result<Written> {
        let staging = StagingFolder::new(&self.target.table)?;
        let changes = async {
            let work = Work::Edit {
                target: ShippedTarget::of(self.target),
                mode: statement.mode.to_string(),
                rows: statement.rows.clone(),
                staging: staging.location.clone(),
            };
            let by_file = self.shuffled(self.portable(input, &staging).await?, 0)?;
            let (mut changes, staged) = self.run_writers(&work, by_file).await?;
            if staged.iter().any(|files| !files.is_empty()) {
                let new_rows =
                    staged_rows(evenly(staged, self.partitions()), nullable_schema(&self.target.format.schema.fields))?;
                let write = self.target.plan(new_rows, self.context)?;
                changes.added.extend(receive(&write, self.context, &self.target.table, self.new_files).await?.added);
            }
            Ok(changes)
        };
        let changes = changes.await;
        staging.remove().await;
        changes
    }

    async fn write_in_place(&self, rows: Plan, staging: Option<&StagingFolder>) -> Result<Vec<DataFile>> {
        let work = |staging| Work::Write { target: ShippedTarget::of(self.target), staging };
        let (schema, folder) = (
            rows.schema(),
            staging.filter(|_| rows.output_partitioning().partition_count() > 1).map(|own| own.location.clone()),
        );
        let (mut changes, remains) = self.run_writers(&work(folder), rows).await?;
        if remains.iter().any(|files| !files.is_empty()) {
            changes.extend(
                self.run_writers(&work(None), staged_rows(evenly(remains, self.partitions()), schema)?).await?.0,
            );
        }
        Ok(changes.added)
    }

    async fn write_ranges(&self, mut rows: Plan, staging: &StagingFolder) -> Result<Vec<DataFile>> {
        let (spec, schema, target) = (&self.target.layout, rows.schema(), || ShippedTarget::of(self.target));
        let folder = (!is_replayable(&rows)).then(|| staging.location.clone());
        let sample = Work::Sample {
            target: target(),
            parts: rows.output_partitioning().partition_count(),
            staging: folder.clone(),
        };
        let reports = self.run(&sample, Arc::clone(&rows)).await?;

        let (mut samples, keys) = (Samples::new(self.context, 1, 1), key_schema(spec, &schema)?);
        let range_bytes = reports.iter().map(|report| report.range_bytes).min().unwrap_or_default();
        let mut staged = vec![];
        for report in reports {
            let mut part = Samples::new(self.context, 1, 1);
            (part.keys, part.rows) = (report.key_sample.unpack(&keys)?, report.row_sample.unpack(&schema)?);
            (part.input_rows, part.input_bytes) = (report.input_rows, report.input_bytes);
            samples = samples.merge(part)?;
            staged.push(report.staged);
        }
        let expected_rows = samples.input_rows;
        if expected_rows == 0 {
            return Ok(vec![]);
        }
        if folder.is_some() {
            rows = staged_rows(staged, Arc::clone(&schema))?;
        }

        let layout = samples.into_layout(spec, &schema, range_bytes, self.partitions())?.into();
        let added = [
            ("file", DataType::UInt32),
            ("key", DataType::Binary),
            ("range", DataType::UInt32),
            ("bucket", DataType::UInt32),
        ];
        let fields = schema
            .fields()
            .iter()
            .cloned()
            .chain(added.map(|(name, of)| Arc::new(Field::new(name, of, false))))
            .collect_vec();
        let bucket_column = fields.len() - 1;
        let route = Work::Route { target: target(), layout, buckets: buckets(self.partitions())? };
        let routed = self.shuffled(TaskExec::over(&route, Arc::new(Schema::new(fields)), rows)?, bucket_column)?;
        let (changes, _) =
            self.run_writers(&Work::WriteRanges { target: target(), run: self.target.new_run() }, routed).await?;
        match changes.added.iter().map(|file| file.record_count).sum::<u64>() {
            written if written == expected_rows => Ok(changes.added),
            written => ErrorKind::Other
                .fail(format!("the cluster read {expected_rows} rows and wrote {written}, so nothing was committed")),
        }
    }

    /// The plan with our operators as tasks. It runs and stages the client's inputs.
    fn portable<'b>(&'b self, plan: &'b Plan, staging: &'b StagingFolder) -> BoxFuture<'b, Result<Plan>> {
        let portable = async move {
            if plan.is::<ClientInputExec>() {
                return staged_rows(self.hand_over(plan, staging).await?, plan.schema());
            }
            let mut children = vec![];
            for child in plan.children() {
                children.push(self.portable(child, staging).await?);
            }
            scan_as_task(plan)?.map_or_else(|| replace_children_if_necessary(Arc::clone(plan), children), Ok)
        };
        portable.boxed()
    }

    async fn hand_over(&self, plan: &Plan, staging: &StagingFolder) -> Result<Vec<Vec<StagedFile>>> {
        let streams = (0..plan.output_partitioning().partition_count())
            .map(|partition| plan.execute(partition, Arc::clone(self.context)));
        let writes: Vec<_> = streams
            .map_ok(|rows| stage(rows, self.target.table.storage.clone(), staging.location.clone()))
            .try_collect()?;
        let mut partitions = in_parallel(writes).await?;
        partitions.resize_with(partitions.len().max(1), Vec::new);
        Ok(partitions)
    }

    fn partitions(&self) -> usize {
        self.context.session_config().target_partitions()
    }

    fn shuffled(&self, rows: Plan, column: usize) -> Result<Plan> {
        let key = Arc::new(Column::new(rows.schema().field(column).name(), column));
        Ok(Arc::new(RepartitionExec::try_new(rows, Partitioning::Hash(vec![key], self.partitions()))?))
    }

    /// Takes charge of the new files. Also gives each partition's staged rows.
    async fn run_writers(&self, work: &Work, rows: Plan) -> Result<(Written, Vec<Vec<StagedFile>>)> {
        let (mut changes, mut staged) = (Written::default(), vec![]);
        for report in self.run(work, rows).await? {
            changes.extend(report.changes);
            staged.push(report.staged);
        }
        // An executor with a disk of its own under the table's path would have written to that.
        let mut checks = vec![];
        for file in changes.added.iter().unique_by(|file| &file.path) {
            let (object, size) = (self.new_files.add(self.target.table.object(&file.path)?), file.size);
            checks.push(async move {
                let is_there = match object.store.head(&object.path).await {
                    Err(object_store::Error::NotFound { .. }) => false,
                    found => found?.size == size,
                };
                is_there.then_some(()).ok_or_else(|| {
                    ErrorKind::Other.error(format!("an executor wrote {object:?}, but the client does not see it; all must share the table's storage"))
                })
            });
        }
        stream::iter(checks).buffer_unordered(CONCURRENT_REQUESTS).try_collect::<()>().await?;
        Ok((changes, staged))
    }

    /// One report for each partition, in order.
    async fn run(&self, work: &Work, rows: Plan) -> Result<Vec<Report>> {
        let job = TaskExec::over(work, Report::schema(), rows)?;
        let (partitions, mut reports, mut bytes) = (job.output_partitioning().partition_count(), vec![], 0);
        let mut batches = self.cluster.submit(job, self.context).await?;
        while let Some(batch) = batches.try_next().await? {
            bytes += data_size(&batch);
            for row in 0..batch.num_rows() {
                reports.push(Report::from_row(&batch, row)?);
            }
        }
        log::debug!("{} reports {bytes} bytes", work.label());
        reports.sort_by_key(|report| report.partition);
        match reports.iter().map(|report| report.partition).eq(0..partitions) {
            true => Ok(reports),
            false => internal_err!("the job {} did not report each of its partitions once", work.label()),
        }
    }
}

/// For each partition, a value that a hash shuffle sends there. Any values would be correct; these
/// give every writer its share.
fn buckets(partitions: usize) -> Result<Vec<u32>> {
    let mut shuffle =
        BatchPartitioner::new_hash_partitioner(vec![Arc::new(Column::new("bucket", 0))], partitions, Time::new())?;
    let candidates: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..32 * partitions as u32));
    let mut buckets = vec![0; partitions];
    shuffle.partition(RecordBatch::try_from_iter([("bucket", candidates)])?, |partition, values| {
        buckets[partition] = as_primitive_array::<UInt32Type>(values.column(0))?.value(0);
        Ok(())
    })?;
    Ok(buckets)
}
