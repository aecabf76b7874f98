//! Columns and values as DataFusion's test files spell them.

use bigdecimal::BigDecimal;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, config};
use itertools::Itertools;
use sqllogictest::ColumnType;

const FLOAT_PLACES: i64 = 12;

/// A letter after `query`: `B`oolean, `I`nteger, `R` for other numbers, `T`ext, `D`ate or time, `P` for a timestamp,
/// and `?` for the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnKind(char);

impl ColumnType for ColumnKind {
    fn from_char(letter: char) -> Option<Self> {
        Some(Self(if "BIRTDP".contains(letter) { letter } else { '?' }))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

pub(super) fn kinds(rows: &RecordBatch) -> Vec<ColumnKind> {
    let letter = |of: &DataType| match of {
        DataType::Boolean => 'B',
        DataType::Date32 | DataType::Date64 | DataType::Time32(_) | DataType::Time64(_) => 'D',
        DataType::Timestamp(..) => 'P',
        DataType::Dictionary(_, values) if values.is_string() => 'T',
        _ if of.is_string() => 'T',
        _ if of.is_integer() => 'I',
        _ if of.is_numeric() => 'R',
        _ => '?',
    };
    rows.columns().iter().map(|column| ColumnKind(letter(column.data_type()))).collect()
}

pub(super) fn as_text(rows: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let mut columns: Vec<_> = rows.columns().iter().map(|column| cells(column).map(Vec::into_iter)).try_collect()?;
    let rows = (0..rows.num_rows()).map(|_| columns.iter_mut().filter_map(Iterator::next).collect_vec());
    Ok(rows.flat_map(with_numbered_lines).collect())
}

fn cells(column: &ArrayRef) -> Result<Vec<String>> {
    match column.data_type() {
        DataType::Dictionary(_, values) => return cells(&cast(column, values)?),
        DataType::RunEndEncoded(_, values) => return cells(&cast(column, values.data_type())?),
        _ => {}
    }
    let settings = config::FormatOptions { null: "NULL".into(), ..Default::default() };
    let (formatter, of) = (ArrayFormatter::try_new(column, &FormatOptions::try_from(&settings)?)?, column.data_type());
    let cell = |row| {
        let text = formatter.value(row).try_to_string()?;
        Ok(match text.as_str() {
            _ if column.is_null(row) => text,
            "" if of.is_string() => "(empty)".into(),
            _ if of.is_string() => text.trim_end_matches('\n').replace('\0', r"\0"),
            "inf" | "-inf" if of.is_floating() => text.replace("inf", "Infinity"),
            _ if (of.is_floating() || of.is_decimal())
                && let Ok(number) = text.parse::<BigDecimal>() =>
            {
                if of.is_floating() { number.round(FLOAT_PLACES) } else { number }.normalized().to_plain_string()
            }
            _ => text,
        })
    };
    (0..column.len()).map(cell).collect()
}

/// A last value of several lines, such as a plan, follows its row. Dashes keep the indents, which files ignore.
fn with_numbered_lines(mut row: Vec<String>) -> Vec<Vec<String>> {
    let Some(text) = row.pop_if(|last| last.contains('\n')) else { return vec![row] };
    let lines = text.split('\n').zip(1..).map(|(line, number)| {
        let words = line.trim_start();
        vec![format!("{number:02}){}{words}", "-".repeat(line.len() - words.len()))]
    });
    [row].into_iter().chain(lines).collect()
}
