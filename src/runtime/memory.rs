//! How a statement divides the memory pool between its stages.

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};

/// Less than this is not worth a writer of its own.
const BYTES_PER_WORKER: usize = 96 << 20;

/// The stages run at once and cannot ask each other for memory, so each keeps to a share.
#[derive(Clone, Copy)]
pub(crate) enum Share {
    /// Rows that wait for the next stage, and spill.
    Waiting,
    Samples,
    /// Rows on their way into buckets.
    Routing,
    /// Ranges that are being sorted.
    Sorting,
    /// The hash tables of joins.
    Joining,
    /// Row groups that are being encoded.
    Encoding,
    /// Remote files that are read ahead, or still being sent.
    Fetching,
    /// The keys of equality deletes.
    DeletedKeys,
}

impl Share {
    /// The bytes for one of `workers`.
    pub(crate) fn bytes(self, context: &TaskContext, workers: usize) -> usize {
        let divisor = match self {
            Self::Joining => 4,
            Self::Waiting => 6,
            Self::Samples | Self::Fetching | Self::DeletedKeys => 16,
            Self::Routing | Self::Sorting | Self::Encoding => 8,
        };
        limit(context).map_or(usize::MAX / 4, |limit| limit / divisor / workers.max(1))
    }
}

pub(crate) fn limit(context: &TaskContext) -> Option<usize> {
    match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => Some(limit),
        _ => None,
    }
}

/// In the configuration of a write whose writers have memory of their own, on other machines.
pub(crate) struct WritersAreRemote;

/// How many files are written at once.
pub(crate) fn writer_count(context: &TaskContext) -> usize {
    if context.session_config().get_extension::<WritersAreRemote>().is_some() {
        return context.session_config().target_partitions();
    }
    context
        .session_config()
        .target_partitions()
        .min(limit(context).map_or(usize::MAX, |limit| limit / BYTES_PER_WORKER))
        .max(1)
}

/// Not marked as spilling: a fair pool would give such a consumer less than its share.
pub(crate) fn reserve(context: &TaskContext, name: &str) -> MemoryReservation {
    MemoryConsumer::new(name).register(context.memory_pool())
}

/// Sizes a reservation that the work cannot do without.
pub(crate) fn require(reservation: &MemoryReservation, bytes: usize) -> Result<()> {
    reservation.try_resize(bytes).map_err(|error| match error {
        DataFusionError::ResourcesExhausted(details) => {
            let name = reservation.consumer().name();
            DataFusionError::ResourcesExhausted(format!(
                "the memory limit is too small for {name}; raise it. {details}"
            ))
        }
        other => other,
    })
}
