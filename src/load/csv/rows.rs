//! The rows of one file, without its header, its comments and its empty rows.

use std::collections::VecDeque;
use std::io::Read;

use csv::StringRecord;
use datafusion::common::Result;
use itertools::Itertools;

use super::layout::{Layout, SETTLE_SHAPE, is_blank, is_comment};
use super::source::{END_MARK, Source};
use crate::load::options::FileOptions;
use crate::load::text::{NOT_UTF8, TextFile, counted};

/// Reads the rows above a last one, to say whether that is their total.
pub(super) type TotalTest = fn(&TextFile, &Layout, &FileOptions, &StringRecord) -> Result<Option<bool>>;

pub(super) struct Rows<'a> {
    file: &'a TextFile,
    layout: &'a Layout,
    options: &'a FileOptions,
    reader: csv::Reader<Source<Box<dyn Read>>>,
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
        let reader = layout.reader(Box::new(file.open()?) as Box<dyn Read>);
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
        self.note = verdict.map(|is_total| match is_total {
            true => format!("{place}: skipped a row of totals; (skip_footer => 0) would keep it"),
            false => format!("{place}: this row is read as data, since it is not the sum of the others; (skip_footer => 1) leaves it out"),
        });
        self.ahead.truncate(usize::from(verdict != Some(true)));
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
            let line = match self.layout.line_end {
                "\r" => self.filled + self.blank + 1,
                end => {
                    (self.reader.position().line() as usize).saturating_sub(breaks + usize::from(end == "\n")).max(1)
                }
            };
            match outcome {
                Ok(true) if row.len() == 1 && row.as_slice() == END_MARK => {}
                Ok(true) if row.as_slice().ends_with(END_MARK) => {
                    let line = (self.reader.position().line() as usize).saturating_sub(breaks);
                    return Err(self.file.error_in_line(line, "a quote is never closed"));
                }
                Ok(true) if is_blank(row.as_slice()) => self.blank += 1,
                Ok(true) => {
                    (self.filled, self.breaks_inside) = (self.filled + 1, self.breaks_inside + breaks);
                    if self.filled <= self.layout.leading_rows {
                        continue;
                    }
                    if !is_comment(row, self.layout.names.len(), self.options) {
                        row.set_position(Some(csv::Position::new().set_line(line as u64).clone()));
                        return Ok(true);
                    }
                    self.comments += 1;
                }
                Ok(false) => return Ok(false),
                Err(csv::ErrorKind::Io(error)) => return Err(self.file.unreadable()(error)),
                Err(_) => return Err(self.file.error_in_line(line, NOT_UTF8)),
            }
        }
    }

    /// What is wrong with a row's number of fields, and what would mend it.
    pub(super) fn misshapen(&self, row: &StringRecord) -> Option<(String, String)> {
        let expected = self.layout.names.len();
        let remedy = match row.len() < expected {
            true if self.options.null_padding => return None,
            true => format!("if the last fields are left out, give (null_padding => true); {SETTLE_SHAPE}"),
            false if row.iter().skip(expected).all(is_blank) => return None,
            false => SETTLE_SHAPE.into(),
        };
        Some((format!("it has {}, but the first row has {expected}", counted(row.len(), "field")), remedy))
    }

    pub(super) fn text_of(&self, row: &StringRecord) -> String {
        let separator = char::from(self.layout.separator);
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
    pub(super) fn skipped(&self) -> [(usize, &'static str); 2] {
        let lines = self.reader.position().line() as usize - 1;
        [
            (lines.saturating_sub(self.filled + self.breaks_inside).max(self.blank), "empty row"),
            (self.comments, "comment"),
        ]
    }
}
