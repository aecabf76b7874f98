//! The one way in which a write leaves this process.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;

use super::written::Written;
use crate::storage::NewFiles;

/// Does the work of a writing operator on other machines.
pub(crate) trait Cluster<Work>: Send + Sync {
    fn run<'a>(
        &'a self,
        work: &'a Work,
        input: &'a Arc<dyn ExecutionPlan>,
        context: &'a Arc<TaskContext>,
        new_files: &'a NewFiles,
    ) -> BoxFuture<'a, Result<Written>>;
}

/// In the configuration of a write that is to run on a cluster.
pub(crate) struct OnCluster<Work>(pub(crate) Arc<dyn Cluster<Work>>);

pub(crate) fn cluster_of<Work: 'static>(context: &TaskContext) -> Option<Arc<dyn Cluster<Work>>> {
    context.session_config().get_extension::<OnCluster<Work>>().map(|on| Arc::clone(&on.0))
}
