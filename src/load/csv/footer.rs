//! Rows that are totals of others: a last one, and subtotals.

use csv::StringRecord;
use datafusion::common::Result;
use itertools::Itertools;

use super::fields::{is_blank, is_typed};
use super::layout::Layout;
use super::rows::{Footer, Rows};
use crate::load::options::FileOptions;
use crate::load::spellings::{READINGS, in_standard_form};
use crate::load::text::TextFile;

const LABELS: [&str; 11] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtsumme", "totale", "totaal", "合计", "合計"];
const SUBTOTAL_LABELS: [&str; 7] =
    ["subtotal", "sub-total", "sub total", "sous-total", "zwischensumme", "小计", "小計"];
/// A sum may have been made before its parts were rounded.
const TOLERANCE: f64 = 0.0101;

pub(super) fn footer_of(options: &FileOptions) -> Footer {
    options.skip_footer.map_or(Footer::IfTotal(is_total), Footer::Rows)
}

/// Nothing says which rows it would add up, so only its label speaks for it.
pub(super) fn may_be_subtotal(row: &StringRecord) -> bool {
    let first = row.as_slice().trim_ascii_start().as_bytes();
    SUBTOTAL_LABELS
        .iter()
        .any(|own| first.get(..own.len()).is_some_and(|start| start.eq_ignore_ascii_case(own.as_bytes())))
}

/// It is one if it has a label, and a number in it adds up or the label is in a column of numbers or dates.
fn is_total(
    file: &TextFile,
    layout: &Layout,
    options: &FileOptions,
    last: &StringRecord,
) -> Result<Option<(bool, &'static str)>> {
    let mut cells = last.iter().enumerate().filter(|(_, value)| !is_blank(value)).collect_vec();
    let Some(&(label, first)) = cells.first() else { return Ok(None) };
    let words = first.trim().trim_end_matches(':').to_lowercase();
    let has_label =
        LABELS.iter().any(|own| words.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with(' ')));
    cells.drain(..usize::from(has_label));
    if (!has_label && label == 0) || cells.is_empty() || !cells.iter().all(|(_, value)| is_typed(value, options)) {
        return Ok(None);
    }
    let number = |value: &str, reading| in_standard_form(value, reading, options)?.text.parse::<f64>().ok();
    let claims = cells.iter().cartesian_product(READINGS);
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
    // `Total Energies` may be a name, and one row its own sum by chance.
    let is_bare = LABELS.contains(&words.as_str());
    let is_sum = adds_up && (is_bare || count > 1);
    Ok(if has_label && count > 0 && (is_sum || (is_bare && is_among_values)) {
        Some((true, "skipped a row of totals; (skip_footer => 0) would keep it"))
    } else if is_bare {
        Some((
            false,
            "this row is read as data, since it is not the sum of the others; (skip_footer => 1) leaves it out",
        ))
    } else {
        is_sum.then_some((
            false,
            "this row is read as data, but may be the sum of the others; (skip_footer => 1) leaves it out",
        ))
    })
}
