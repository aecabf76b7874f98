//! Printing results.

use std::io::{Write, stdout};
use std::sync::Arc;

use clap::ValueEnum;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::json::writer::{JsonArray, JsonFormat, LineDelimited};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches_with_schema;
use datafusion::arrow::{csv, json};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::map_keys::TextKeys;
use super::status::Status;

/// A longer result is printed as several tables, so that it need not fit in memory.
const ROWS_PER_TABLE: usize = 10_000;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    NdJson,
}

impl Format {
    /// Returns the number of rows, if the statement has a result.
    pub(super) async fn print(self, mut batches: SendableRecordBatchStream, status: &Status) -> Result<Option<usize>> {
        let schema = batches.schema();
        let (mut printed, mut waiting) = (0, Vec::new());
        loop {
            let batch = batches.try_next().await?;
            let is_last = batch.is_none();
            waiting.extend(batch);
            let rows: usize = waiting.iter().map(RecordBatch::num_rows).sum();
            let is_due = is_last || rows >= if matches!(self, Self::Table) { ROWS_PER_TABLE } else { 1 };
            if is_due && !schema.fields().is_empty() {
                status.hide();
                waiting.insert(0, RecordBatch::new_empty(schema.clone()));
                stdout().write_all(&self.render(&std::mem::take(&mut waiting), printed == 0, is_last)?)?;
                printed += rows;
            }
            if is_last {
                stdout().flush()?;
                return Ok((!schema.fields().is_empty()).then_some(printed));
            }
        }
    }

    /// `batches` start with an empty one, which carries the schema.
    fn render(self, batches: &[RecordBatch], is_first: bool, is_last: bool) -> Result<Vec<u8>> {
        let has_rows = batches.iter().any(|batch| batch.num_rows() > 0);
        Ok(match self {
            Self::Table if has_rows || is_first => {
                format!("{}\n", pretty_format_batches_with_schema(batches[0].schema(), batches)?).into()
            }
            Self::Table => vec![],
            Self::Csv => separated(batches, b',', is_first)?,
            Self::Tsv => separated(batches, b'\t', is_first)?,
            Self::NdJson => to_json::<LineDelimited>(batches)?,
            Self::Json => {
                let array = to_json::<JsonArray>(batches)?;
                let items = if has_rows { &array[1..array.len() - 1] } else { &[] };
                let before = if is_first {
                    "["
                } else if has_rows {
                    ","
                } else {
                    ""
                };
                [before.as_bytes(), items, if is_last { b"]\n" } else { b"" }].concat()
            }
        })
    }
}

fn separated(batches: &[RecordBatch], separator: u8, with_header: bool) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().with_delimiter(separator).with_header(with_header).build(Vec::new());
    for batch in batches {
        let flattened = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
            Ok((field.name(), if column.data_type().is_nested() { as_text(column)? } else { column.clone() }))
        });
        writer.write(&RecordBatch::try_from_iter(flattened.collect::<Result<Vec<_>>>()?)?)?;
    }
    Ok(writer.into_inner())
}

/// CSV has no lists, structs or maps, so they are written as a table shows them.
fn as_text(column: &ArrayRef) -> Result<ArrayRef> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?;
    Ok(Arc::new(
        (0..column.len())
            .map(|row| column.is_valid(row).then(|| formatter.value(row).to_string()))
            .collect::<StringArray>(),
    ))
}

fn to_json<F: JsonFormat>(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let builder = json::WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(TextKeys));
    let mut writer = builder.build::<_, F>(Vec::new());
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish()?;
    Ok(writer.into_inner())
}
