//! The operator that reads a table's files.

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{ColumnStatistics, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType, apply_expression_roots};
use datafusion::physical_plan::filter::batch_filter;
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation, PushedDown,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricValue, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

use super::join_keys::JoinKeys;
use super::parquet_file::ROWS_PRUNED_BY_KEYS;
use super::predicate::to_predicate;
use super::read_ahead::read_ahead;
use super::reader::{RowSubset, TableReader};
use super::reads::LoggedScan;
use super::tasks::{FileTask, divide};
use crate::iceberg::{Datum, Field, LiveFile, Predicate, Pruner, TableVersion, Type};
use crate::runtime::{Progress, Window, usual_row_size};

/// The metrics of DataFusion's Parquet source that a scan sums over its files.
const FOLDED_METRICS: [&str; 5] = [
    "bytes_scanned",
    "row_groups_pruned_statistics",
    "row_groups_pruned_bloom_filter",
    "page_index_rows_pruned",
    ROWS_PRUNED_BY_KEYS,
];

/// On local disk. Their footers and delete files are fetched together.
const FILES_OPENED_AT_ONCE: usize = 4;

/// DataFusion prepares the hints anew for each file, in a time that grows with the square of their size.
const MOST_HINTS: usize = 64;
const MOST_OPERATORS_IN_HINT: usize = 256;

/// Reads the live rows of some of a table's files.
#[derive(Clone)]
pub(crate) struct IcebergScanExec {
    name: String,
    table: Arc<TableVersion>,
    /// The output columns, then those that only the filter needs.
    fields: Arc<[Field]>,
    filter: Option<ScanFilter>,
    /// Filters that joins and sorts fill in while the query runs.
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    join_keys: Arc<[JoinKeys]>,
    log_entry: Option<Arc<LoggedScan>>,
    tasks: Arc<[Vec<FileTask>]>,
    /// Lets the partitions of one execution load each delete file once.
    reader: Arc<Mutex<Weak<TableReader>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Clone)]
struct ScanFilter {
    expr: Arc<dyn PhysicalExpr>,
    predicate: Arc<Predicate>,
    /// Whether the scan drops every row that fails it, or only those that are cheap to skip.
    is_exact: bool,
}

impl IcebergScanExec {
    pub(crate) fn new(
        name: &str,
        table: Arc<TableVersion>,
        files: Vec<LiveFile>,
        fields: Vec<Field>,
        partitions: usize,
    ) -> Self {
        Self::of_tasks(name, table, divide(files, partitions).into(), fields)
    }

    /// With a partition for each list of tasks.
    pub(crate) fn of_tasks(
        name: &str,
        table: Arc<TableVersion>,
        tasks: Arc<[Vec<FileTask>]>,
        fields: Vec<Field>,
    ) -> Self {
        let schema = Arc::new(Schema::new(fields.iter().map(Field::to_arrow).collect_vec()));
        let partitioning = Partitioning::UnknownPartitioning(tasks.len());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            name: name.into(),
            table,
            fields: fields.into(),
            filter: None,
            dynamic_filters: vec![],
            join_keys: Arc::default(),
            log_entry: None,
            tasks,
            reader: Arc::default(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// `fields` are the output columns, then the others that `expr` needs.
    pub(crate) fn with_filter(
        self,
        expr: Arc<dyn PhysicalExpr>,
        predicate: Predicate,
        fields: Vec<Field>,
        is_exact: bool,
    ) -> Self {
        Self {
            fields: fields.into(),
            filter: Some(ScanFilter { expr, predicate: Arc::new(predicate), is_exact }),
            ..self
        }
    }

    /// A scan that may leave out the rows which have, in one of these columns, none of its values. NULL is none of them.
    pub(crate) fn with_join_keys(&self, keys: &[(usize, ArrayRef)]) -> Result<Self> {
        let keys =
            keys.iter().map(|(column, values)| JoinKeys::new(&self.schema(), *column, &self.fields[*column], values));
        Ok(Self { join_keys: keys.flatten_ok().try_collect()?, ..self.clone() })
    }

    /// Whether it reads the target of a DELETE, UPDATE or MERGE.
    pub(crate) fn finds_rows_to_change(&self) -> bool {
        self.fields.iter().any(|field| field.id == crate::iceberg::FILE_ID)
    }

    pub(crate) fn row_count(&self) -> u64 {
        self.files().map(|file| file.file.record_count - file.known_deleted_rows()).sum()
    }

    pub(super) fn logged_as(self, entry: Arc<LoggedScan>) -> Self {
        Self { log_entry: Some(entry), ..self }
    }

    /// Whether each execution gives the same rows in the same order.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.dynamic_filters.is_empty()
    }

    pub(crate) fn table(&self) -> &Arc<TableVersion> {
        &self.table
    }

    pub(crate) fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub(crate) fn tasks(&self) -> &[Vec<FileTask>] {
        &self.tasks
    }

    /// The filter, and whether it is exact.
    pub(crate) fn filter(&self) -> Option<(&Arc<dyn PhysicalExpr>, bool)> {
        self.filter.as_ref().map(|filter| (&filter.expr, filter.is_exact))
    }

    fn files(&self) -> impl Iterator<Item = &LiveFile> + Clone {
        self.tasks.iter().flatten().filter(|task| task.bytes.start == 0).map(|task| &task.file)
    }

    fn dynamic_conditions(&self) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
        self.dynamic_filters.iter().cloned().map(snapshot_physical_expr).collect()
    }

    fn shared_reader(&self, context: &Arc<TaskContext>) -> Result<Arc<TableReader>> {
        let (mut shared, files) = (self.reader.lock(), self.tasks.iter().flatten().map(|task| &task.file));
        let reader =
            shared.upgrade().map_or_else(|| TableReader::new(&self.table, context, files).map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&reader);
        Ok(reader)
    }

    async fn read(
        &self,
        reader: &TableReader,
        task: &FileTask,
        counts: &FileCounts,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let is_first_part = usize::from(task.bytes.start == 0);
        let dynamic = self.dynamic_conditions()?;
        let filter = {
            let pruner = Pruner::new(&self.table.metadata);
            let rules_out = |predicate: &Predicate| !pruner.file(predicate, &task.file.file).may_be_true;
            if dynamic.iter().any(|filter| rules_out(&to_predicate(filter, &self.fields)))
                || self.join_keys.iter().any(|keys| rules_out(&keys.predicate))
            {
                counts.skipped.add(is_first_part);
                return Ok(stream::empty().boxed());
            }
            self.filter.clone().filter(|filter| !pruner.file(&filter.predicate, &task.file.file).is_always_true())
        };
        let output = (0..self.schema().fields().len()).collect_vec();
        let fields = if filter.is_some() { &self.fields[..] } else { &self.fields[..output.len()] };
        let hints = dynamic
            .iter()
            .chain(filter.as_ref().map(|filter| &filter.expr))
            .flat_map(split_conjunction)
            .filter(|hint| is_small(hint))
            .take(MOST_HINTS)
            .cloned()
            .collect();
        let rows = reader
            .read(
                &task.file,
                fields,
                RowSubset {
                    bytes: Some(task.bytes.clone()),
                    positions: None,
                    hints,
                    join_keys: Arc::clone(&self.join_keys),
                },
            )
            .await?;
        counts.opened.add(is_first_part * usize::from(rows.metrics.is_some()));
        let folding = FoldOnDrop { file: rows.metrics, totals: Arc::clone(&counts.parquet) };
        let (progress, join_keys) = (Arc::clone(&counts.progress), Arc::clone(&self.join_keys));
        let batches = rows.batches.map(move |batch| {
            let _ = &folding;
            progress.update(|report| report.rows_read += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64);
            let batch = match &filter {
                Some(filter) if filter.is_exact => batch_filter(&batch?, &filter.expr)?.project(&output)?,
                _ => batch?.project(&output)?,
            };
            match join_keys.iter().max_by_key(|keys| keys.values.len()) {
                Some(keys) => keys.sift(batch),
                None => Ok(batch),
            }
        });
        Ok(batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed())
    }

    /// Bounds may be loose and rows deleted, so nothing is exact.
    fn column_statistics(&self, field: &Field, pruner: &Pruner) -> ColumnStatistics {
        if !matches!(field.field_type, Type::Int | Type::Long | Type::Date | Type::Decimal { .. }) {
            return ColumnStatistics::new_unknown();
        }
        let ranges =
            self.files().map(|file| pruner.range_in_file(field.id, &file.file)).filter(|range| range.may_have_value);
        let bounds: Option<(Vec<_>, Vec<_>)> = ranges.map(|range| range.lower.zip(range.upper)).collect();
        let (lowers, uppers) = bounds.unwrap_or_default();
        let inexact = |bound: Option<Datum>| {
            bound
                .and_then(|bound| bound.to_scalar(&field.field_type.to_arrow()).ok())
                .map_or(Precision::Absent, Precision::Inexact)
        };
        ColumnStatistics::new_unknown()
            .with_min_value(inexact(lowers.into_iter().min_by(Datum::total_cmp)))
            .with_max_value(inexact(uppers.into_iter().max_by(Datum::total_cmp)))
    }
}

fn is_small(hint: &Arc<dyn PhysicalExpr>) -> bool {
    let mut operators = 0..;
    hint.exists(|part| Ok(!part.children().is_empty() && operators.next() > Some(MOST_OPERATORS_IN_HINT)))
        .is_ok_and(|is_large| !is_large)
}

impl ExecutionPlan for IcebergScanExec {
    fn name(&self) -> &str {
        "IcebergScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![]
    }

    fn with_new_children(self: Arc<Self>, _children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.filter.iter().map(|filter| &filter.expr).chain(&self.dynamic_filters), f)
    }

    fn handle_child_pushdown_result(
        &self,
        _phase: FilterPushdownPhase,
        pushed: ChildPushdownResult,
        _config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        // A join's bounds leave NaN and -0.0 out.
        let is_usable = |filter: &&Arc<dyn PhysicalExpr>| {
            let has_float =
                |index: usize| self.fields[index].with_descendants().iter().any(|field| field.field_type.is_floating());
            filter.is::<DynamicFilterPhysicalExpr>()
                && !collect_columns(filter).iter().any(|column| has_float(column.index()))
        };
        let mut scan = self.clone();
        scan.dynamic_filters
            .extend(pushed.parent_filters.iter().map(|parent| &parent.filter).filter(is_usable).cloned());
        let updated_node = (scan.dynamic_filters.len() > self.dynamic_filters.len()).then(|| Arc::new(scan) as _);
        Ok(FilterPushdownPropagation { filters: vec![PushedDown::No; pushed.parent_filters.len()], updated_node })
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if let Some(entry) = &self.log_entry {
            entry.dynamic_filters.lock().clone_from(&self.dynamic_filters);
        }
        let counts = FileCounts::new(&self.metrics, partition, Progress::of(&context));
        let own_files = self.tasks[partition].iter().filter(|task| task.bytes.start == 0);
        counts
            .progress
            .update(|report| report.rows_to_read += own_files.map(|task| task.file.file.record_count).sum::<u64>());
        let shared = Arc::new((self.clone(), self.shared_reader(&context)?, counts));
        let read = move |task: FileTask| {
            let shared = Arc::clone(&shared);
            async move {
                let (scan, reader, counts) = &*shared;
                scan.read(reader, &task, counts).await
            }
        };
        let batches = if self.table.is_remote() {
            let sized = |task: FileTask| {
                let bytes = task.bytes_held(&self.fields, context.session_config().batch_size());
                (task, bytes)
            };
            let tasks = self.tasks[partition].iter().flat_map(FileTask::pieces).map(sized).collect();
            read_ahead(tasks, Window::new(&context, self.tasks.len(), true).starting_narrow(), read)
        } else {
            let tasks = Arc::clone(&self.tasks);
            let files = stream::iter(0..tasks[partition].len()).map(move |index| read(tasks[partition][index].clone()));
            files.buffered(FILES_OPENED_AT_ONCE).try_flatten().boxed()
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = batches.map_ok(move |batch| batch.record_output(&baseline));
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _inputs: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let share = if args.partition().is_some() { self.tasks.len() } else { 1 };
        let rows = self.row_count() as usize / share;
        let (pruner, schema) = (Pruner::new(&self.table.metadata), self.schema());
        let row_bytes = usual_row_size(&schema);
        let columns = self.fields[..schema.fields().len()].iter().map(|field| self.column_statistics(field, &pruner));
        Ok(Arc::new(Statistics {
            num_rows: Precision::Inexact(rows),
            total_byte_size: Precision::Inexact(rows.saturating_mul(row_bytes)),
            column_statistics: columns.collect(),
        }))
    }
}

impl DisplayAs for IcebergScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let skipped = self.table.metadata.data_file_count().and_then(|total| total.checked_sub(self.files().count()));
        let delete_files = self.files().flat_map(|file| &file.deletes).unique_by(|delete| delete.file.key()).count();
        let mut details = vec![format!("table={}", self.name), format!("files={}", self.files().count())];
        details.extend(skipped.map(|skipped| format!("files_pruned={skipped}")));
        details.push(format!("delete_files={delete_files}"));
        details.push(format!("projection=[{}]", self.schema().fields().iter().map(|field| field.name()).join(", ")));
        details.extend(self.filter.as_ref().map(|filter| format!("filter={}", filter.expr)));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&details.join("\n")),
            _ => write!(f, "IcebergScanExec: {}", details.join(", ")),
        }
    }
}

impl fmt::Debug for IcebergScanExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

struct FileCounts {
    opened: Count,
    skipped: Count,
    parquet: Arc<ParquetTotals>,
    progress: Arc<Progress>,
}

struct ParquetTotals {
    metrics: ExecutionPlanMetricsSet,
    partition: usize,
    values: Mutex<Vec<MetricValue>>,
}

impl FileCounts {
    fn new(metrics: &ExecutionPlanMetricsSet, partition: usize, progress: Arc<Progress>) -> Self {
        let counter = |name| MetricBuilder::new(metrics).with_type(MetricType::Summary).counter(name, partition);
        let parquet = Arc::new(ParquetTotals { metrics: metrics.clone(), partition, values: Mutex::default() });
        Self { opened: counter("files_opened"), skipped: counter("files_pruned_dynamically"), parquet, progress }
    }
}

/// Adds a file's metrics to the scan's when its stream ends, so that they take constant memory.
struct FoldOnDrop {
    file: Option<ExecutionPlanMetricsSet>,
    totals: Arc<ParquetTotals>,
}

impl Drop for FoldOnDrop {
    fn drop(&mut self) {
        let Some(file) = self.file.take().map(|metrics| metrics.clone_inner()) else { return };
        let mut totals = self.totals.values.lock();
        for value in file.iter().map(|metric| metric.value()).filter(|value| FOLDED_METRICS.contains(&value.name())) {
            match totals.iter_mut().find(|total| total.name() == value.name()) {
                Some(total) => total.aggregate(value),
                None => {
                    let builder = MetricBuilder::new(&self.totals.metrics).with_type(MetricType::Summary);
                    builder.with_partition(self.totals.partition).build(value.clone());
                    totals.push(value.clone());
                }
            }
        }
    }
}
