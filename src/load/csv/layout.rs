//! What the start of a file shows: its separator, its header, and what stands around that.

use std::io::Read;

use csv::StringRecord;
use datafusion::common::Result;
use itertools::Itertools;

use super::fields::{SEPARATORS, is_blank, is_comment};
use super::header::{column_names, header_row, is_row_of_units};
use super::source::Dialect;
use crate::load::options::{FileOptions, Format};
use crate::load::text::{NOT_UTF8, TextFile, counted};

const SNIFFED_BYTES: u64 = 64 << 10;
/// The header is looked for among so many rows.
const SNIFFED_ROWS: usize = 60;
const MOST_COLUMNS: usize = 10_000;

#[derive(Clone, Debug)]
pub(in crate::load) struct Layout {
    pub(super) dialect: Dialect,
    /// The rows before the first one of data, without the empty ones.
    pub(super) leading_rows: usize,
    /// None in a file without any row.
    pub(super) names: Vec<String>,
    /// The file's own names, which the option `columns` may have replaced.
    pub(super) header: Vec<String>,
}

impl Layout {
    /// Says in `notes` what it has passed over.
    pub(super) fn of(file: &TextFile, format: Format, options: &FileOptions, notes: &mut Vec<String>) -> Result<Self> {
        let (mut text, mut start) = (file.open()?, Vec::new());
        text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start).map_err(file.unreadable())?;
        let mut layout =
            Self { dialect: dialect_of(&start, format, options), leading_rows: 0, names: vec![], header: vec![] };
        let mut reader = layout.dialect.reader(std::io::Cursor::new(start).chain(text));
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
        let header = &rows[at];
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
        layout.dialect.trims = options.trim.unwrap_or_else(|| header.iter().any(|field| field != field.trim()));
        layout.leading_rows = at;
        layout.header = match (options.header, options.column_names()) {
            (Some(false), _) => (1..=header.len()).map(|number| format!("column{number}")).collect(),
            (Some(true), Some(_)) => header.iter().map(|name| name.trim().to_lowercase()).collect(),
            _ => {
                column_names(header, &rows[at + 1..], options).map_err(|problem| file.error_in_line(line, &problem))?
            }
        };
        layout.names = options.column_names().unwrap_or_else(|| layout.header.clone());
        if options.header != Some(false) {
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
}

fn dialect_of(start: &[u8], format: Format, options: &FileOptions) -> Dialect {
    let line_end = match start.iter().position(|byte| *byte == b'\n') {
        Some(at) if at > 0 && start[at - 1] == b'\r' => "\r\n",
        None if start.contains(&b'\r') => "\r",
        _ => "\n",
    };
    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    let plain = Dialect {
        separator: options.separator.or_else(|| separator_of(start, options)).unwrap_or(usual),
        quote: options.quote.as_ref().map_or(Some(b'"'), |quote| quote.bytes().next()),
        escape: options.escape.as_ref().and_then(|escape| escape.bytes().next()),
        line_end,
        comment: options.comment.clone(),
        trims: false,
    };
    // Spark and MySQL write \" for a quote.
    let (escaped, is_whole) = (Dialect { escape: Some(b'\\'), ..plain.clone() }, (start.len() as u64) < SNIFFED_BYTES);
    let is_escaped =
        options.escape.is_none() && !plain.explains_quotes(start, is_whole) && escaped.explains_quotes(start, is_whole);
    if is_escaped { escaped } else { plain }
}

fn separator_of(start: &[u8], options: &FileOptions) -> Option<u8> {
    if let [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] = start {
        return Some(*separator);
    }
    let given = options.comment.as_deref().filter(|mark| !mark.is_empty());
    let is_comment =
        |line: &&[u8]| ["# ", "//", "```"].into_iter().chain(given).any(|mark| line.starts_with(mark.as_bytes()));
    let rows = start.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_comment(line)).collect_vec().concat();
    let found = csv_nose::Sniffer::new().sniff_bytes(&rows).ok()?.dialect.delimiter;
    SEPARATORS.contains(&found).then_some(found)
}
