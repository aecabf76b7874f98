//! `column_chunks('source')`

use datafusion::arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use datafusion::common::ScalarValue;

use super::file_report::{FileReport, Row};
use crate::parquet::{Chunk, Column};

pub(super) const REPORT: FileReport = FileReport {
    name: "column_chunks",
    columns: &[
        ("file", Utf8),
        ("row_group", Int64),
        ("column", Int64),
        ("path", Utf8),
        ("physical_type", Utf8),
        ("num_values", Int64),
        ("codec", Utf8),
        ("encodings", Utf8),
        ("compressed_bytes", Int64),
        ("uncompressed_bytes", Int64),
        ("has_column_index", Boolean),
        ("has_offset_index", Boolean),
        ("has_bloom_filter", Boolean),
    ],
    rows: |file, footer| Box::pin(async { Ok(footer.chunks().map(|chunk| row(&file.name, chunk)).collect()) }),
};

fn row(file: &str, (row_group, index, column, chunk): (usize, usize, &Column, &Chunk)) -> Row {
    vec![
        file.into(),
        (row_group as i64 + 1).into(),
        (index as i64 + 1).into(),
        column.path.as_str().into(),
        column.physical.to_string().into(),
        chunk.values.into(),
        ScalarValue::Utf8(chunk.codec.clone()),
        chunk.encodings.join(", ").into(),
        chunk.compressed_bytes.into(),
        chunk.uncompressed_bytes.into(),
        chunk.has_column_index.into(),
        chunk.has_offset_index.into(),
        chunk.has_bloom_filter.into(),
    ]
}
