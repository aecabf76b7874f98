//! `verify_statistics('source')`

use std::panic::AssertUnwindSafe;

use datafusion::arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::common::{Result, ScalarValue};
use datafusion::parquet::basic::Type as Physical;
use futures::FutureExt;

use super::column_statistics::to_text;
use super::file_report::{FileReport, Row};
use super::source::SourceFile;
use crate::iceberg::{DataFile, Datum, TableVersion, Type};
use crate::parquet::{Column, FalseClaim, Footer, INSIDE, Observed, false_claims, observe_chunks, unless_corrupt};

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
    rows: |file, footer| Box::pin(verify(file, footer)),
};

async fn verify(file: &SourceFile, footer: &Footer) -> Result<Vec<Row>> {
    let observed =
        unless_corrupt(AssertUnwindSafe(observe_chunks(&file.object, file.size, footer)).catch_unwind().await)?;
    let mut findings = Findings { file: &file.name, row_group: None, path: None, rows: vec![] };
    for (group, index, column, chunk) in footer.chunks() {
        (findings.row_group, findings.path) = (Some(group as i64 + 1), Some(column.path.as_str()));
        for claim in false_claims(column, footer.row_groups[group].rows, chunk, &observed[group][index]) {
            findings.in_chunk(column, claim);
        }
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
    fn in_chunk(&mut self, column: &Column, claim: FalseClaim) {
        let text =
            |bytes: &[u8]| to_text(&column.physical_value(bytes).unwrap_or(ScalarValue::Binary(Some(bytes.into()))));
        match claim {
            FalseClaim::Count(statistic, claimed, actual) => self.count(statistic, Some(claimed), actual),
            FalseClaim::Bound(statistic, claimed, actual) => self.add(statistic, text(claimed), text(actual)),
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
            // A manifest has microseconds.
            let actual = match actual {
                Some(Datum::Long(ms)) if column.is_timestamp_in_milliseconds() => ms.checked_mul(1000).map(Datum::Long),
                other => other,
            };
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
