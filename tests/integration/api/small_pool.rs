//! A runtime with a memory limit, whose use of memory and disk can be seen.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool, PeakRecordingPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;
use tempfile::TempDir;

use super::inputs::BATCH_ROWS;
use crate::support::Lake;

pub(super) const MIB: usize = 1 << 20;

pub(super) struct SmallPool {
    pub(super) pool: Arc<PeakRecordingPool>,
    pub(super) runtime: Arc<RuntimeEnv>,
    spill_folder: TempDir,
}

impl SmallPool {
    pub(super) fn of(bytes: usize) -> Result<Self> {
        let pool = Arc::new(PeakRecordingPool::new(Arc::new(GreedyMemoryPool::new(bytes))));
        let spill_folder = TempDir::new()?;
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).with_temp_file_path(spill_folder.path());
        Ok(Self { pool, runtime: runtime.build_arc()?, spill_folder })
    }

    pub(super) fn config() -> SessionConfig {
        SessionConfig::new().with_target_partitions(2).with_batch_size(BATCH_ROWS)
    }

    pub(super) fn lake(&self) -> Lake {
        Lake::with(Self::config(), Arc::clone(&self.runtime))
    }

    pub(super) fn spill_files(&self) -> usize {
        files_below(self.spill_folder.path()).len()
    }

    /// For a single-threaded runtime, where yielding lets cancelled tasks drop what they hold.
    pub(super) async fn assert_all_is_freed(&self) {
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        assert_eq!((self.pool.reserved(), self.spill_files()), (0, 0), "reserved bytes and temporary files");
    }
}

/// In order of their paths.
pub(super) fn files_below(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else { return vec![path.into()] };
    let mut files: Vec<_> = entries.flatten().flat_map(|entry| files_below(&entry.path())).collect();
    files.sort();
    files
}
