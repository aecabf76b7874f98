//! The operator that gives each output partition a range of the rows.

use std::fmt;
use std::future::ready;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{EmissionType, SchedulingType, apply_expression_roots};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

use super::range_execution::{Output, RangeExecution, sorted_batches};
use super::range_stream::Estimate;
use crate::layout::files::LayoutSpec;
use crate::layout::keys::check_orderable;
use crate::layout::ranges::MAX_RANGES;
use crate::runtime::{SharedExecution, StatisticsType};

type Routing = Shared<BoxFuture<'static, Result<Routed, Arc<DataFusionError>>>>;

#[derive(Clone)]
pub(crate) enum Routed {
    Waiting(Arc<Mutex<Vec<Output>>>),
    Streaming(Arc<dyn ExecutionPlan>),
}

/// Repartitions rows into even ranges of their keys.
///
/// Partitions are in key order, and a key that is too heavy for one is split over neighbours.
pub struct RangeRepartitionExec {
    input: Arc<dyn ExecutionPlan>,
    ranges: Ranges,
    /// Without a number, each input partition is arranged by itself.
    partitions: Option<usize>,
    /// One more column, which numbers the ranges or the files. A partition may then have several.
    number: Option<FieldRef>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    run: SharedExecution<Routing>,
}

#[derive(Clone)]
enum Ranges {
    Even {
        keys: Arc<[PhysicalSortExpr]>,
        count: usize,
    },
    Estimated {
        keys: Arc<[PhysicalSortExpr]>,
        estimate: Arc<Estimate>,
    },
    /// Sorted, and cut into files.
    Files(Arc<LayoutSpec>),
}

impl RangeRepartitionExec {
    /// Divides the rows of `input` into `partitions` ranges of `keys`.
    ///
    /// The bounds come from the rows themselves. So all of them are read first, and spill if the memory pool
    /// cannot hold them.
    pub fn try_new(input: Arc<dyn ExecutionPlan>, keys: Vec<PhysicalSortExpr>, partitions: usize) -> Result<Self> {
        key_types(&input, &keys)?;
        Self::new(input, Ranges::Even { keys: keys.into(), count: partitions }, Some(partitions), None)
    }

    /// Like [`Self::try_new`], with bounds from `statistics`: a result of `key_statistics` or of
    /// `merge_key_statistics` for the same keys.
    ///
    /// Rows are passed on as they come, so `input` may be unbounded. A key that the statistics never saw goes to
    /// the range that holds it. Read all partitions at once: the rows of one that is not read pile up, and spill.
    pub fn with_statistics(
        input: Arc<dyn ExecutionPlan>,
        keys: Vec<PhysicalSortExpr>,
        partitions: usize,
        statistics: &ScalarValue,
    ) -> Result<Self> {
        let estimate = Arc::new(Estimate::new(statistics, &key_types(&input, &keys)?)?);
        Self::new(input, Ranges::Estimated { keys: keys.into(), estimate }, Some(partitions), None)
    }

    /// Each of the `partitions` gets a run of the `count` ranges.
    pub(crate) fn numbered(
        input: Arc<dyn ExecutionPlan>,
        keys: Vec<PhysicalSortExpr>,
        count: usize,
        number: FieldRef,
        partitions: usize,
    ) -> Result<Self> {
        key_types(&input, &keys)?;
        Self::new(input, Ranges::Even { keys: keys.into(), count }, Some(partitions), Some(number))
    }

    pub(crate) fn into_files(
        input: Arc<dyn ExecutionPlan>,
        spec: LayoutSpec,
        number: FieldRef,
        partitions: Option<usize>,
    ) -> Result<Self> {
        Self::new(input, Ranges::Files(Arc::new(spec)), partitions, Some(number))
    }

    fn new(
        input: Arc<dyn ExecutionPlan>,
        ranges: Ranges,
        partitions: Option<usize>,
        number: Option<FieldRef>,
    ) -> Result<Self> {
        let (own, schema) = (input.properties(), input.schema());
        let outputs = partitions.unwrap_or(own.partitioning.partition_count().max(1));
        if !(1..=MAX_RANGES).contains(&outputs) {
            return plan_err!("the number of ranges must be from 1 to {MAX_RANGES}, not {outputs}");
        }
        let emission = match ranges {
            Ranges::Estimated { .. } => own.emission_type,
            _ if own.boundedness.is_unbounded() => {
                return plan_err!(
                    "a range repartition reads all of its input first, so it takes an unbounded one only with statistics"
                );
            }
            _ => EmissionType::Final,
        };
        let fields = schema.fields().iter().cloned().chain(number.clone()).collect_vec();
        let columns = EquivalenceProperties::new(Schema::new_with_metadata(fields, schema.metadata().clone()).into());
        let properties =
            PlanProperties::new(columns, Partitioning::UnknownPartitioning(outputs), emission, own.boundedness);
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Ok(Self { input, ranges, partitions, number, properties, metrics: Default::default(), run: Default::default() })
    }

    /// The execution that `partition` belongs to, and its index among that execution's outputs.
    fn join_run(&self, partition: usize, context: &Arc<TaskContext>) -> (Routing, usize) {
        let inputs = self.input.properties().partitioning.partition_count();
        let start = |partitions, outputs| {
            let (input, context) = (Arc::clone(&self.input), Arc::clone(context));
            let run = RangeExecution { input, partitions, outputs, context, metrics: self.metrics.clone() };
            let waiting = |outputs| Routed::Waiting(Arc::new(Mutex::new(outputs)));
            let routed = match self.ranges.clone() {
                Ranges::Even { keys, count } => run
                    .into_even_ranges(keys, count, self.number.is_some().then(|| self.schema()))
                    .map_ok(waiting)
                    .boxed(),
                Ranges::Estimated { keys, estimate } => {
                    ready(estimate.exchange(run.input, &keys, outputs, &run.context).map(Routed::Streaming)).boxed()
                }
                Ranges::Files(spec) => run.into_files(spec, self.schema()).map_ok(waiting).boxed(),
            };
            routed.map_err(Arc::new).boxed().shared()
        };
        match self.partitions {
            Some(outputs) => (self.run.join(partition, outputs, || start(0..inputs, outputs)), partition),
            None => (start(partition..inputs.min(partition + 1), 1), 0),
        }
    }
}

fn key_types(input: &Arc<dyn ExecutionPlan>, keys: &[PhysicalSortExpr]) -> Result<Vec<DataType>> {
    if keys.is_empty() {
        return plan_err!("a range repartition needs at least one key");
    }
    if let Some(key) = keys.iter().find(|key| is_volatile(&key.expr)) {
        return plan_err!("the key {} is volatile; select it as a column first", key.expr);
    }
    let types: Vec<_> = keys.iter().map(|key| key.expr.data_type(&input.schema())).try_collect()?;
    types.iter().try_for_each(check_orderable).map(|()| types)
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
        Ok(Arc::new(Self::new(input, self.ranges.clone(), self.partitions, self.number.clone())?))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        match &self.ranges {
            Ranges::Even { keys, .. } | Ranges::Estimated { keys, .. } => {
                apply_expression_roots(keys.iter().map(|key| &key.expr), f)
            }
            Ranges::Files(_) => Ok(TreeNodeRecursion::Continue),
        }
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (run, index) = self.join_run(partition, &context);
        let is_sorted = matches!(self.ranges, Ranges::Files(_));
        let batches = async move {
            let ranges = match run.await.map_err(DataFusionError::Shared)? {
                Routed::Waiting(outputs) => std::mem::take(&mut outputs.lock()[index]),
                Routed::Streaming(exchange) => return Ok(exchange.execute(index, context)?.boxed()),
            };
            let batches = stream::iter(ranges).map(move |pieces| -> Result<BoxStream<Result<RecordBatch>>> {
                Ok(match is_sorted {
                    true => stream::iter(sorted_batches(pieces, &context)?).boxed(),
                    false => stream::iter(pieces).map(|piece| piece.load()).boxed(),
                })
            });
            Ok(batches.try_flatten().boxed())
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = batches.try_flatten_stream().map_ok(move |batch| batch.record_output(&baseline));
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
            Ranges::Even { keys, count } if Some(*count) != self.partitions => {
                write!(f, "keys=[{}], ranges={count}", keys.iter().join(", "))
            }
            Ranges::Even { keys, .. } => write!(f, "keys=[{}]", keys.iter().join(", ")),
            Ranges::Estimated { keys, estimate } => {
                let statistics = if estimate.is_sketch { StatisticsType::Sketch } else { StatisticsType::Map };
                write!(f, "keys=[{}], statistics={statistics}", keys.iter().join(", "))
            }
            Ranges::Files(spec) => write!(f, "{spec}"),
        }?;
        match self.partitions {
            Some(partitions) => write!(f, ", partitions={partitions}"),
            None => f.write_str(", shuffle=false"),
        }
    }
}

impl fmt::Debug for RangeRepartitionExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
