//! The one way in which a write leaves this process.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;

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
pub(crate) struct OnCluster(pub(crate) Arc<dyn Cluster>);

pub(crate) fn cluster_of(context: &TaskContext) -> Option<Arc<dyn Cluster>> {
    context.session_config().get_extension::<OnCluster>().map(|on| Arc::clone(&on.0))
}
