//! What a field or a row looks like by itself.

use csv::StringRecord;

use crate::load::options::FileOptions;
use crate::load::spellings::{READINGS, in_standard_form};
use crate::load::values::Kind;

pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";
const COMMENT_STARTS: [&str; 4] = ["#", "//", "--", "```"];
pub(super) const SETTLE_SHAPE: &str =
    "if a title stands above the header, give (skip_rows => 1); if the separator is another, (separator => ';')";

pub(super) fn is_blank(value: &str) -> bool {
    value.trim().is_empty()
}

/// `None` for text, and for what stands for NULL.
pub(super) fn kind_of(value: &str, options: &FileOptions) -> Option<Kind> {
    let kind = |reading| in_standard_form(value, reading, options).map(|own| own.kind);
    READINGS.into_iter().filter_map(kind).find(|kind| !matches!(kind, Kind::Text | Kind::Null))
}

pub(super) fn is_typed(value: &str, options: &FileOptions) -> bool {
    kind_of(value, options).is_some()
}

/// Without the option that says how comments start, only what could be no row of so many fields.
pub(super) fn is_comment(row: &StringRecord, width: usize, options: &FileOptions) -> bool {
    let first = row.get(0).unwrap_or_default();
    match options.comment {
        Some(_) => false,
        None if row.len() == width => width == 1 && first.starts_with("```"),
        None => {
            first.starts_with("# ") || (row.len() == 1 && COMMENT_STARTS.iter().any(|start| first.starts_with(start)))
        }
    }
}
