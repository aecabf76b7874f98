//! Telling the header from a title above it, from units below it, and from a first row of data.

use std::ops::RangeInclusive;

use csv::StringRecord;
use itertools::Itertools;

use super::fields::{SEPARATORS, SETTLE_SHAPE, is_blank, is_comment, is_typed, kind_of};
use crate::load::options::FileOptions;
use crate::load::spellings::{Reading, in_standard_form};
use crate::load::text::NOT_UTF8;
use crate::load::values::Kind;

const UNITS: &str = "- % $ € £ ¥ ₹ ° °c °f k g mg kg t lb mm cm m km in ft mi m² m³ m2 m3 ml l ms s sec min h hours days years pcs \
    m/s km/h mph w kw kwh v a hz pa hpa kpa bar b kb mb gb eur usd gbp chf jpy";
/// Numbers that are likely to name columns.
const YEARS: RangeInclusive<u16> = 1900..=2100;

/// The first row, unless that is a comment, or narrower than a later one which is plainly the header.
pub(super) fn header_row(rows: &[StringRecord], options: &FileOptions) -> usize {
    let is_mark = |row: &StringRecord, width| is_comment(row, width, options) || row[0].starts_with("sep=");
    let are_names = |row: &StringRecord| row.iter().all(|name| !is_typed(name, options) || is_year(name));
    let heads_values =
        |at: usize| (0..rows[at].len()).any(|column| kind_in(&rows[at + 1..], column, options).is_some());
    let widest = rows.iter().filter(|row| !is_mark(row, 0)).map(width).max().unwrap_or(0);
    let marks = |width| rows.iter().take_while(|row| is_mark(row, width)).count().min(rows.len() - 1);
    let is_word =
        |name: &str| in_standard_form(name, Reading::American, options).is_some_and(|own| own.kind == Kind::Text);
    // A row such as `# id,name` is the header, unless one follows.
    let first = Some(marks(0))
        .filter(|at| rows[*at].iter().take(widest).all(is_word) && heads_values(*at))
        .unwrap_or_else(|| marks(widest));
    let is_whole =
        |row: &StringRecord| width(row) == widest && row.iter().take(widest).skip(1).all(|name| !is_blank(name));
    let Some(at) = rows.iter().skip(first).position(is_whole).map(|at| at + first).filter(|at| *at > first) else {
        return first;
    };
    let (above, below) = (&rows[first..at], &rows[at + 1..]);
    let line = |row: &StringRecord| row.position().map_or(0, csv::Position::line);
    let follows_gap = below.first().is_some_and(|next| line(next) > line(&rows[at - 1]) + 2);
    let stands_apart = above.iter().all(|row| filled(row) == 1 && (follows_gap || row.len() >= widest.max(3)));
    let is_titled = above.iter().all(|row| filled(row) <= 2.max(widest / 2));
    // Otherwise it is one row with a field too many.
    let sets_width = 2 * below.iter().filter(|row| row.len() >= widest).count() > below.len();
    let is_header = is_titled && sets_width && are_names(&rows[at]) && (heads_values(at) || stands_apart);
    if is_header && options.header != Some(false) { at } else { first }
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|value| !is_blank(value)).count()
}

/// Up to its last field that is not blank.
fn width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|value| is_blank(value)).count()
}

fn is_year(value: &str) -> bool {
    value.trim().parse::<u16>().is_ok_and(|year| YEARS.contains(&year))
}

/// `None` if most of the column's values are text.
fn kind_in(rows: &[StringRecord], column: usize, options: &FileOptions) -> Option<Kind> {
    let values = rows.iter().filter_map(|row| row.get(column)).filter(|value| !is_blank(value)).collect_vec();
    let kinds = values.iter().filter_map(|value| kind_of(value, options)).collect_vec();
    kinds.first().copied().filter(|_| 2 * kinds.len() >= values.len())
}

/// Whether each column of numbers, dates or booleans starts with one more of those.
fn is_like_data(names: &[String], below: &[StringRecord], options: &FileOptions) -> bool {
    let is_alike = |(column, name): (usize, &String)| {
        let kind = kind_in(below, column, options).filter(|_| !name.is_empty())?;
        let heads_others = is_year(name) && !below.iter().filter_map(|row| row.get(column)).all(is_year);
        let is_same = |own: Kind| own.is_number() == kind.is_number() && own.is_time() == kind.is_time();
        Some(!heads_others && kind_of(name, options).is_some_and(is_same))
    };
    let verdicts = names.iter().enumerate().filter_map(is_alike).collect_vec();
    names.iter().all(|name| Kind::of(name) != Kind::Text) || (!verdicts.is_empty() && !verdicts.contains(&false))
}

/// Whether the first of the rows has only units, each above numbers or dates.
pub(super) fn is_row_of_units(rows: &[StringRecord], options: &FileOptions) -> bool {
    let [units, below @ ..] = rows else { return false };
    let is_unit = |(column, value): (usize, &str)| {
        let bare = value.trim().trim_matches(['(', ')', '[', ']']).to_lowercase();
        let values = below.iter().filter_map(|row| row.get(column)).filter(|value| !is_blank(value)).collect_vec();
        let is_above_values = !values.is_empty() && values.iter().all(|value| is_typed(value, options));
        bare.is_empty() || (is_above_values && UNITS.split_whitespace().contains(&bare.as_str()))
    };
    units.len() > 1 && units.iter().enumerate().all(is_unit)
}

pub(super) fn column_names(
    header: &StringRecord,
    below: &[StringRecord],
    options: &FileOptions,
) -> Result<Vec<String>, String> {
    let mut names = header.iter().map(|name| name.trim().to_owned()).collect_vec();
    // Spreadsheets pad a row with separators, and so a title too.
    while names.iter().filter(|name| !name.is_empty()).count() > 1 && names.pop_if(|name| name.is_empty()).is_some() {}
    // pandas and R leave the column of row numbers unnamed.
    if names.len() > 1 && names[0].is_empty() && !names[1].is_empty() {
        names[0] = "column1".into();
    }
    if names.iter().any(|name| name.contains('\0')) {
        return Err(NOT_UTF8.replace("windows-1252", "utf-16le"));
    }
    if options.header.is_none() && is_like_data(&names, below, options) {
        return Err(
            "it holds values, not column names; give (header => false), or (header => true) if they are names".into()
        );
    }
    if let Some(index) = names.iter().position(String::is_empty) {
        return Err(format!("column {} has no name; {SETTLE_SHAPE}", index + 1));
    }
    let names = names.iter().map(|name| name.to_lowercase()).collect_vec();
    if let ([only], None) = (names.as_slice(), options.separator)
        && only.bytes().any(|byte| SEPARATORS.contains(&byte))
    {
        return Err(format!("the header is the one column \"{only}\"; {SETTLE_SHAPE}"));
    }
    match names.iter().duplicates().next() {
        Some(twice) => {
            Err(format!("two columns are named \"{twice}\"; read it with (header => false, skip_rows => 1)"))
        }
        None => Ok(names),
    }
}
