//! Sending a job to a scheduler.

use std::fmt;
use std::sync::Arc;

use ballista_core::config::{
    BALLISTA_BROADCAST_JOIN_THRESHOLD_BYTES, BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, BALLISTA_JOB_NAME,
    BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK,
};
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::common::Result;
use datafusion::common::config::Extensions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryFutureExt;
use futures::future::BoxFuture;

use super::codec::{Codec, MOST_MESSAGE_BYTES};
use super::engine::{JOB_NAME, WORK_LOST};
use super::errors::from_cluster;
use super::round_trip;
use crate::runtime::message_of;

const JOB_ATTEMPTS: usize = 3;
#[derive(Debug)]
pub(super) struct Scheduler {
    pub(super) address: String,
}

impl Scheduler {
    /// Whether the plan would arrive as it is, with functions that mean the same there.
    pub(super) fn can_carry(&self, plan: &Arc<dyn ExecutionPlan>) -> bool {
        round_trip::is_faithful(plan)
    }

    /// Gives the rows of all partitions.
    pub(super) fn submit<'a>(
        &'a self,
        plan: Arc<dyn ExecutionPlan>,
        context: &'a TaskContext,
    ) -> BoxFuture<'a, Result<SendableRecordBatchStream>> {
        Box::pin(async move {
            let (plan, config) =
                (round_trip::with_subquery_values(plan, context)?, job_config(context.session_config())?);
            let url = format!("{}://{}", if config.ballista_use_tls() { "https" } else { "http" }, self.address);
            let (ballista, codec) = (config.ballista_config(), Codec::strict());
            let submit = || {
                let (url, plan, session) = (url.clone(), Arc::clone(&plan), context.session_id());
                execute_physical_plan::<PhysicalPlanNode>(url, &ballista, plan, &codec, session, config.clone())
                    .map_err(|error| from_cluster(error, &self.to_string()))
            };
            for _ in 1..JOB_ATTEMPTS {
                match submit().await {
                    Err(error) if message_of(&error) == WORK_LOST => log::warn!("{WORK_LOST}; the job starts again"),
                    outcome => return outcome,
                }
            }
            submit().await
        })
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "df://{}", self.address)
    }
}

/// Every setting is sent, so those of other extensions are left out: they may be secrets.
fn job_config(session: &SessionConfig) -> Result<SessionConfig> {
    let mut config = session.clone();
    let options = config.options_mut();
    options.extensions = Extensions::new();
    options.extensions.insert(session.ballista_config());
    options.set(BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, &MOST_MESSAGE_BYTES.to_string())?;
    options.set(BALLISTA_JOB_NAME, JOB_NAME)?;
    // An executor counts each task as one core, and knows a repeated one by its number.
    options.set(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, "1")?;
    // The scheduler must not change joins: the operators above them were planned here.
    options.set(BALLISTA_BROADCAST_JOIN_THRESHOLD_BYTES, "0")?;
    options.optimizer.hash_join_single_partition_threshold = 0;
    options.optimizer.hash_join_single_partition_threshold_rows = 0;
    options.optimizer.enable_round_robin_repartition = false;
    Ok(config)
}
