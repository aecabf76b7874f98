//! `column_statistics('source')`

use datafusion::arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, ScalarValue};
use datafusion::prelude::SessionContext;

use super::file_report::{FileReport, Row};
use super::source::parquet_files;
use crate::parquet::{Bound, Column, Footer};
use crate::runtime::unreadable;

/// What a Parquet footer claims about one column chunk.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChunkStatistics {
    /// The file's location.
    pub file: String,
    /// The row group's number, from 1.
    pub row_group: usize,
    /// The physical column's number, from 1.
    pub column: usize,
    /// The column's whole, dotted path.
    pub path: String,
    /// Parquet's name for the stored type.
    pub physical_type: String,
    /// The number of values, NULLs included.
    pub num_values: Option<i64>,
    /// `None` if the writer recorded none.
    pub null_count: Option<i64>,
    /// `None` if the writer recorded none.
    pub distinct_count: Option<i64>,
    /// `None` if it is absent, undecodable or of the wrong width.
    pub min: Option<ChunkBound>,
    /// `None` if it is absent, undecodable or of the wrong width.
    pub max: Option<ChunkBound>,
}

/// The least or greatest value that a footer claims for a column chunk.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChunkBound {
    /// The value as it is stored: a timestamp is an integer, and a decimal is not scaled.
    pub physical: ScalarValue,
    /// The value as the column's annotation reads it.
    pub logical: Option<ScalarValue>,
    /// Whether it is a value of the chunk, and was not cut short. `None` if the writer did not say.
    pub is_exact: Option<bool>,
}

/// Reads the footers of a Parquet file, folder, glob, URL or table.
pub async fn column_statistics(context: &SessionContext, source: &str) -> Result<Vec<ChunkStatistics>> {
    let mut all = Vec::new();
    for file in parquet_files(&context.state(), source).await? {
        all.extend(chunks(&file.name, &Footer::read(&file.object, file.size).await.map_err(unreadable(&file.name))?));
    }
    Ok(all)
}

pub(super) const REPORT: FileReport = FileReport {
    name: "column_statistics",
    columns: &[
        ("file", Utf8),
        ("row_group", Int64),
        ("column", Int64),
        ("path", Utf8),
        ("physical_type", Utf8),
        ("num_values", Int64),
        ("null_count", Int64),
        ("distinct_count", Int64),
        ("min", Utf8),
        ("max", Utf8),
        ("min_logical", Utf8),
        ("max_logical", Utf8),
        ("min_is_exact", Boolean),
        ("max_is_exact", Boolean),
    ],
    rows: |file, footer| Box::pin(async { Ok(chunks(&file.name, footer).into_iter().map(row).collect()) }),
};

fn chunks(file: &str, footer: &Footer) -> Vec<ChunkStatistics> {
    let bound = |column: &Column, bound: &Bound| {
        let bytes = bound.bytes.as_ref()?;
        Some(ChunkBound {
            physical: column.physical_value(bytes)?,
            logical: column.logical_value(bytes),
            is_exact: bound.is_exact,
        })
    };
    let statistics = footer.chunks().map(|(row_group, index, column, chunk)| ChunkStatistics {
        file: file.into(),
        row_group: row_group + 1,
        column: index + 1,
        path: column.path.clone(),
        physical_type: column.physical.to_string(),
        num_values: chunk.values,
        null_count: chunk.nulls,
        distinct_count: chunk.distinct,
        min: bound(column, &chunk.bounds[0]),
        max: bound(column, &chunk.bounds[1]),
    });
    statistics.collect()
}

fn row(chunk: ChunkStatistics) -> Row {
    let bounds = [chunk.min.as_ref(), chunk.max.as_ref()];
    let mut row = vec![
        chunk.file.into(),
        (chunk.row_group as i64).into(),
        (chunk.column as i64).into(),
        chunk.path.into(),
        chunk.physical_type.into(),
    ];
    row.extend([chunk.num_values, chunk.null_count, chunk.distinct_count].map(ScalarValue::Int64));
    row.extend(bounds.map(|bound| ScalarValue::Utf8(bound.and_then(|bound| to_text(&bound.physical)))));
    row.extend(bounds.map(|bound| ScalarValue::Utf8(bound.and_then(|bound| to_text(bound.logical.as_ref()?)))));
    row.extend(bounds.map(|bound| ScalarValue::Boolean(bound.and_then(|bound| bound.is_exact))));
    row
}

/// `None` for a date or time beyond the calendar.
pub(super) fn to_text(value: &ScalarValue) -> Option<String> {
    match value {
        ScalarValue::Binary(Some(bytes)) | ScalarValue::FixedSizeBinary(_, Some(bytes)) => {
            Some(format!("0x{}", hex::encode(bytes)))
        }
        _ => {
            ArrayFormatter::try_new(&value.to_array().ok()?, &FormatOptions::new()).ok()?.value(0).try_to_string().ok()
        }
    }
}
