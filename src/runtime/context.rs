//! A task's context with other settings.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;

use super::batches::usual_row_size;
use super::memory::Share;

/// About so many batches of each partition are between operators at a time.
const BATCHES_UNDER_WAY: usize = 4;
const FEWEST_BATCH_ROWS: usize = 256;

pub(crate) fn reconfigured(
    context: &TaskContext,
    change: impl FnOnce(SessionConfig) -> SessionConfig,
) -> Arc<TaskContext> {
    Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        change(context.session_config().clone()),
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        context.runtime_env(),
    ))
}

/// The most bytes that a batch should have. No pool counts those that are under way.
pub(crate) fn most_batch_bytes(context: &TaskContext) -> usize {
    Share::Routing.bytes(context, context.session_config().target_partitions() * BATCHES_UNDER_WAY)
}

/// With smaller batches, if the memory limit is small for rows as wide as these.
pub(crate) fn fitted_to(context: Arc<TaskContext>, rows: &Schema) -> Arc<TaskContext> {
    match (most_batch_bytes(&context) / usual_row_size(rows).max(1)).max(FEWEST_BATCH_ROWS) {
        rows if rows < context.session_config().batch_size() => {
            reconfigured(&context, |config| config.with_batch_size(rows))
        }
        _ => context,
    }
}
