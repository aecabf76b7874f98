//! Keys with their weights.

use datafusion::arrow::array::ArrayRef;

/// Distinct keys, as columns, with weights that sum to the number of rows.
#[derive(Clone)]
pub(crate) struct Entries {
    pub(crate) keys: Vec<ArrayRef>,
    pub(crate) weights: Vec<u64>,
}
