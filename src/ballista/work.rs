//! What an executor does for one partition.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{SchemaRef, UInt32Type};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::report::{PackedSample, Report};
use super::shipping::{ShippedTarget, arrived_table, unpack_rows};
use super::staging::{StagedFile, stage};
use super::ticket::{ScanFilter, Ticket};
use crate::iceberg::{Field, TableMetadata};
use crate::layout::{Layout, Ordinals, Samples, key_schema, range_bytes, sorted_batches};
use crate::ops::{ChangedRows, RowLevel, SMALL_INPUT_BYTES, WriteTarget, receive, write_arranged};
use crate::runtime::{BucketWriter, ModeChoice, choose, data_size, plan_of, unreadable};
use crate::scan::{IcebergScanExec, to_predicate};
use crate::storage::{NewFiles, Storage};

/// Each `staging` is the folder for rows that a later job reads.
#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    /// `fields` are the output columns, then those that only the filter needs.
    Scan {
        table: Box<TableMetadata>,
        fields: Vec<Field>,
        is_exact: bool,
    },
    ReadStaged,
    /// Samples one of an input's `parts`, and stages it if it cannot be read twice.
    Sample {
        target: ShippedTarget,
        parts: usize,
        staging: Option<String>,
    },
    /// Adds each row's file, key and range, and the value in `buckets` that leads to its writer.
    Route {
        target: ShippedTarget,
        layout: Box<Layout>,
        buckets: Vec<u32>,
    },
    /// Sorts and writes routed rows.
    WriteRanges {
        target: ShippedTarget,
        run: String,
    },
    /// Writes rows with no shuffle, or stages them if they are too few for a file of their own.
    Write {
        target: ShippedTarget,
        staging: Option<String>,
    },
    /// Changes the files whose rows it is given, and stages the rows that need a new place.
    Edit {
        target: ShippedTarget,
        mode: String,
        rows: ChangedRows,
        staging: String,
    },
}

pub(super) struct Task {
    pub(super) ticket: Ticket,
    pub(super) rows: Option<SendableRecordBatchStream>,
    pub(super) filter: Option<ScanFilter>,
    /// The output's.
    pub(super) schema: SchemaRef,
    pub(super) context: Arc<TaskContext>,
}

impl Work {
    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Scan { .. } => "scan",
            Self::ReadStaged => "read staged rows",
            Self::Sample { .. } => "sample",
            Self::Route { .. } => "route",
            Self::WriteRanges { .. } => "write ranges",
            Self::Write { .. } => "write rows",
            Self::Edit { .. } => "edit files",
        }
    }

    pub(super) async fn run(self, task: Task) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Task { ticket: Ticket { partition, files, staged }, rows, filter, schema, context } = task;
        let rows = rows.ok_or_else(|| internal_datafusion_err!("the task {} has no input", self.label()));
        let writing = Writing { context: Arc::clone(&context), new_files: Arc::default() };
        let report = match self {
            Self::Scan { table, fields, is_exact } => {
                let (table, output) = (arrived_table(*table, &context), fields[..schema.fields().len()].into());
                let mut scan = IcebergScanExec::of_tasks("", table, [files].into(), output);
                if let Some(ScanFilter { expr, .. }) = filter {
                    scan = scan.with_filter(Arc::clone(&expr), to_predicate(&expr, &fields), fields, is_exact);
                }
                return Ok(scan.execute(0, context)?.boxed());
            }
            Self::ReadStaged => return Ok(read_staged(staged, Storage::of(&context.runtime_env()), schema).boxed()),
            Self::Route { target, layout, buckets } => {
                let (spec, mut ordinals) = (target.arrived(&context)?.layout, Ordinals::new(partition));
                let mut route = move |batch: RecordBatch| {
                    let routed = layout.route(&spec.key_columns(&batch)?, &ordinals.next(&batch))?;
                    let buckets = UInt32Array::from_iter_values(
                        routed.ranges.iter().map(|range| buckets[layout.outputs[*range as usize]]),
                    );
                    let added: [ArrayRef; 4] = [
                        Arc::new(routed.files),
                        Arc::new(routed.keys),
                        Arc::new(UInt32Array::from(routed.ranges)),
                        Arc::new(buckets),
                    ];
                    Ok(RecordBatch::try_new(Arc::clone(&schema), [batch.columns(), &added].concat())?)
                };
                return Ok(rows?.map(move |batch| route(batch?)).boxed());
            }
            Self::Sample { target, parts, staging } => {
                writing.sample(target.arrived(&context)?, rows?, (partition, parts), staging).await?
            }
            Self::WriteRanges { target, run } => writing.write_ranges(target.arrived(&context)?, rows?, run).await?,
            Self::Write { target, staging } => writing.write(target.arrived(&context)?, rows?, staging).await?,
            Self::Edit { target, mode, rows: shape, staging } => {
                let (target, mode) = (target.arrived(&context)?, choose("mode", &mode, &ModeChoice::ALL)?);
                let statement = RowLevel { target, mode, mode_source: String::new(), rows: shape };
                writing.edit(statement, rows?, staging).await?
            }
        };
        let batch = Report { partition, ..report }.to_batch()?;
        writing.new_files.keep();
        Ok(stream::iter([Ok(batch)]).boxed())
    }
}

fn read_staged(locations: Vec<String>, storage: Storage, schema: SchemaRef) -> impl Stream<Item = Result<RecordBatch>> {
    let read = move |location: String| {
        let (object, schema) = (storage.object(&location), Arc::clone(&schema));
        async move { async { unpack_rows(&object?.read().await?, &schema) }.await.map_err(unreadable(&location)) }
    };
    stream::iter(locations).then(read).map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten()
}

struct Writing {
    context: Arc<TaskContext>,
    new_files: Arc<NewFiles>,
}

impl Writing {
    async fn sample(
        &self,
        target: WriteTarget,
        rows: SendableRecordBatchStream,
        (partition, parts): (usize, usize),
        staging: Option<String>,
    ) -> Result<Report> {
        let (schema, workers) = (rows.schema(), self.context.session_config().target_partitions());
        let samples = Arc::new(Mutex::new(Samples::new(&self.context, parts, workers)));
        let (own_samples, spec, mut ordinals) = (Arc::clone(&samples), target.layout.clone(), Ordinals::new(partition));
        let mut rows = rows.map(move |batch| {
            batch.and_then(|batch| own_samples.lock().observe(&spec, &batch, &ordinals.next(&batch)).map(|()| batch))
        });
        let mut staged = vec![];
        match staging {
            Some(folder) => {
                staged = self.stage(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&schema), rows)), folder).await?
            }
            None => while rows.try_next().await?.is_some() {},
        }
        let Samples { keys, rows, input_rows, input_bytes, .. } =
            std::mem::replace(&mut *samples.lock(), Samples::new(&self.context, 1, 1));
        let (key_sample, row_sample) =
            (PackedSample::of(keys, &key_schema(&target.layout, &schema)?)?, PackedSample::of(rows, &schema)?);
        let range_bytes = range_bytes(&self.context, workers);
        Ok(Report { staged, input_rows, input_bytes, range_bytes, key_sample, row_sample, ..Report::default() })
    }

    async fn write_ranges(
        &self,
        target: WriteTarget,
        mut rows: SendableRecordBatchStream,
        run: String,
    ) -> Result<Report> {
        let (context, metrics) = (Arc::clone(&self.context), SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0));
        let mut ranges = BucketWriter::new(&context, context.session_config().target_partitions(), metrics);
        while let Some(mut batch) = rows.try_next().await? {
            batch.remove_column(batch.num_columns() - 1);
            let range = batch.remove_column(batch.num_columns() - 1);
            ranges.push(batch, range.as_primitive::<UInt32Type>().values().iter().copied())?;
        }
        let sorted = stream::iter(ranges.finish()?.into_values())
            .map(move |pieces| sorted_batches(pieces, &context).map(stream::iter));
        let mut report = Report::default();
        report.changes.added = write_arranged(
            target,
            sorted.try_flatten().boxed(),
            run,
            Arc::clone(&self.context),
            Arc::clone(&self.new_files),
        )
        .await?;
        Ok(report)
    }

    async fn write(
        &self,
        target: WriteTarget,
        mut rows: SendableRecordBatchStream,
        staging: Option<String>,
    ) -> Result<Report> {
        let small = SMALL_INPUT_BYTES.min(target.table.metadata.target_file_size()? as usize);
        let (schema, mut first, mut bytes) = (rows.schema(), vec![], 0);
        while bytes < small {
            let Some(batch) = rows.try_next().await? else {
                rows = Box::pin(EmptyRecordBatchStream::new(Arc::clone(&schema)));
                break;
            };
            bytes += data_size(&batch);
            first.push(Ok(batch));
        }
        let rows: SendableRecordBatchStream =
            Box::pin(RecordBatchStreamAdapter::new(schema, stream::iter(first).chain(rows)));
        if let Some(folder) = staging.filter(|_| bytes < small) {
            return Ok(Report { staged: self.stage(rows, folder).await?, ..Report::default() });
        }
        let write = target.plan(plan_of(rows.schema(), vec![rows.boxed()])?, &self.context)?;
        Ok(Report {
            changes: receive(&write, &self.context, &target.table, &self.new_files).await?,
            ..Report::default()
        })
    }

    async fn edit(&self, statement: RowLevel, rows: SendableRecordBatchStream, staging: String) -> Result<Report> {
        let edits = statement
            .edits(
                &plan_of(rows.schema(), vec![rows.boxed()])?,
                &self.context,
                &self.new_files,
                &ExecutionPlanMetricsSet::new(),
            )
            .await?;
        let staged =
            self.stage(execute_stream(Arc::clone(&edits.new_rows), Arc::clone(&self.context))?, staging).await?;
        Ok(Report { changes: edits.finish()?, staged, ..Report::default() })
    }

    async fn stage(&self, rows: SendableRecordBatchStream, folder: String) -> Result<Vec<StagedFile>> {
        stage(rows, Storage::of(&self.context.runtime_env()), folder).await
    }
}
