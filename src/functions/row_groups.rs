//! `row_groups('source')`

use datafusion::arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::common::ScalarValue;

use super::file_report::{FileReport, Row};
use crate::parquet::{Chunk, RowGroup};

pub(super) const REPORT: FileReport = FileReport {
    name: "row_groups",
    columns: &[
        ("file", Utf8),
        ("row_group", Int64),
        ("num_rows", Int64),
        ("num_columns", Int64),
        ("compressed_bytes", Int64),
        ("uncompressed_bytes", Int64),
        ("sort_columns", Utf8),
    ],
    rows: |file, footer| {
        Box::pin(async {
            Ok(footer.row_groups.iter().zip(1..).map(|(group, number)| row(&file.name, number, group)).collect())
        })
    },
};

fn row(file: &str, number: i64, group: &RowGroup) -> Row {
    let total = |size: fn(&Chunk) -> Option<i64>| {
        group.chunks.iter().try_fold(0i64, |total, chunk| total.checked_add(size(chunk)?))
    };
    vec![
        file.into(),
        number.into(),
        group.rows.into(),
        (group.chunks.len() as i64).into(),
        total(|chunk| chunk.compressed_bytes).into(),
        total(|chunk| chunk.uncompressed_bytes).into(),
        ScalarValue::Utf8((!group.sorted_by.is_empty()).then(|| group.sorted_by.join(", "))),
    ]
}
