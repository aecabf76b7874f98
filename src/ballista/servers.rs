//! Adding Serac to a scheduler or an executor.

use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_executor::executor_process::ExecutorProcessConfig;
use ballista_scheduler::config::SchedulerConfig;

use super::codec::{Codec, MOST_MESSAGE_BYTES, with_stock_functions};
use super::engine::Engine;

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
