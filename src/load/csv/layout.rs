//! What the start of a file shows: its separator, its header, and what stands around that.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord};
use datafusion::common::Result;
use itertools::Itertools;

use super::source::Source;
use crate::load::options::{FileOptions, Format};
use crate::load::spellings::{Reading, in_standard_form};
use crate::load::text::{NOT_UTF8, TextFile, counted};
use crate::load::values::Kind;

const SEPARATORS: [u8; 4] = *b",;\t|";
const SNIFFED_BYTES: u64 = 64 << 10;
/// The header is looked for among so many rows.
const SNIFFED_ROWS: usize = 60;
const MOST_COLUMNS: usize = 10_000;
const COMMENT_STARTS: [&str; 4] = ["#", "//", "--", "```"];
const UNITS: &str = "- % $ € £ ¥ ₹ ° °c °f k g mg kg t lb mm cm m km in ft mi m² m³ m2 m3 ml l ms s sec min h hours days years pcs \
    m/s km/h mph w kw kwh v a hz pa hpa kpa bar b kb mb gb eur usd gbp chf jpy";
pub(super) const SETTLE_SHAPE: &str =
    "if a title stands above the header, give (skip_rows => 1); if the separator is another, (separator => ';')";

#[derive(Clone, Debug)]
pub(in crate::load) struct Layout {
    pub(super) separator: u8,
    pub(super) line_end: &'static str,
    /// Whether spaces around the values are only the file's layout.
    pub(super) trims: bool,
    /// The rows before the first one of data, without the empty ones.
    pub(super) leading_rows: usize,
    /// None in a file without any row.
    pub(super) names: Vec<String>,
}

pub(super) fn is_blank(value: &str) -> bool {
    value.trim().is_empty()
}

pub(super) fn is_typed(value: &str, options: &FileOptions) -> bool {
    let kind = |reading| in_standard_form(value, reading, options).map(|own| own.kind);
    [Reading::American, Reading::European]
        .into_iter()
        .filter_map(kind)
        .any(|kind| !matches!(kind, Kind::Text | Kind::Null))
}

/// Without the option, only what could be no row of so many fields.
pub(super) fn is_comment(row: &StringRecord, width: usize, options: &FileOptions) -> bool {
    let first = row.get(0).unwrap_or_default();
    match &options.comment {
        Some(start) => !start.is_empty() && first.starts_with(start),
        None if row.len() == width => width == 1 && first.starts_with("```"),
        None => {
            first.starts_with("# ") || (row.len() == 1 && COMMENT_STARTS.iter().any(|start| first.starts_with(start)))
        }
    }
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|value| !is_blank(value)).count()
}

/// Up to its last field that is not blank.
fn width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|value| is_blank(value)).count()
}

impl Layout {
    /// Says in `notes` what it has passed over.
    pub(super) fn of(file: &TextFile, format: Format, options: &FileOptions, notes: &mut Vec<String>) -> Result<Self> {
        let (mut text, mut start) = (file.open()?, Vec::new());
        text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start).map_err(file.unreadable())?;
        let line_end = match start.iter().position(|byte| *byte == b'\n') {
            Some(at) if at > 0 && start[at - 1] == b'\r' => "\r\n",
            None if start.contains(&b'\r') => "\r",
            _ => "\n",
        };
        let separator = options.separator.or_else(|| separator_of(&start)).unwrap_or(if format == Format::Tsv {
            b'\t'
        } else {
            b','
        });
        let mut layout = Self { separator, line_end, trims: false, leading_rows: 0, names: vec![] };
        let mut reader = layout.reader(std::io::Cursor::new(start).chain(text));
        let mut rows = vec![];
        // Rows that fail to parse are reported by whoever reads them.
        for row in
            reader.byte_records().take(SNIFFED_ROWS * 4).map_while(Result::ok).map(StringRecord::from_byte_record_lossy)
        {
            rows.extend((!is_blank(row.as_slice())).then_some(row));
            if rows.len() == SNIFFED_ROWS {
                break;
            }
        }
        if rows.is_empty() {
            return Ok(layout);
        }
        let at = if options.skip_rows.is_some() { 0 } else { header_row(&rows, options) };
        let at =
            at + rows[at..].iter().take_while(|row| options.comment.is_some() && is_comment(row, 0, options)).count();
        let Some(header) = rows.get(at) else { return Ok(Self { leading_rows: at, ..layout }) };
        let line = header.position().map_or(1, |place| place.line() as usize);
        if header.as_slice().contains(char::REPLACEMENT_CHARACTER) && options.encoding.is_none() {
            return Err(file.error_in_line(line, NOT_UTF8));
        }
        if rows[..at].iter().any(|row| !is_comment(row, header.len(), options) && !row[0].starts_with("sep=")) {
            notes.push(format!(
                "{}: skipped {} above the header; (skip_rows => 0) would keep them",
                file.name,
                counted(at, "row")
            ));
        }
        layout.trims = options.trim.unwrap_or_else(|| header.iter().any(|field| field != field.trim()));
        layout.leading_rows = at;
        if options.header == Some(false) {
            layout.names = (1..=header.len()).map(|number| format!("column{number}")).collect();
        } else {
            layout.names = column_names(header, options).map_err(|problem| file.error_in_line(line, &problem))?;
            let has_units = options.unit_rows.is_none() && is_row_of_units(&rows[at + 1..], options);
            if has_units {
                notes.push(format!(
                    "{}: skipped a row of units below the header; (unit_rows => 0) would keep it",
                    file.name
                ));
            }
            layout.leading_rows += 1usize.saturating_add(options.unit_rows.unwrap_or(has_units.into()));
        }
        match layout.names.len() {
            ..=MOST_COLUMNS => Ok(layout),
            _ => Err(file.error_in_line(1, &format!("a file may have at most {MOST_COLUMNS} columns"))),
        }
    }

    pub(super) fn reader<R: Read>(&self, text: R) -> csv::Reader<Source<R>> {
        let padded = Some(self.separator).filter(|separator| self.trims && *separator != b' ');
        let source = Source::new(text, padded, self.line_end);
        ReaderBuilder::new().delimiter(self.separator).has_headers(false).flexible(true).from_reader(source)
    }
}

fn separator_of(start: &[u8]) -> Option<u8> {
    if let [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] = start {
        return Some(*separator);
    }
    let is_comment = |line: &&[u8]| ["# ", "//", "```"].iter().any(|mark| line.starts_with(mark.as_bytes()));
    let rows = start.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_comment(line)).collect_vec().concat();
    let found = csv_nose::Sniffer::new().sniff_bytes(&rows).ok()?.dialect.delimiter;
    SEPARATORS.contains(&found).then_some(found)
}

/// The first row, unless that is narrower than a later one which is plainly the header.
fn header_row(rows: &[StringRecord], options: &FileOptions) -> usize {
    let is_mark = |row: &StringRecord, width| is_comment(row, width, options) || row[0].starts_with("sep=");
    let widest = rows.iter().filter(|row| !is_mark(row, 0)).map(width).max().unwrap_or(0);
    let is_whole =
        |row: &StringRecord| width(row) == widest && row.iter().take(widest).skip(1).all(|name| !is_blank(name));
    let marks = rows.iter().take_while(|row| is_mark(row, widest)).count();
    let Some(at) = rows.iter().skip(marks).position(is_whole).map(|at| at + marks).filter(|at| *at > marks) else {
        return marks.min(rows.len() - 1);
    };
    let (header, below) = (&rows[at], &rows[at + 1..]);
    let line = |row: &StringRecord| row.position().map_or(0, csv::Position::line);
    let follows_gap = below.first().is_some_and(|next| line(next) > line(&rows[at - 1]) + 2)
        && rows[..at].iter().all(|row| filled(row) == 1);
    let heads_values =
        (0..widest).any(|column| below.iter().any(|row| row.get(column).is_some_and(|value| is_typed(value, options))));
    let is_titled = rows[marks..at].iter().all(|row| filled(row) <= 2.max(widest / 2));
    let are_names = header.iter().all(|name| !is_typed(name, options));
    if options.header != Some(false) && is_titled && are_names && (heads_values || follows_gap) { at } else { marks }
}

/// Whether the first of the rows has only units, each above numbers or dates.
fn is_row_of_units(rows: &[StringRecord], options: &FileOptions) -> bool {
    let [units, below @ ..] = rows else { return false };
    let is_unit = |(column, value): (usize, &str)| {
        let bare = value.trim().trim_matches(['(', ')', '[', ']']).to_lowercase();
        let values = below.iter().filter_map(|row| row.get(column)).filter(|value| !is_blank(value)).collect_vec();
        let is_above_values = !values.is_empty() && values.iter().all(|value| is_typed(value, options));
        bare.is_empty() || (is_above_values && UNITS.split_whitespace().contains(&bare.as_str()))
    };
    units.len() > 1 && units.iter().enumerate().all(is_unit)
}

fn column_names(header: &StringRecord, options: &FileOptions) -> Result<Vec<String>, String> {
    let mut names = header.iter().map(|name| name.trim().to_lowercase()).collect_vec();
    // Spreadsheets pad a row with separators, and so a title too.
    while names.iter().filter(|name| !name.is_empty()).count() > 1 && names.pop_if(|name| name.is_empty()).is_some() {}
    // pandas and R leave the column of row numbers unnamed.
    if names.len() > 1 && names[0].is_empty() && !names[1].is_empty() {
        names[0] = "column1".into();
    }
    if names.iter().any(|name| name.contains('\0')) {
        return Err(NOT_UTF8.replace("windows-1252", "utf-16le"));
    }
    if let Some(index) = names.iter().position(String::is_empty) {
        return Err(format!("column {} has no name; {SETTLE_SHAPE}", index + 1));
    }
    if options.header.is_none() && names.iter().all(|name| Kind::of(name) != Kind::Text) {
        return Err(
            "it holds values, not column names; give (header => false), or (header => true) if they are names".into()
        );
    }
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
