//! What the reading of any text needs.

use std::future::poll_fn;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions::core::coalesce;

use crate::planner::{CHOSEN_UTC, WithoutInferredKeys, lenient_coalesce, long_number};

const STACK_PER_BYTE: usize = 4 << 10;
/// Views are planned inside each other.
const LEAST_STACK: usize = 512 << 10;
const MOST_STACK: usize = 64 << 20;

/// The syntax tree is copied and freed by recursion, and can be about as deep as its text is long.
pub(super) async fn with_stack_for<T>(text_bytes: usize, work: impl Future<Output = T>) -> T {
    let (stack, mut work) = (text_bytes.saturating_mul(STACK_PER_BYTE).clamp(LEAST_STACK, MOST_STACK), Box::pin(work));
    poll_fn(|waker| stacker::maybe_grow(stack, MOST_STACK, || work.as_mut().poll(waker))).await
}

/// The statement's own copy of the session, whose planner reads SQL as Serac does.
pub(super) fn with_own_reading(mut state: SessionState) -> Result<SessionState> {
    if state.register_udf(long_number().into())?.is_some() {
        return Ok(state);
    }
    state.register_relation_planner(Arc::new(WithoutInferredKeys::default()))?;
    if state.udf("coalesce").is_ok_and(|function| function == coalesce()) {
        state.register_udf(lenient_coalesce().into())?;
    }
    let options = state.config_mut().options_mut();
    // Without one, TIMESTAMPTZ would have no zone.
    options.execution.time_zone.get_or_insert_with(|| CHOSEN_UTC.into());
    // A LIMIT around a sorted subquery would get any rows.
    options.sql_parser.enable_subquery_sort_elimination = false;
    Ok(state)
}
