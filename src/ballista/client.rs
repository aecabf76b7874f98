//! A session that sends work to a scheduler.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use url::Url;

use super::placement::{Placement, recall};
use super::scheduler::Scheduler;
use crate::api::SeracSessionBuilder;

const DEFAULT_PORT: u16 = 50050;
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
    let cluster = Arc::new(Scheduler { address: format!("{host}:{}", url.port().unwrap_or(DEFAULT_PORT)) });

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
struct Rule(Option<Arc<Scheduler>>);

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
