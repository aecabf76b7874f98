//! How many rows fill a file, found by encoding some.

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::row::Rows;
use datafusion::common::Result;

use super::spec::OfRows;
use crate::layout::keys::row_order;
use crate::runtime::data_size;

const MOST_TRIALS: usize = 4;
/// A trial of small files encodes several, from all over the order, with up to this many rows.
const ROWS_PER_TRIAL: usize = 20_000;
const MOST_FILES_PER_TRIAL: usize = 8;

/// `keys` give the order in which the rows of `sample` would be written, which decides how well
/// they compress.
pub(super) fn rows_per_file(
    sample: &RecordBatch,
    keys: &Rows,
    encoded_size: &OfRows<usize>,
    target: u64,
) -> Result<f64> {
    let order = UInt32Array::from(row_order(keys));
    let mean_size = |rows: usize| -> Result<f64> {
        let files = (ROWS_PER_TRIAL.min(order.len()) / rows).clamp(1, MOST_FILES_PER_TRIAL);
        let starts = (0..files).map(|file| (order.len() - rows) * (2 * file + 1) / (2 * files));
        let sizes = starts.map(|start| encoded_size(&take_record_batch(sample, &order.slice(start, rows))?));
        Ok(sizes.sum::<Result<usize>>()? as f64 / files as f64)
    };
    // A target below the size of a footer cannot be met, and must not give one file a row.
    let overhead = mean_size(1)?;
    let budget = (target as f64 - overhead).max(target as f64 / 2.0);
    let mut estimate = 3.0 * budget * sample.num_rows() as f64 / data_size(sample).max(1) as f64;
    let mut tried = 0;
    for _ in 0..MOST_TRIALS {
        let rows = (estimate as usize).clamp(order.len().min(2), order.len());
        if rows.abs_diff(tried) <= rows / 20 {
            break;
        }
        (tried, estimate) = (rows, budget * rows as f64 / (mean_size(rows)? - overhead).max(1.0));
    }
    Ok(estimate.max(1.0))
}
