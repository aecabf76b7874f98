//! Running statements on an Apache DataFusion Ballista cluster.
//!
//! The client, the scheduler and every executor each need their call, and the same version of Serac.
//!
//! ```
//! use datafusion_serac::SeracContext;
//! use datafusion_serac::datafusion::execution::SessionStateBuilder;
//! use datafusion_serac::datafusion::prelude::SessionContext;
//!
//! # fn main() -> datafusion_serac::datafusion::error::Result<()> {
//! let builder = SessionStateBuilder::new().with_default_features();
//! let builder = datafusion_serac::ballista::add_to_client(builder, "df://localhost:50050")?;
//! let context = SessionContext::new_with_state(builder.build());
//! context.register_warehouse("lake", "/mnt/shared/warehouse")?;
//! # Ok(())
//! # }
//! ```

mod client;
mod codec;
mod engine;
mod errors;
mod functions;
mod round_trip;

use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_executor::executor_process::ExecutorProcessConfig;
use ballista_scheduler::config::SchedulerConfig;

pub use self::client::add_to_client;
use self::codec::{Codec, with_stock_functions};
use self::engine::Engine;

/// A scan's plan lists its files, and a writer's report describes them.
const MOST_MESSAGE_BYTES: u32 = 1 << 30;

/// Where it pushes tasks, Ballista 55's scheduler never frees the cores of those that it cancels, and
/// in the end waits for ever.
const POLICY: TaskSchedulingPolicy = TaskSchedulingPolicy::PullStaged;

/// Lets a scheduler pass Serac's plans on. A codec that `config` has stays in use for other plans.
///
/// This call and [`add_to_executor`] choose pull-based scheduling.
pub fn add_to_scheduler(mut config: SchedulerConfig) -> SchedulerConfig {
    config.scheduling_policy = POLICY;
    config.override_physical_codec = Some(Arc::new(Codec::before(config.override_physical_codec.take())));
    allow_large_messages([
        &mut config.grpc_server_max_decoding_message_size,
        &mut config.grpc_server_max_encoding_message_size,
        &mut config.grpc_client_max_message_size,
    ]);
    config
}

/// Lets an executor run Serac's plans. A codec or an engine that `config` has stays in use, and so do
/// its functions, except those with the name of one of DataFusion's or Serac's.
///
/// It reaches tables through the object stores of its runtime, or else with the credentials in its
/// environment.
pub fn add_to_executor(mut config: ExecutorProcessConfig) -> ExecutorProcessConfig {
    config.task_scheduling_policy = POLICY;
    config.override_physical_codec = Some(Arc::new(Codec::before(config.override_physical_codec.take())));
    config.override_function_registry =
        Some(Arc::new(with_stock_functions(config.override_function_registry.as_deref())));
    config.override_execution_engine = Some(Arc::new(Engine::around(config.override_execution_engine.take())));
    allow_large_messages([&mut config.grpc_max_decoding_message_size, &mut config.grpc_max_encoding_message_size]);
    config
}

fn allow_large_messages<const N: usize>(limits: [&mut u32; N]) {
    limits.into_iter().for_each(|limit| *limit = MOST_MESSAGE_BYTES.max(*limit));
}
