//! `verify_statistics('source')`

use std::cmp::Ordering;
use std::panic::AssertUnwindSafe;

use datafusion::arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::common::{Result, ScalarValue};
use datafusion::parquet::basic::Type as Physical;
use futures::FutureExt;

use super::column_statistics::to_text;
use super::file_report::{FileReport, Row};
use super::source::SourceFile;
use crate::iceberg::{DataFile, Datum, TableVersion, Type};
use crate::parquet::{Chunk, Column, Footer, Observed, observe_chunks, unless_corrupt};

/// The side of the data on which a minimum, and a maximum, may not lie.
const INSIDE: [Ordering; 2] = [Ordering::Greater, Ordering::Less];

pub(super) const REPORT: FileReport = FileReport {
    name: "verify_statistics",
    columns: &[
        ("file", Utf8),
        ("row_group", Int64),
        ("path", Utf8),
        ("statistic", Utf8),
        ("claimed", Utf8),
        ("actual", Utf8),
    ],
    rows: |file, footer| Box::pin(false_claims(file, footer)),
};

async fn false_claims(file: &SourceFile, footer: &Footer) -> Result<Vec<Row>> {
    let observed =
        unless_corrupt(AssertUnwindSafe(observe_chunks(&file.object, file.size, footer)).catch_unwind().await)?;
    let mut findings = Findings { file: &file.name, row_group: None, path: None, rows: vec![] };
    for (group, index, column, chunk) in footer.chunks() {
        (findings.row_group, findings.path) = (Some(group as i64 + 1), Some(column.path.as_str()));
        findings.count("num_rows", footer.row_groups[group].rows, observed[group][index].rows);
        findings.chunk(column, chunk, &observed[group][index]);
    }
    if let Some((table, entry)) = &file.entry {
        (findings.row_group, findings.path) = (None, None);
        findings.count(
            "record_count",
            Some(entry.record_count as i64),
            observed.iter().filter_map(|group| group.first()).map(|chunk| chunk.rows).sum(),
        );
        for (index, column) in footer.columns.iter().enumerate() {
            let mut whole = Observed::default();
            observed.iter().for_each(|group| whole.absorb(&group[index], column));
            findings.path = Some(&column.path);
            findings.manifest(table, entry, column, &whole)?;
        }
    }
    Ok(findings.rows)
}

struct Findings<'a> {
    file: &'a str,
    /// `None` for a manifest's claims.
    row_group: Option<i64>,
    path: Option<&'a str>,
    rows: Vec<Row>,
}

impl Findings<'_> {
    fn chunk(&mut self, column: &Column, claims: &Chunk, actual: &Observed) {
        self.count("num_values", claims.values, actual.values);
        self.count("null_count", claims.nulls, actual.nulls);
        self.count("distinct_count", claims.distinct, actual.distinct.as_ref().map_or(0, |values| values.len() as i64));
        for (side, statistic) in ["min", "max"].into_iter().enumerate() {
            let (Some(claimed), Some(actual)) = (&claims.bounds[side].bytes, &actual.bounds[side]) else { continue };
            let is_false = match column.compare(claimed, actual) {
                Some(order) => order == INSIDE[side] || (order.is_ne() && claims.bounds[side].is_exact == Some(true)),
                // Readers must ignore a NaN bound. Bytes that are no value are false.
                None => !column.is_nan(claimed),
            };
            if is_false {
                let text = |bytes: &Vec<u8>| {
                    to_text(&column.physical_value(bytes).unwrap_or(ScalarValue::Binary(Some(bytes.clone()))))
                };
                self.add(statistic, text(claimed), text(actual));
            }
        }
    }

    fn manifest(&mut self, table: &TableVersion, entry: &DataFile, column: &Column, actual: &Observed) -> Result<()> {
        let mapping =
            if column.field_id.is_none() { table.metadata.name_mapping()?.unwrap_or_default() } else { vec![] };
        let id =
            column.field_id.or_else(|| mapping.iter().find(|mapped| mapped.names.contains(&column.path))?.field_id);
        let Some((claims, of)) = id.and_then(|id| entry.metrics.get(&id).zip(table.metadata.type_of(id))) else {
            return Ok(());
        };
        self.count("value_count", claims.values, actual.values);
        self.count("null_value_count", claims.nulls, actual.nulls);
        self.count("nan_value_count", claims.nans, actual.nans);
        for (side, (statistic, claimed)) in
            [("lower_bound", &claims.lower), ("upper_bound", &claims.upper)].into_iter().enumerate()
        {
            let claimed = claimed.as_ref().and_then(|bytes| Datum::from_bytes(bytes, &of));
            let actual =
                actual.bounds[side].as_ref().and_then(|bytes| Datum::from_parquet(bytes, column.physical, &of));
            if let (Some(claimed), Some(actual)) = (claimed, actual)
                && claimed.compare(&actual) == Some(INSIDE[side])
                && of != Type::Uuid
                && column.physical != Physical::INT96
            {
                let text = |value: &Datum| to_text(&value.to_scalar(&of.to_arrow()).ok()?);
                self.add(statistic, text(&claimed), text(&actual));
            }
        }
        Ok(())
    }

    fn count(&mut self, statistic: &str, claimed: Option<i64>, actual: i64) {
        if let Some(claimed) = claimed.filter(|claimed| *claimed != actual) {
            self.add(statistic, Some(claimed.to_string()), Some(actual.to_string()));
        }
    }

    fn add(&mut self, statistic: &str, claimed: Option<String>, actual: Option<String>) {
        let (claimed, actual) = (ScalarValue::Utf8(claimed), ScalarValue::Utf8(actual));
        self.rows.push(vec![
            self.file.into(),
            self.row_group.into(),
            self.path.into(),
            statistic.into(),
            claimed,
            actual,
        ]);
    }
}
