//! A memory limit that even the model's small tables exceed.

use std::fmt;

use datafusion_serac::datafusion::common::Result;
use datafusion_serac::datafusion::execution::memory_pool::{
    MemoryLimit, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};

/// States a limit, from which Serac takes its shares and past which it spills, but refuses nothing: a join or a
/// Parquet writer cannot work in a few kilobytes. `api/memory.rs` tests limits that are enforced.
#[derive(Debug)]
pub(super) struct LenientPool {
    limit: usize,
    pool: UnboundedMemoryPool,
}

impl LenientPool {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, pool: UnboundedMemoryPool::default() }
    }
}

impl MemoryPool for LenientPool {
    fn name(&self) -> &str {
        "lenient"
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.pool.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.pool.try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for LenientPool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "lenient({} bytes)", self.limit)
    }
}
