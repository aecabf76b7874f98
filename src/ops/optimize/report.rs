//! What an OPTIMIZE says of its work.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;

use super::selection::RewriteReason;
use crate::ops::one_shot::counts_schema;

/// What an OPTIMIZE has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct OptimizeReport {
    /// The data files that were in the table before, and no longer are.
    pub files_removed: u64,
    /// The data files that have taken their place.
    pub files_added: u64,
    /// The rows that were written.
    pub rows_rewritten: u64,
    /// The size of the files that were read and replaced.
    pub bytes_rewritten: u64,
    /// The snapshots that it made, one for each step.
    pub commits: usize,
}

/// A file that an OPTIMIZE would rewrite.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct PickedFile {
    /// Its path or URL.
    pub location: String,
    /// Its size.
    pub bytes: u64,
    /// Why it is picked.
    pub reason: RewriteReason,
}

pub(super) fn result_schema(is_dry_run: bool) -> SchemaRef {
    if !is_dry_run {
        return counts_schema(&["files_removed", "files_added", "rows_rewritten", "bytes_rewritten"]);
    }
    let columns = [("file", DataType::Utf8), ("bytes", DataType::UInt64), ("reason", DataType::Utf8)];
    Arc::new(Schema::new(columns.map(|(name, of)| Field::new(name, of, false)).to_vec()))
}

pub(super) fn listing(files: &[PickedFile]) -> Result<RecordBatch> {
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(files.iter().map(|file| &file.location))),
        Arc::new(UInt64Array::from_iter_values(files.iter().map(|file| file.bytes))),
        Arc::new(StringArray::from_iter_values(files.iter().map(|file| file.reason.to_string()))),
    ];
    Ok(RecordBatch::try_new(result_schema(true), columns)?)
}
