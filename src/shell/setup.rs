//! The shell's runtime and session, which another program can have too.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use tokio::runtime::Builder;

use super::allocator;
use crate::SeracSessionBuilder;

/// Planning recurses over the expressions of a statement.
pub(super) const STACK_BYTES: usize = 64 << 20;
const FILE_THREADS_PER_CORE: usize = 2;
/// The rest is for what DataFusion does not count, and for other programs.
const MEMORY_SHARE: f64 = 0.6;

/// A builder of the runtime that the shell runs statements on.
pub fn runtime_builder() -> Builder {
    let mut runtime = Builder::new_multi_thread();
    // Each thread that reads files keeps memory of its own, which costs more than it gains.
    let file_threads = FILE_THREADS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from);
    runtime.enable_all().thread_stack_size(STACK_BYTES).max_blocking_threads(file_threads);
    runtime
}

/// A builder of a session like the shell's, without a catalog: it has Spark's functions, reads `FROM 'path'`, and keeps
/// to a memory limit, by default 60% of the machine's. The process is then allowed as many open files as it may have.
pub fn session_builder(memory_limit: Option<usize>) -> Result<SessionStateBuilder> {
    prepare_process(memory_limit);
    let mut runtime = RuntimeEnvBuilder::new();
    if let Some(limit) = memory_limit.or_else(default_memory_limit) {
        runtime = runtime.with_memory_pool(Arc::new(GreedyMemoryPool::new(limit)));
    }
    let config = SessionConfig::from_env()?.with_information_schema(true);
    let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime.build_arc()?);
    let mut builder = builder.with_default_features().with_spark_functions();
    let options = builder.config().get_or_insert_default().options_mut();
    options.set("serac.file_tables", "true")?;
    // DataFusion 55's exchange can wait for ever on a spill file that is still open, so each batch gets its own.
    options.set("datafusion.execution.max_spill_file_size_bytes", "1")?;
    Ok(builder)
}

pub(super) fn prepare_process(memory_limit: Option<usize>) {
    allocator::fit_to(memory_limit);
    // Each spill file stays open until it is read.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
}

pub(super) fn default_memory_limit() -> Option<usize> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory());
    (total > 0).then_some((total as f64 * MEMORY_SHARE) as usize)
}

/// Reads a number of bytes, such as `512M` or `4G`.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power =
        ["", "k", "m", "g", "t"].iter().position(|known| *known == unit.trim_end_matches("ib").trim_end_matches('b'));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024f64.powi(power as i32)) as usize),
        _ => Err("expected a size such as 512M or 4G".into()),
    }
}
