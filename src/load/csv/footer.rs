//! A last row that is the total of the others.

use csv::StringRecord;
use datafusion::common::Result;
use itertools::Itertools;

use super::layout::{Layout, is_blank, is_typed};
use super::rows::{Footer, Rows};
use crate::load::options::FileOptions;
use crate::load::spellings::{Reading, in_standard_form};
use crate::load::text::TextFile;

const LABELS: [&str; 11] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtsumme", "totale", "totaal", "合计", "合計"];
/// A sum may have been made before its parts were rounded.
const TOLERANCE: f64 = 0.0101;

pub(super) fn footer_of(options: &FileOptions) -> Footer {
    options.skip_footer.map_or(Footer::IfTotal(is_total), Footer::Rows)
}

/// `None` if the row does not look like one. It is one if a number in it adds up, or its label is in a column of numbers or dates.
fn is_total(file: &TextFile, layout: &Layout, options: &FileOptions, last: &StringRecord) -> Result<Option<bool>> {
    let mut cells = last.iter().enumerate().filter(|(_, value)| !is_blank(value));
    let is_label = |value: &str| LABELS.contains(&value.trim().trim_end_matches(':').to_lowercase().as_str());
    let Some((label, _)) = cells.next().filter(|(_, value)| is_label(value)) else { return Ok(None) };
    let cells = cells.collect_vec();
    if cells.is_empty() || !cells.iter().all(|(_, value)| is_typed(value, options)) {
        return Ok(None);
    }
    let number = |value: &str, reading| in_standard_form(value, reading, options)?.text.parse::<f64>().ok();
    let claims = cells.iter().cartesian_product([Reading::American, Reading::European]);
    let mut rests = claims
        .filter_map(|((column, value), reading)| Some((*column, reading, number(value, reading)?, 0.0)))
        .collect_vec();
    let (mut rows, mut row) = (Rows::open(file, layout, options, Footer::Rows(1))?, StringRecord::new());
    let (mut count, mut is_among_values) = (0, true);
    while rows.next(&mut row)? {
        count += 1;
        is_among_values &= row.get(label).is_some_and(|value| is_typed(value, options));
        for (column, reading, _, sum) in &mut rests {
            *sum += row.get(*column).and_then(|value| number(value, *reading)).unwrap_or(0.0);
        }
    }
    let adds_up =
        rests.iter().any(|(.., claimed, sum)| *sum != 0.0 && (claimed - sum).abs() <= TOLERANCE.max(sum.abs() * 1e-9));
    Ok(Some(count > 0 && (adds_up || is_among_values)))
}
