//! A result laid out for people: as a table that fits, or with a line for each value.

use console::{Style, measure_text_width};
use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use itertools::Itertools;

/// A column is made no narrower than this. If the table is still too wide, it is shown vertically.
const LEAST_WIDTH: usize = 12;
/// `| `, and the space after a value.
const MARGIN: usize = 3;
const NULL: &str = "NULL";

pub(super) struct Cells {
    names: Vec<String>,
    rows: Vec<Vec<Option<String>>>,
    /// Whether NULL is drawn faint, and control characters are spelled out.
    is_on_terminal: bool,
}

impl Cells {
    /// There is at least one batch.
    pub(super) fn of(batches: &[RecordBatch], is_on_terminal: bool) -> Result<Self> {
        let shown = |text: String| match is_on_terminal && text.contains(char::is_control) {
            true => text
                .chars()
                .flat_map(|letter| {
                    if letter.is_control() && letter != '\n' { letter.escape_debug().collect() } else { vec![letter] }
                })
                .collect(),
            false => text,
        };
        let (options, mut rows) = (FormatOptions::new().with_null(NULL).with_display_error(true), vec![]);
        for batch in batches {
            let columns = batch
                .columns()
                .iter()
                .map(|column| ArrayFormatter::try_new(column, &options).map(|own| (own, column.logical_nulls())));
            let columns: Vec<_> = columns.try_collect()?;
            for row in 0..batch.num_rows() {
                let cells = columns.iter().map(|(own, nulls)| {
                    nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| shown(own.value(row).to_string()))
                });
                rows.push(cells.collect());
            }
        }
        Ok(Self {
            names: batches[0].schema().fields().iter().map(|field| shown(field.name().clone())).collect(),
            rows,
            is_on_terminal,
        })
    }

    /// A value that is too long for its column goes on in the next line. `first_row` numbers the rows of a vertical one.
    pub(super) fn as_table(&self, most_width: usize, first_row: usize) -> String {
        let widest = |column: usize| {
            let values =
                self.rows.iter().map(|row| row[column].as_deref().unwrap_or(NULL)).chain([self.names[column].as_str()]);
            values.flat_map(str::lines).map(measure_text_width).max().unwrap_or(0)
        };
        let natural = (0..self.names.len()).map(widest).collect_vec();
        let fits = |limit: &usize| natural.iter().map(|width| width.min(limit) + MARGIN).sum::<usize>() < most_width;
        let longest = natural.iter().copied().max().unwrap_or(0).min(most_width);
        let Some(limit) =
            (LEAST_WIDTH.min(longest)..=longest).rev().find(fits).or(self.rows.is_empty().then_some(longest))
        else {
            return self.as_records(most_width, first_row);
        };
        let widths = natural.iter().map(|width| limit.min(*width)).collect_vec();
        let rule = format!("+{}+\n", widths.iter().map(|width| "-".repeat(width + 2)).join("+"));
        let mut table = rule.clone();
        self.push_row(&mut table, self.names.iter().map(|name| Some(name.as_str())), &widths);
        table += &rule;
        self.rows.iter().for_each(|row| self.push_row(&mut table, row.iter().map(Option::as_deref), &widths));
        table + &rule
    }

    fn push_row<'a>(&self, table: &mut String, cells: impl Iterator<Item = Option<&'a str>>, widths: &[usize]) {
        let cells = cells.zip(widths).map(|(cell, width)| self.lines_of(cell, *width)).collect_vec();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            for (lines, width) in cells.iter().zip(widths) {
                let text = lines.get(line).map_or("", String::as_str);
                table.extend(["| ", text, &" ".repeat(width.saturating_sub(measure_text_width(text)) + 1)]);
            }
            *table += "|\n";
        }
    }

    pub(super) fn as_records(&self, most_width: usize, first_row: usize) -> String {
        let label = self.names.iter().map(|name| measure_text_width(name)).max().unwrap_or(0);
        let (room, mut records) = (most_width.saturating_sub(label + MARGIN).max(LEAST_WIDTH), String::new());
        for (row, number) in self.rows.iter().zip(first_row + 1..) {
            records += &format!("-[ row {number} ]-\n");
            for (name, cell) in self.names.iter().zip(row) {
                for (line, name) in self
                    .lines_of(cell.as_deref(), room)
                    .iter()
                    .zip([name.as_str()].into_iter().chain(std::iter::repeat("")))
                {
                    records += format!("{name}{} | {line}", " ".repeat(label - measure_text_width(name)))
                        .trim_end_matches(if line.is_empty() { ' ' } else { '\n' });
                    records.push('\n');
                }
            }
        }
        records
    }

    fn lines_of(&self, cell: Option<&str>, width: usize) -> Vec<String> {
        let Some(text) = cell else {
            return vec![Style::new().dim().force_styling(self.is_on_terminal).apply_to(NULL).to_string()];
        };
        let mut lines = vec![];
        for line in text.strip_suffix('\n').unwrap_or(text).split('\n') {
            if line.len() <= width || measure_text_width(line) <= width {
                lines.push(line.into());
                continue;
            }
            let (mut piece, mut used) = (String::new(), 0);
            for letter in line.chars() {
                let needed = measure_text_width(letter.encode_utf8(&mut [0; 4]));
                if used + needed > width {
                    lines.push(std::mem::take(&mut piece));
                    used = 0;
                }
                piece.push(letter);
                used += needed;
            }
            lines.push(piece);
        }
        lines
    }
}
