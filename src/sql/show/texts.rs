//! Results that are all text.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::Result;

pub(super) fn texts<const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [impl Into<Option<String>>; N]>,
) -> Result<RecordBatch> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(Into::into)).collect();
    let column = |at: usize| Arc::new(rows.iter().map(|row| row[at].as_deref()).collect::<StringArray>()) as ArrayRef;
    Ok(RecordBatch::try_from_iter_with_nullable((0..N).map(|at| (names[at], column(at), true)))?)
}
