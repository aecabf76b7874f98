//! `serac scheduler`, `serac executor` and `serac --ballista`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use clap::Args;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpSocket;
use url::Url;

use super::status::say;
use crate::ballista::{add_to_client, add_to_executor, add_to_scheduler};

const SCHEDULER_PORT: u16 = 50050;
const BACKLOG: u32 = 1024;
const PARTITIONS: usize = 16;
/// A busy executor is heard from every five seconds.
const LEAST_TIMEOUT_SECONDS: u64 = 7;

#[derive(Args)]
pub(super) struct Scheduler {
    /// The address to listen on. The port has no authentication: keep it on a private network
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The port for clients and executors
    #[arg(long, default_value_t = SCHEDULER_PORT)]
    port: u16,
    /// After how long a silent executor's work is given to the others
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(LEAST_TIMEOUT_SECONDS..=86_400))]
    executor_timeout: u64,
}

#[derive(Args)]
pub(super) struct Executor {
    /// The address to listen on. The port has no authentication: keep it on a private network
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The name by which other machines reach this one [default: the address of --bind]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// The scheduler to work for
    #[arg(long, value_name = "URL", default_value = "df://127.0.0.1:50050")]
    scheduler: Url,
    /// The port for other executors and clients, which fetch rows
    #[arg(long, default_value_t = 50051)]
    port: u16,
    /// How many partitions to work on at once [default: the machine's cores]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    cores: Option<u16>,
    /// The folder for shuffled and spilled rows [default: a temporary one]
    #[arg(long, value_name = "FOLDER")]
    work_dir: Option<PathBuf>,
}

impl Scheduler {
    pub(super) async fn run(&self) -> Result<()> {
        let address = SocketAddr::new(self.bind, self.port);
        let config = add_to_scheduler(SchedulerConfig {
            bind_port: self.port,
            executor_timeout_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: 1,
            no_executors_grace_period_seconds: 2 * self.executor_timeout,
            ..SchedulerConfig::default()
        });
        let serve = async {
            let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
            // Connections inherit this. Without it, each of a job's small messages can wait 40 ms.
            socket.set_nodelay(true)?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let (listener, cluster) = (socket.listen(BACKLOG)?, BallistaCluster::new_from_config(&config).await?);
            say(&format!("The scheduler listens at df://{address}"));
            let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
            start_grpc_service_with_listener(listener, scheduler).await
        };
        serve.await.map_err(stopped("scheduler"))
    }
}

impl Executor {
    pub(super) async fn run(&self, memory_limit: Option<usize>) -> Result<()> {
        let (Some(scheduler_host), "df") = (self.scheduler.host_str(), self.scheduler.scheme()) else {
            return plan_err!("a scheduler's address is written df://HOST:PORT, not '{}'", self.scheduler);
        };
        if self.bind.is_unspecified() && self.advertise.is_none() {
            return plan_err!("--bind {} needs --advertise, the name of this machine", self.bind);
        }
        let host = if self.bind.is_ipv6() { format!("[{}]", self.bind) } else { self.bind.to_string() };
        let config = add_to_executor(ExecutorProcessConfig {
            external_host: Some(self.advertise.clone().unwrap_or(host.clone())),
            bind_host: host,
            port: self.port,
            // An executor that pulls its tasks has no second port, but the scheduler may still call one.
            grpc_port: self.port,
            scheduler_host: scheduler_host.into(),
            scheduler_port: self.scheduler.port().unwrap_or(SCHEDULER_PORT),
            // Anything but 0 makes it wait for the scheduler.
            scheduler_connect_timeout_seconds: u16::MAX,
            vcores: self.cores.unwrap_or(0).into(),
            work_dir: self.work_dir.as_ref().map(|folder| folder.to_string_lossy().into()),
            memory_pool_size: memory_limit.map(|bytes| bytes as u64),
            ..ExecutorProcessConfig::default()
        });
        say(&format!("Starting an executor for {}", self.scheduler));
        start_executor_process(Arc::new(config)).await.map_err(stopped("executor"))
    }
}

/// This machine's cores say nothing of the cluster's, so the partitions have a default of their own.
pub(super) fn client(mut builder: SessionStateBuilder, scheduler: &str) -> Result<SessionStateBuilder> {
    if std::env::var_os("DATAFUSION_EXECUTION_TARGET_PARTITIONS").is_none() {
        builder.config().get_or_insert_default().options_mut().execution.target_partitions = PARTITIONS;
    }
    add_to_client(builder, scheduler)
}

fn stopped(role: &str) -> impl Fn(BallistaError) -> DataFusionError {
    move |error| exec_datafusion_err!("the {role} stopped: {error}")
}
