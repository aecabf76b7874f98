//! The column metrics of a file that is being written.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Float32Type, Float64Type};
use datafusion::common::Result;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::arrow_types::column_at;
use super::data_file::ColumnMetrics;
use super::datum::Datum;
use super::file_format::{FileFormat, MetricsMode};
use super::schema::{FieldId, Type};
use super::transform::first_chars;

/// Counts NaNs, which a Parquet footer does not. The rest comes from the footer.
pub(crate) struct MetricsCollector {
    nans: Vec<i64>,
}

impl MetricsCollector {
    pub(crate) fn new(format: &FileFormat) -> Self {
        Self { nans: vec![0; format.tracked.len()] }
    }

    pub(crate) fn observe(&mut self, format: &FileFormat, batch: &RecordBatch) -> Result<()> {
        for (column, nans) in format.tracked.iter().zip(&mut self.nans) {
            if column.path.field.field_type.is_floating() {
                let values = column_at(batch, &column.path.indexes)?;
                let count = match values.as_primitive_opt::<Float64Type>() {
                    Some(doubles) if doubles.null_count() == 0 => {
                        doubles.values().iter().filter(|v| v.is_nan()).count()
                    }
                    Some(doubles) => doubles.iter().flatten().filter(|value| value.is_nan()).count(),
                    None => {
                        values.as_primitive::<Float32Type>().iter().flatten().filter(|value| value.is_nan()).count()
                    }
                };
                *nans += count as i64;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(
        &self,
        format: &FileFormat,
        row_groups: &[RowGroupMetaData],
    ) -> BTreeMap<FieldId, ColumnMetrics> {
        let columns = format.tracked.iter().zip(&self.nans).filter(|(column, _)| column.mode != MetricsMode::None);
        let metrics = columns.map(|(column, nans)| {
            let of = &column.path.field.field_type;
            let chunks = row_groups.iter().map(|group| group.column(column.leaf));
            let nulls = chunks.clone().map(|chunk| Some(chunk.statistics()?.null_count_opt()? as i64)).sum();
            let (lower, upper) = match bounds(chunks.clone(), of).filter(|_| *of != Type::Uuid) {
                Some((lower, upper)) => cut(lower.to_bytes(of), upper.to_bytes(of), of, column.mode),
                None => (None, None),
            };
            let size = Some(chunks.clone().map(ColumnChunkMetaData::compressed_size).sum());
            let values = Some(chunks.map(ColumnChunkMetaData::num_values).sum());
            let nans = of.is_floating().then_some(*nans);
            (column.path.field.id, ColumnMetrics { size, values, nulls, nans, lower, upper })
        });
        metrics.collect()
    }
}

/// `None` unless every chunk that has a value has bounds.
pub(super) fn bounds<'a>(chunks: impl Iterator<Item = &'a ColumnChunkMetaData>, of: &Type) -> Option<(Datum, Datum)> {
    let (mut lowers, mut uppers) = (vec![], vec![]);
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() != Some(chunk.num_values() as u64) {
            let decode = |bytes| Datum::from_parquet(bytes, chunk.column_type(), of).filter(|bound| !bound.is_nan());
            lowers.push(decode(statistics.min_bytes_opt()?)?);
            uppers.push(decode(statistics.max_bytes_opt()?)?);
        }
    }
    lowers.into_iter().min_by(Datum::total_cmp).zip(uppers.into_iter().max_by(Datum::total_cmp))
}

pub(super) fn cut(lower: Vec<u8>, upper: Vec<u8>, of: &Type, mode: MetricsMode) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
    match (mode, of) {
        (MetricsMode::None | MetricsMode::Counts, _) => (None, None),
        (MetricsMode::Truncate(length), Type::String) => {
            let (lower, upper) = (String::from_utf8_lossy(&lower), String::from_utf8_lossy(&upper));
            let next = |c: char| (c..=char::MAX).nth(1);
            let upper = cut_upper(upper.chars().collect(), length, next);
            (Some(first_chars(&lower, length).into()), upper.map(|chars| String::from_iter(chars).into()))
        }
        (MetricsMode::Truncate(length), Type::Binary) => {
            (Some(lower[..length.min(lower.len())].into()), cut_upper(upper, length, |byte| byte.checked_add(1)))
        }
        // Readers take a fixed-length bound for a value, so one that the footer cut is no use.
        (_, Type::Fixed(length)) if lower.len().min(upper.len()) != *length as usize => (None, None),
        _ => (Some(lower), Some(upper)),
    }
}

/// The shortest prefix, with its last item raised, that is above `value`.
fn cut_upper<T: Copy>(mut value: Vec<T>, length: usize, next: impl Fn(T) -> Option<T>) -> Option<Vec<T>> {
    if value.len() <= length {
        return Some(value);
    }
    value.truncate(length);
    loop {
        if let Some(raised) = next(value.pop()?) {
            value.push(raised);
            return Some(value);
        }
    }
}
