//! The operator under which a plan runs on the cluster.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::{EmptyRecordBatchStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt, stream};

use super::repeatable::can_cut;
use super::scheduler::Scheduler;
use super::shipping::with_schema;
use super::task::scan_as_task;
use crate::ops::{OnCluster, OneShot, OptimizeWork, RowLevel, Write};
use crate::runtime::{WritersAreRemote, reconfigured};

/// Runs its input on the cluster. All rows come in the first partition.
#[derive(Debug)]
pub(super) struct BallistaExec {
    input: Arc<dyn ExecutionPlan>,
    cluster: Arc<Scheduler>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl BallistaExec {
    pub(super) fn over(input: Arc<dyn ExecutionPlan>, cluster: &Arc<Scheduler>) -> Arc<dyn ExecutionPlan> {
        let properties = match can_cut(&input) {
            true => Arc::clone(input.properties()),
            false => Arc::new(PlanProperties::new(
                EquivalenceProperties::new(input.schema()),
                Partitioning::UnknownPartitioning(1),
                EmissionType::Final,
                Boundedness::Bounded,
            )),
        };
        Arc::new(Self { input, cluster: Arc::clone(cluster), properties, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl ExecutionPlan for BallistaExec {
    fn name(&self) -> &str {
        "BallistaExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(children.remove(0), &self.cluster))
    }

    fn apply_expressions(
        &self,
        _f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (input, cluster, schema) = (Arc::clone(&self.input), Arc::clone(&self.cluster), self.schema());
        if partition > 0 {
            return Ok(Box::pin(EmptyRecordBatchStream::new(schema)));
        }
        // A write takes several jobs, which it starts itself.
        if Write::of(&input).is_some() || RowLevel::of(&input).is_some() || OptimizeWork::of(&input).is_some() {
            let on_cluster = |config: SessionConfig| {
                let (writes, edits) = (OnCluster::<Write>(cluster.clone()), OnCluster::<RowLevel>(cluster));
                config
                    .with_extension(Arc::new(writes))
                    .with_extension(Arc::new(edits))
                    .with_extension(Arc::new(WritersAreRemote))
            };
            return input.execute(0, reconfigured(&context, on_cluster));
        }
        let job = async move {
            let plan =
                input.transform_up(|node| Ok(scan_as_task(&node)?.map_or(Transformed::no(node), Transformed::yes)))?;
            cluster.submit(plan.data, &context).await
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = stream::once(job)
            .try_flatten()
            .map(move |batch| Ok(with_schema(batch?, &schema)?.record_output(&baseline)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl DisplayAs for BallistaExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let name = if format == DisplayFormatType::TreeRender { "" } else { "BallistaExec: " };
        write!(f, "{name}scheduler={}", self.cluster)
    }
}
