//! The operator that gives each output partition a range of the rows.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType, apply_expression_roots};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

use super::layout::LayoutSpec;
use super::range_run::{Output, Run, sorted_batches};
use crate::distribution::{MAX_RANGES, check_orderable};

type SharedRun = Shared<BoxFuture<'static, Result<Arc<Mutex<Vec<Output>>>, Arc<DataFusionError>>>>;

/// Repartitions rows into even ranges of their keys.
///
/// Partitions are in key order, and a key that is too heavy for one is split over neighbours.
/// The bounds come from statistics of the input, as `serac.statistics_type` says. The input is
/// read once, and spills if the memory pool cannot hold it.
pub struct RangeRepartitionExec {
    input: Arc<dyn ExecutionPlan>,
    ranges: Ranges,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    /// The execution that some partitions have joined, and which those are.
    current: Mutex<Option<(SharedRun, HashSet<usize>)>>,
}

#[derive(Clone)]
enum Ranges {
    Even {
        keys: Arc<[PhysicalSortExpr]>,
        partitions: usize,
    },
    /// Sorted, and cut into files whose numbers are one more column. Without a number of
    /// partitions, each input partition is arranged by itself.
    Files {
        spec: Arc<LayoutSpec>,
        column: String,
        partitions: Option<usize>,
    },
}

impl RangeRepartitionExec {
    /// Divides the rows of `input` into `partitions` ranges of `keys`.
    pub fn try_new(input: Arc<dyn ExecutionPlan>, keys: Vec<PhysicalSortExpr>, partitions: usize) -> Result<Self> {
        if keys.is_empty() {
            return plan_err!("a range repartition needs at least one key");
        }
        for key in &keys {
            check_orderable(&key.expr.data_type(&input.schema())?)?;
            if datafusion::physical_expr_common::physical_expr::is_volatile(&key.expr) {
                return plan_err!("the key {} is volatile; select it as a column first", key.expr);
            }
        }
        Self::new(input, Ranges::Even { keys: keys.into(), partitions })
    }

    pub(crate) fn into_files(
        input: Arc<dyn ExecutionPlan>,
        spec: LayoutSpec,
        column: &str,
        partitions: Option<usize>,
    ) -> Result<Self> {
        Self::new(input, Ranges::Files { spec: Arc::new(spec), column: column.into(), partitions })
    }

    fn new(input: Arc<dyn ExecutionPlan>, ranges: Ranges) -> Result<Self> {
        let (schema, partitions): (SchemaRef, _) = match &ranges {
            Ranges::Even { partitions, .. } => (input.schema(), *partitions),
            Ranges::Files { column, partitions, .. } => {
                let fields = input
                    .schema()
                    .fields()
                    .iter()
                    .cloned()
                    .chain([Arc::new(Field::new(column, DataType::UInt32, false))])
                    .collect_vec();
                (
                    Arc::new(Schema::new(fields)),
                    partitions.unwrap_or(input.properties().partitioning.partition_count().max(1)),
                )
            }
        };
        if !(1..=MAX_RANGES).contains(&partitions) {
            return plan_err!("the number of ranges must be from 1 to {MAX_RANGES}, not {partitions}");
        }
        if input.properties().boundedness.is_unbounded() {
            return plan_err!("a range repartition reads all of its input first, so it cannot take an unbounded one");
        }
        let partitioning = Partitioning::UnknownPartitioning(partitions);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Ok(Self { input, ranges, properties, metrics: ExecutionPlanMetricsSet::new(), current: Mutex::default() })
    }

    /// The execution that `partition` belongs to, and its index among that execution's outputs.
    fn join_run(&self, partition: usize, context: &Arc<TaskContext>) -> (SharedRun, usize) {
        let inputs = self.input.properties().partitioning.partition_count();
        let start = |partitions, outputs| {
            let run = Run {
                input: Arc::clone(&self.input),
                partitions,
                outputs,
                context: Arc::clone(context),
                metrics: self.metrics.clone(),
            };
            let outputs = match self.ranges.clone() {
                Ranges::Even { keys, .. } => run.into_even_ranges(keys).boxed(),
                Ranges::Files { spec, .. } => run.into_files(spec, self.schema()).boxed(),
            };
            outputs
                .map(|outputs| outputs.map(|outputs| Arc::new(Mutex::new(outputs))).map_err(Arc::new))
                .boxed()
                .shared()
        };
        if matches!(self.ranges, Ranges::Files { partitions: None, .. }) {
            return (start(partition..inputs.min(partition + 1), 1), 0);
        }
        let outputs = self.properties.partitioning.partition_count();
        let mut current = self.current.lock();
        let joinable = current.take().filter(|(_, joined)| !joined.contains(&partition));
        let (run, mut joined) = joinable.unwrap_or_else(|| (start(0..inputs, outputs), HashSet::new()));
        joined.insert(partition);
        // Once all have joined, only their streams keep the rows alive.
        *current = (joined.len() < outputs).then(|| (run.clone(), joined));
        (run, partition)
    }
}

impl ExecutionPlan for RangeRepartitionExec {
    fn name(&self) -> &str {
        "RangeRepartitionExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let Ok([input]) = <[_; 1]>::try_from(children) else {
            return plan_err!("RangeRepartitionExec takes one input");
        };
        Ok(Arc::new(Self::new(input, self.ranges.clone())?))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        match &self.ranges {
            Ranges::Even { keys, .. } => apply_expression_roots(keys.iter().map(|key| &key.expr), f),
            Ranges::Files { .. } => Ok(TreeNodeRecursion::Continue),
        }
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (run, index) = self.join_run(partition, &context);
        let ranges = async move {
            let ranges = std::mem::take(&mut run.await.map_err(DataFusionError::Shared)?.lock()[index]);
            Ok::<_, DataFusionError>(stream::iter(ranges).map(Ok))
        };
        let is_sorted = matches!(self.ranges, Ranges::Files { .. });
        let batches = stream::once(ranges).try_flatten().map(
            move |pieces: Result<Vec<_>>| -> Result<BoxStream<Result<RecordBatch>>> {
                Ok(match is_sorted {
                    true => stream::iter(sorted_batches(pieces?, &context)?).boxed(),
                    false => stream::iter(pieces?).map(|piece| piece.load()).boxed(),
                })
            },
        );
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = batches.try_flatten().map_ok(move |batch| batch.record_output(&baseline));
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl DisplayAs for RangeRepartitionExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            f.write_str("RangeRepartitionExec: ")?;
        }
        match &self.ranges {
            Ranges::Even { keys, partitions } => {
                write!(f, "keys=[{}], partitions={partitions}", keys.iter().join(", "))
            }
            Ranges::Files { spec, partitions: Some(partitions), .. } => write!(f, "{spec}, partitions={partitions}"),
            Ranges::Files { spec, .. } => write!(f, "{spec}, shuffle=false"),
        }
    }
}

impl fmt::Debug for RangeRepartitionExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
