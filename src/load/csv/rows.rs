//! The rows of one file, without its header, its comments and its empty rows.

use std::collections::{HashSet, VecDeque};
use std::io::BufRead;

use csv::StringRecord;
use datafusion::common::Result;
use itertools::Itertools;

use super::fields::{SETTLE_SHAPE, is_blank, is_comment, is_typed};
use super::layout::Layout;
use super::source::{END_MARK, Source};
use crate::load::options::FileOptions;
use crate::load::text::{NOT_UTF8, TextFile, counted};

const SETTLE_QUOTES: &str =
    "if a backslash escapes quotes, give (escape => 'backslash'); if they are plain text, (quote => '')";

/// Reads the rows above a last one, to say whether that is their total, and to give a note on it.
pub(super) type TotalTest = fn(&TextFile, &Layout, &FileOptions, &StringRecord) -> Result<Option<(bool, &'static str)>>;

pub(super) struct Rows<'a> {
    file: &'a TextFile,
    layout: &'a Layout,
    options: &'a FileOptions,
    reader: csv::Reader<Source<Box<dyn BufRead>>>,
    /// Rows are held back until it is known that they are not the footer.
    ahead: VecDeque<StringRecord>,
    spare: StringRecord,
    footer: Footer,
    has_ended: bool,
    /// The rows that were not empty, and the line breaks inside their fields.
    filled: usize,
    breaks_inside: usize,
    blank: usize,
    comments: usize,
    headers: usize,
    /// The lines of the rows in which text follows a closing quote.
    misquoted: HashSet<usize>,
    pub(super) note: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Footer {
    Rows(usize),
    IfTotal(TotalTest),
}

pub(super) fn line_of(row: &StringRecord) -> usize {
    row.position().map_or(1, |place| place.line() as usize)
}

impl<'a> Rows<'a> {
    pub(super) fn open(
        file: &'a TextFile,
        layout: &'a Layout,
        options: &'a FileOptions,
        footer: Footer,
    ) -> Result<Self> {
        let reader = layout.dialect.reader(Box::new(file.open()?) as Box<dyn BufRead>);
        let (ahead, spare) = Default::default();
        Ok(Self {
            file,
            layout,
            options,
            reader,
            ahead,
            spare,
            footer,
            has_ended: false,
            filled: 0,
            breaks_inside: 0,
            blank: 0,
            comments: 0,
            headers: 0,
            misquoted: HashSet::new(),
            note: None,
        })
    }

    pub(super) fn next(&mut self, row: &mut StringRecord) -> Result<bool> {
        let held = if let Footer::Rows(count) = self.footer { count } else { 1 };
        while !self.has_ended && self.ahead.len() <= held {
            let mut next = std::mem::take(&mut self.spare);
            if self.next_of_data(&mut next)? {
                self.ahead.push_back(next);
            } else {
                self.has_ended = true;
                self.drop_footer()?;
            }
        }
        let Some(next) = self.ahead.pop_front() else { return Ok(false) };
        self.spare = std::mem::replace(row, next);
        Ok(true)
    }

    fn drop_footer(&mut self) -> Result<()> {
        let (Footer::IfTotal(test), Some(last)) = (self.footer, self.ahead.back()) else {
            self.ahead.clear();
            return Ok(());
        };
        let (verdict, place) = (test(self.file, self.layout, self.options, last)?, self.file.place(line_of(last)));
        self.note = verdict.map(|(_, note)| format!("{place}: {note}"));
        self.ahead.truncate(usize::from(!verdict.is_some_and(|(is_total, _)| is_total)));
        Ok(())
    }

    fn next_of_data(&mut self, row: &mut StringRecord) -> Result<bool> {
        loop {
            let line_before = self.reader.position().line();
            let outcome = self.reader.read_record(row).map_err(csv::Error::into_kind);
            let breaks = match self.reader.position().line() - line_before {
                1 if self.filled > 0 => 0,
                _ => row.as_slice().matches('\n').count(),
            };
            // The parser stops before the second byte of CRLF, and counts no CR alone.
            let line = match self.layout.dialect.line_end {
                "\r" => self.filled + self.blank + 1,
                end => {
                    (self.reader.position().line() as usize).saturating_sub(breaks + usize::from(end == "\n")).max(1)
                }
            };
            let end = self.reader.position().byte();
            let is_misquoted = self.reader.get_mut().take_strays(end);
            let unclosed = |line| self.file.error_in_line(line, &format!("a quote is never closed; {SETTLE_QUOTES}"));
            // A lone NULL is written "".
            let is_null = self.layout.names.len() == 1 && self.filled >= self.layout.leading_rows && *row == [""][..];
            match outcome {
                Ok(true) if row.len() == 1 && row.as_slice() == END_MARK => {}
                Ok(true) if self.reader.get_ref().has_ended && row.as_slice().ends_with(END_MARK) => {
                    let breaks = row.as_slice().matches('\n').count();
                    return Err(unclosed((self.reader.position().line() as usize).saturating_sub(breaks)));
                }
                // The next quote has been taken for its end, with the rows between them.
                Ok(true) if is_misquoted && breaks > 0 => return Err(unclosed(line)),
                Ok(true) if is_blank(row.as_slice()) && !is_null => self.blank += 1,
                Ok(true) => {
                    (self.filled, self.breaks_inside) = (self.filled + 1, self.breaks_inside + breaks);
                    if self.filled <= self.layout.leading_rows {
                        continue;
                    }
                    if is_comment(row, self.layout.names.len(), self.options) && breaks == 0 {
                        self.comments += 1;
                    } else if self.is_header(row) {
                        self.headers += 1;
                    } else {
                        self.misquoted.extend(is_misquoted.then_some(line));
                        row.set_position(Some(csv::Position::new().set_line(line as u64).clone()));
                        return Ok(true);
                    }
                }
                Ok(false) => return Ok(false),
                Err(csv::ErrorKind::Io(error)) => return Err(self.file.unreadable()(error)),
                Err(_) => return Err(self.file.error_in_line(line, NOT_UTF8)),
            }
        }
    }

    /// Files that were joined repeat it. One word alone may as well be a value.
    fn is_header(&self, row: &StringRecord) -> bool {
        let names = &self.layout.header;
        let is_name = |(value, name): (&str, &String)| {
            value.trim().chars().flat_map(char::to_lowercase).eq(name.chars()) && !is_typed(value, self.options)
        };
        let may_repeat = self.options.header != Some(false) && names.len() > 1;
        may_repeat && row.len() >= names.len() && row.iter().zip(names).all(is_name)
    }

    /// What is wrong with a row's quotes or its number of fields, and what would mend it.
    pub(super) fn misshapen(&self, row: &StringRecord) -> Option<(String, String)> {
        if self.misquoted.contains(&line_of(row)) {
            return Some(("text follows a closing quote".into(), SETTLE_QUOTES.into()));
        }
        let expected = self.layout.names.len();
        let remedy = match row.len() < expected {
            true if self.options.null_padding => return None,
            true if self.has_ended && self.ahead.is_empty() => {
                "if it is a footer, give (skip_footer => 1); if its last fields are left out, (null_padding => true)"
                    .into()
            }
            true => "if its last fields are left out, give (null_padding => true)".into(),
            false if row.iter().skip(expected).all(is_blank) => return None,
            false => SETTLE_SHAPE.into(),
        };
        let measure = if self.options.column_names().is_some() { "the list of columns" } else { "the first row" };
        Some((format!("it has {}, but {measure} has {expected}", counted(row.len(), "field")), remedy))
    }

    pub(super) fn text_of(&self, row: &StringRecord) -> String {
        let separator = char::from(self.layout.dialect.separator);
        let field = |value: &str| {
            if value.contains([separator, '"', '\n', '\r']) {
                format!("\"{}\"", value.replace('"', "\"\""))
            } else {
                value.into()
            }
        };
        row.iter().map(field).join(&separator.to_string())
    }

    /// Once all rows have been read.
    pub(super) fn skipped(&self) -> [(usize, &'static str); 3] {
        let (lines, emptied) = (self.reader.position().line() as usize - 1, self.reader.get_ref().comments);
        [
            (lines.saturating_sub(self.filled + self.breaks_inside + emptied).max(self.blank), "empty row"),
            (self.comments + emptied, "comment"),
            (self.headers, "repeated header"),
        ]
    }
}
