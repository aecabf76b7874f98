//! A session that sends work to a scheduler.

use std::fmt;
use std::sync::Arc;

use ballista_core::config::{
    BALLISTA_BROADCAST_JOIN_THRESHOLD_BYTES, BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, BALLISTA_JOB_NAME,
    BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK,
};
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::common::config::{ConfigOptions, Extensions};
use datafusion::common::{Result, plan_err};
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryFutureExt;
use futures::future::BoxFuture;
use url::Url;

use super::codec::Codec;
use super::engine::{JOB_NAME, WORK_LOST};
use super::errors::from_cluster;
use super::{MOST_MESSAGE_BYTES, round_trip};
use crate::SeracSessionBuilder;
use crate::exec::remote::{Cluster, Placement, recall};

const DEFAULT_PORT: u16 = 50050;
const JOB_ATTEMPTS: usize = 3;
const RECALL: &str = "serac_recall_from_cluster";
const PLACE: &str = "serac_place_on_cluster";

/// Adds Serac to a session, and makes it scan and write Iceberg tables on the cluster whose scheduler
/// is at `df://HOST:PORT`. It takes the place of Ballista's own client.
///
/// The session still plans and commits, and runs what the cluster cannot. It connects for each job.
/// `target_partitions` should be at least the number of the cluster's cores. This turns off broadcast
/// joins, dynamic filters and round-robin repartitioning, which would keep work off the cluster.
pub fn add_to_client(builder: SessionStateBuilder, scheduler_url: &str) -> Result<SessionStateBuilder> {
    let url = Url::parse(scheduler_url)
        .ok()
        .filter(|url| url.scheme() == "df" && url.path().len() <= 1 && url.username().is_empty());
    let Some((host, url)) = url.as_ref().and_then(|url| Some((url.host_str()?, url))) else {
        return plan_err!("a scheduler's address is written df://HOST:PORT, not '{scheduler_url}'");
    };
    let cluster = Arc::new(Ballista { address: format!("{host}:{}", url.port().unwrap_or(DEFAULT_PORT)) });

    let mut builder = builder.with_serac();
    let options = builder.config().get_or_insert_default().options_mut();
    options.set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.hash_join_single_partition_threshold = 0;
    options.optimizer.hash_join_single_partition_threshold_rows = 0;
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    rules.retain(|rule| rule.name() != RECALL);
    rules.insert(0, Arc::new(Rule(None)));
    let last_rules = builder.physical_optimizer_rules().get_or_insert_default();
    last_rules.retain(|rule| rule.name() != PLACE);
    last_rules.push(Arc::new(Rule(Some(cluster))));
    Ok(builder)
}

/// Without a cluster it only undoes a placement, which the input of shared rows brings along.
#[derive(Debug)]
struct Rule(Option<Arc<dyn Cluster>>);

impl PhysicalOptimizerRule for Rule {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        match &self.0 {
            Some(cluster) => Placement(cluster).place(recall(plan)?),
            None => recall(plan),
        }
    }

    fn name(&self) -> &str {
        if self.0.is_some() { PLACE } else { RECALL }
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct Ballista {
    address: String,
}

impl Cluster for Ballista {
    fn can_carry(&self, plan: &Arc<dyn ExecutionPlan>) -> bool {
        round_trip::is_faithful(plan)
    }

    fn run<'a>(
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
                    Err(error) if error.message() == WORK_LOST => log::warn!("{WORK_LOST}; the job starts again"),
                    outcome => return outcome,
                }
            }
            submit().await
        })
    }
}

impl fmt::Display for Ballista {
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
