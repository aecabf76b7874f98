//! The shape that the operators of operations share: consume the inputs, and give one batch.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, Partitioning, PlanProperties,
};

pub(crate) trait OneShot: fmt::Display + Send + Sync + Sized + 'static {
    fn name(&self) -> &str;

    fn schema(&self) -> SchemaRef;

    fn run(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> impl Future<Output = Result<RecordBatch>> + Send;

    /// The order in which the input must come, as one partition.
    fn input_order(&self) -> Option<&LexOrdering> {
        None
    }

    /// What a plan runs, if it is of this kind.
    fn of(plan: &Arc<dyn ExecutionPlan>) -> Option<&Self> {
        plan.downcast_ref::<OneShotExec<Self>>().map(|exec| exec.work.as_ref())
    }

    fn over(self, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Arc<dyn ExecutionPlan> {
        let (equivalence, partitioning) =
            (EquivalenceProperties::new(self.schema()), Partitioning::UnknownPartitioning(1));
        let properties =
            Arc::new(PlanProperties::new(equivalence, partitioning, EmissionType::Final, Boundedness::Bounded));
        Arc::new(OneShotExec { work: Arc::new(self), inputs, properties, metrics: ExecutionPlanMetricsSet::new() })
    }
}

pub(super) fn counts_schema(names: &[&str]) -> SchemaRef {
    Arc::new(Schema::new(names.iter().map(|name| Field::new(*name, DataType::UInt64, false)).collect::<Vec<_>>()))
}

pub(super) fn counts_batch(schema: SchemaRef, counts: &[u64]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        schema,
        counts.iter().map(|count| Arc::new(UInt64Array::from(vec![*count])) as _).collect(),
    )?)
}

struct OneShotExec<S> {
    work: Arc<S>,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl<S: OneShot> ExecutionPlan for OneShotExec<S> {
    fn name(&self) -> &str {
        self.work.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let (work, properties) = (Arc::clone(&self.work), Arc::clone(&self.properties));
        Ok(Arc::new(Self { work, inputs, properties, metrics: ExecutionPlanMetricsSet::new() }))
    }

    fn apply_expressions(
        &self,
        _f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let distribution =
            self.work.input_order().map_or(Distribution::UnspecifiedDistribution, |_| Distribution::SinglePartition);
        InputDistributionRequirements::new(vec![distribution; self.inputs.len()])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.work.input_order().cloned().map(Into::into); self.inputs.len()]
    }

    fn execute(&self, _partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (work, inputs, metrics) = (Arc::clone(&self.work), self.inputs.clone(), self.metrics.clone());
        let batch = futures::stream::once(async move { work.run(&inputs, context, &metrics).await });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batch)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl<S: OneShot> DisplayAs for OneShotExec<S> {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => f.write_str(&self.work.to_string().replace(", ", "\n")),
            _ => write!(f, "{}: {}", self.work.name(), self.work),
        }
    }
}

impl<S: OneShot> fmt::Debug for OneShotExec<S> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
