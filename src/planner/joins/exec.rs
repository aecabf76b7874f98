//! The operator that runs a hash join at once if it fits in memory, and otherwise in rounds.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::key_ranges::KeyRanges;
use super::rounds::Join;
use crate::runtime::{Batches, Share, SharedExecution, limit};

#[derive(Clone)]
struct Execution {
    /// Whichever partition is polled drives it, and it sends each its rows.
    planning: Shared<BoxFuture<'static, std::result::Result<(), Arc<DataFusionError>>>>,
    /// A partition that is dropped thereby drops its stream of the join, for which the others would wait.
    outputs: Arc<Mutex<HashMap<usize, oneshot::Receiver<Batches>>>>,
}

impl Execution {
    fn of(join: Join, partitions: usize) -> Self {
        let (senders, outputs): (Vec<_>, Vec<_>) = (0..partitions).map(|_| oneshot::channel()).unzip();
        let send = |streams: Vec<Batches>| senders.into_iter().zip(streams).for_each(|(to, rows)| drop(to.send(rows)));
        let planning = Arc::new(join).start().map_ok(send).map_err(Arc::new).boxed().shared();
        Self { planning, outputs: Arc::new(Mutex::new(outputs.into_iter().enumerate().collect())) }
    }
}

pub(crate) struct SpillingJoinExec {
    join: Arc<dyn ExecutionPlan>,
    /// How many joins of the plan share the memory.
    joins: usize,
    execution: SharedExecution<Execution>,
    metrics: ExecutionPlanMetricsSet,
}

impl SpillingJoinExec {
    pub(super) fn over(join: Arc<dyn ExecutionPlan>, joins: usize) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { join, joins, execution: SharedExecution::default(), metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl ExecutionPlan for SpillingJoinExec {
    fn name(&self) -> &str {
        "SpillingJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.join.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.join]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(children.remove(0), self.joins))
    }

    fn apply_expressions(
        &self,
        _f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let can_spill = limit(&context).is_some() && context.runtime_env().disk_manager.tmp_files_enabled();
        // Without spilling, only the hash join's own reservation keeps the rows within a limit.
        let may_hold = can_spill || matches!(context.memory_pool().memory_limit(), MemoryLimit::Infinite);
        let Some(join) = self.join.downcast_ref::<HashJoinExec>().filter(|_| may_hold) else {
            return self.join.execute(partition, context);
        };
        let (whole, partitions) = (join.builder().build()?, self.properties().partitioning.partition_count());
        let ranges = Mutex::new(KeyRanges::new(join)?);
        let Execution { planning, outputs } = self.execution.join(partition, partitions, || {
            let most_bytes = can_spill.then(|| Share::Joining.bytes(&context, self.joins));
            Execution::of(Join { whole, most_bytes, ranges, context, metrics: self.metrics.clone() }, partitions)
        });
        let output = outputs.lock().remove(&partition);
        let own = planning.map_err(DataFusionError::Shared).and_then(move |()| {
            let rows = output.and_then(|mut output| output.try_recv().ok());
            std::future::ready(rows.ok_or_else(|| internal_datafusion_err!("a join has no partition {partition}")))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), own.try_flatten_stream())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&inputs[0]))
    }
}

impl DisplayAs for SpillingJoinExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for SpillingJoinExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
