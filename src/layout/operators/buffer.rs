//! An input that is read once for its statistics, and then again.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::runtime::{Parked, Parking, Share};

/// In a session's configuration: whether a plan gives the same rows in the same order each time, at little cost.
pub(crate) struct Replayable(pub(crate) fn(&Arc<dyn ExecutionPlan>) -> bool);

/// One partition of the input.
pub(super) enum Buffer {
    Kept(Vec<Parked>),
    /// A table scan gives the same rows again, which costs less than spilling them.
    Replay(Arc<dyn ExecutionPlan>, usize, Arc<TaskContext>),
}

impl Buffer {
    /// Where `observe` has parked the very same columns, it gives them back, and they are not kept twice.
    pub(super) async fn fill(
        input: Arc<dyn ExecutionPlan>,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: SpillMetrics,
        mut observe: impl FnMut(&RecordBatch) -> Result<Option<Parked>>,
    ) -> Result<Self> {
        let can_replay = context.session_config().get_extension::<Replayable>().is_some_and(|test| test.0(&input));
        let most_bytes = Share::Waiting.bytes(&context, input.properties().partitioning.partition_count());
        let mut parking = Parking::new(&context, most_bytes, metrics);
        let mut batches = input.execute(partition, Arc::clone(&context))?;
        let mut buffer = Self::Kept(vec![]);
        while let Some(batch) = batches.try_next().await? {
            let same = observe(&batch)?;
            if let (Self::Kept(kept), 1..) = (&mut buffer, batch.num_rows()) {
                match same.or_else(|| parking.in_memory(&batch)) {
                    Some(parked) => kept.push(parked),
                    None if can_replay => buffer = Self::Replay(Arc::clone(&input), partition, Arc::clone(&context)),
                    None => kept.push(parking.park(&batch)?),
                }
            }
        }
        Ok(buffer)
    }

    /// Reads the rows and frees each batch as it goes.
    pub(super) fn drain(self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        match self {
            Self::Kept(batches) => {
                Ok(stream::iter(batches).then(|parked| async move { parked.load_in_turn().await }).boxed())
            }
            Self::Replay(input, partition, context) => Ok(input.execute(partition, context)?.boxed()),
        }
    }
}
