//! Running the parts of a statement on other machines.
//!
//! The client plans and commits. What goes to the cluster is a physical plan in which our operators
//! are [`TaskExec`]: plain data, with no catalog and no secret. Executors write files under new
//! names and report them, so a task that runs twice leaves only unused files.

mod jobs;
mod operators;
mod placement;
mod report;
mod shipping;
mod staging;
mod task;
mod work;

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;

pub(super) use jobs::Jobs;
pub(crate) use placement::{Placement, recall};
pub(crate) use task::{ScanFilter, TaskExec};

pub(crate) trait Cluster: fmt::Debug + fmt::Display + Send + Sync {
    /// Whether the plan would arrive as it is, with functions that mean the same there.
    fn can_carry(&self, plan: &Arc<dyn ExecutionPlan>) -> bool;

    /// Gives the rows of all partitions.
    fn run<'a>(
        &'a self,
        plan: Arc<dyn ExecutionPlan>,
        context: &'a TaskContext,
    ) -> BoxFuture<'a, Result<SendableRecordBatchStream>>;
}

/// In the context of a write that is to run on a cluster.
struct OnCluster(Arc<dyn Cluster>);

pub(super) fn cluster_of(context: &TaskContext) -> Option<Arc<dyn Cluster>> {
    context.session_config().get_extension::<OnCluster>().map(|on| Arc::clone(&on.0))
}

fn partition_count(plan: &Arc<dyn ExecutionPlan>) -> usize {
    plan.properties().partitioning.partition_count()
}
