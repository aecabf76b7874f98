//! From rows to data files.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{SortOptions, partition};
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use uuid::Uuid;

use super::file_changes::FileChanges;
use super::memory::{Share, writer_count};
use super::parallel::in_parallel;
use super::rolling_writer::RollingWriter;
use super::step::{Step, report};
use super::{FileCount, Key, LayoutSpec, Order, RangeRepartitionExec};
use crate::distribution::data_size;
use crate::progress::Progress;
use crate::storage::NewFiles;
use crate::table::{DataFile, Datum, Direction, FieldPath, FileFormat, NullOrder, Partition, Table, Transform};

/// An input partition with less than this shares a file with the other small ones.
pub(super) const SMALL_INPUT_BYTES: usize = 16 << 20;
/// A planned file is cut short only if its size was badly misjudged.
const MOST_PLANNED_OVERSIZE: f64 = 1.7;
const ARRANGED_PREFIX: &str = "layout-";

/// How a table's new rows are arranged and stored.
#[derive(Clone, Debug)]
pub(crate) struct WriteTarget {
    pub(super) table: Arc<Table>,
    pub(super) format: Arc<FileFormat>,
    pub(super) layout: LayoutSpec,
    pub(super) sort_order_id: Option<i32>,
}

impl WriteTarget {
    /// Rows have the table's columns, then those of row lineage if `with_lineage`.
    pub(crate) fn new(table: &Arc<Table>, with_lineage: bool, clustering: Vec<FieldPath>) -> Result<Self> {
        let metadata = &table.metadata;
        let key = |id, transform: &Transform| {
            let missing = || {
                plan_datafusion_err!(
                    "the table is partitioned or sorted by field {id}, which is not one of its columns"
                )
            };
            metadata.schema().path_of(id).map(|path| Key::Field(path.into(), transform.clone())).ok_or_else(missing)
        };
        let in_use = metadata.spec().fields.iter().filter(|field| field.transform != Transform::Void);
        let partitioning = in_use.map(|field| key(field.source_id, &field.transform)).try_collect()?;
        let format = Arc::new(FileFormat::for_data(metadata, with_lineage, &clustering)?);
        let sort_order_id = clustering.is_empty().then_some(metadata.default_sort_order_id);
        let order = if clustering.is_empty() {
            let sorted = metadata.sort_fields().iter().map(|field| {
                let options =
                    SortOptions::new(field.direction == Direction::Desc, field.null_order == NullOrder::NullsFirst);
                key(field.source_id, &field.transform).map(|key| (key, options))
            });
            Order::Sorted(sorted.try_collect()?)
        } else {
            let columns = clustering.into_iter().map(|path| Key::Field(path.into(), Transform::Identity)).collect();
            Order::clustered(metadata.curve()?, columns, metadata.curve_ranges()?)
        };
        let files = FileCount::OfSize { target: metadata.target_file_size()?, format: Arc::clone(&format) };
        Ok(Self { table: Arc::clone(table), format, layout: LayoutSpec { partitioning, order, files }, sort_order_id })
    }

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
    pub(super) fn plan_arranged(
        &self,
        input: Arc<dyn ExecutionPlan>,
        writers: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let file = Field::new("file", DataType::UInt32, false);
        let arranged = RangeRepartitionExec::into_files(input, self.layout.clone(), file.into(), writers)?;
        Ok(Write { target: self.clone(), input: Input::Arranged { is_shuffled: writers.is_some() } }
            .over(vec![Arc::new(arranged)]))
    }

    /// How the names of files start if they were arranged as this target would arrange them.
    /// A run id and a dash follow, which the files of one arrangement share.
    pub(super) fn name_prefix(&self) -> String {
        let id = |key: &Key| match key {
            Key::Field(path, transform) => format!("{transform}({})", path.field.id),
            Key::Expr(expr) => expr.to_string(),
        };
        let order = match &self.layout.order {
            Order::Sorted(keys) => keys.iter().map(|(key, options)| format!("{} {options}", id(key))).join(","),
            Order::Curve { curve, columns, .. } => format!("{curve}({})", columns.iter().map(id).join(",")),
        };
        let target = self.table.metadata.target_file_size().unwrap_or(0);
        format!("{ARRANGED_PREFIX}{:08x}-", crc32fast::hash(format!("{order};{target}").as_bytes()))
    }

    pub(super) fn new_run(&self) -> String {
        format!("{}{:08x}-", self.name_prefix(), Uuid::new_v4().as_fields().0)
    }

    fn template(&self) -> DataFile {
        DataFile {
            spec_id: self.table.metadata.default_spec_id,
            sort_order_id: self.sort_order_id,
            ..DataFile::default()
        }
    }

    /// A value for each field of the spec, given those of the fields that are not void.
    fn partition_at(&self, values: &[ArrayRef], row: usize) -> Result<Partition> {
        let mut values = values.iter();
        let fields = self.table.metadata.spec().fields.iter();
        let column_of = fields.map(|field| (field.transform != Transform::Void).then(|| values.next()).flatten());
        column_of
            .map(|column| {
                column.map_or(Ok(None), |column| Ok(Datum::from_scalar(&ScalarValue::try_from_array(column, row)?)))
            })
            .collect()
    }
}

/// The part of an arranged file's name that the other files of its run share.
pub(super) fn run_of(file: &DataFile) -> Option<&str> {
    let name = file.path.rsplit('/').next().filter(|name| name.starts_with(ARRANGED_PREFIX))?;
    name.match_indices('-').nth(2).map(|(end, _)| &name[..=end])
}

pub(super) struct Write {
    pub(super) target: WriteTarget,
    pub(super) input: Input,
}

pub(super) enum Input {
    /// With the query's order, if it has one.
    AsItComes(Option<LexOrdering>),
    Arranged {
        is_shuffled: bool,
    },
}

impl Step for Write {
    const NAME: &'static str = "IcebergWriteExec";

    fn schema() -> SchemaRef {
        FileChanges::schema()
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
        report(metrics, "files_written", added.len());
        report(metrics, "bytes_written", added.iter().map(|file| file.size as usize).sum());
        let rows = added.iter().map(|file| file.record_count).sum();
        FileChanges { added, rows, ..FileChanges::default() }.into_batch(&new_files)
    }
}

impl Write {
    async fn write(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
        new_files: &Arc<NewFiles>,
    ) -> Result<Vec<DataFile>> {
        #[cfg(feature = "ballista")]
        if let Some(jobs) = super::remote::Jobs::of(context, &self.target, new_files) {
            return jobs.write(&self.input, input).await;
        }
        let (target, metadata) = (&self.target, &self.target.table.metadata);
        let partitions = input.properties().partitioning.partition_count();
        let streams: Vec<_> =
            (0..partitions).map(|partition| input.execute(partition, Arc::clone(context))).try_collect()?;
        let streams = streams.into_iter().map(|stream| {
            let progress = Progress::of(context);
            let count =
                move |batch: &RecordBatch| progress.update(|report| report.rows_written += batch.num_rows() as u64);
            spawn_buffered(stream, 2).inspect_ok(count).boxed()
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

/// The last column of `input` numbers the planned files.
pub(super) async fn write_arranged(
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
        let values: Vec<_> = target.layout.partitioning.iter().map(|key| key.evaluate(&batch)).try_collect()?;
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
