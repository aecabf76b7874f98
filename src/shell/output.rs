//! The formats of results, and the text of those that programs read.

use std::sync::Arc;

use clap::ValueEnum;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::json::writer::{JsonArray, JsonFormat, LineDelimited};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::{csv, json};
use datafusion::common::{Result, internal_err};

use super::map_keys::TextKeys;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Table,
    Vertical,
    Csv,
    Tsv,
    Json,
    NdJson,
}

impl Format {
    /// `batches` start with an empty one, which carries the schema.
    pub(super) fn render(self, batches: &[RecordBatch], is_first: bool, is_last: bool) -> Result<Vec<u8>> {
        let has_rows = batches.iter().any(|batch| batch.num_rows() > 0);
        Ok(match self {
            Self::Table | Self::Vertical => return internal_err!("this format is for people"),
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
