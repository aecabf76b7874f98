//! A file's text as the CSV parser gets it. The parser accepts any quotes, so they are checked here.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};

use csv::ReaderBuilder;

/// Follows the text, as a blank row. The field of an unclosed quote ends with this.
pub(super) const END_MARK: &str = "\u{2029}";
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
    pub(super) line_end: &'static str,
    /// What a line that is left out starts with.
    pub(super) comment: Option<String>,
    /// Whether spaces around the values are only the file's layout.
    pub(super) trims: bool,
}

impl Dialect {
    pub(super) fn reader<R: BufRead>(&self, text: R) -> csv::Reader<Source<R>> {
        ReaderBuilder::new()
            .delimiter(self.separator)
            .quoting(self.quote.is_some())
            .quote(self.quote.unwrap_or(b'"'))
            .escape(self.escape)
            .has_headers(false)
            .flexible(true)
            .from_reader(Source::new(text, self.clone()))
    }

    /// Whether each quoted field ends with its quote. The last may be cut off unless the text `is_whole`.
    pub(super) fn explains_quotes(&self, text: &[u8], is_whole: bool) -> bool {
        let mut source = Source::new(text, self.clone());
        io::copy(&mut source, &mut io::sink()).is_ok()
            && source.strays.is_empty()
            && !(is_whole && source.place == Place::Quoted)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    FieldStart,
    Unquoted,
    Quoted,
    AfterEscape,
    AfterQuote,
    AfterQuoteAndSpace,
}

pub(super) struct Source<R> {
    text: R,
    dialect: Dialect,
    place: Place,
    ready: Cursor<Vec<u8>>,
    /// The bytes that came before those that are ready.
    given: u64,
    /// The places of text that follows a closing quote.
    strays: VecDeque<u64>,
    pub(super) comments: usize,
    pub(super) has_ended: bool,
}

impl<R: BufRead> Source<R> {
    fn new(text: R, dialect: Dialect) -> Self {
        let (ready, strays) = Default::default();
        Self { text, dialect, place: Place::FieldStart, ready, given: 0, strays, comments: 0, has_ended: false }
    }

    /// Whether text follows a closing quote before `end`, and after the `end` of the last call.
    pub(super) fn take_strays(&mut self, end: u64) -> bool {
        let count = self.strays.partition_point(|at| *at < end);
        self.strays.drain(..count);
        count > 0
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut bytes = std::mem::take(&mut self.ready).into_inner();
        let is_mid_line = bytes.last().is_some_and(|last| !b"\r\n".contains(last));
        self.given += bytes.len() as u64;
        bytes.clear();
        let (end, mut start) = (if self.dialect.line_end == "\r" { b'\r' } else { b'\n' }, 0);
        while start < CHUNK_BYTES && self.text.read_until(end, &mut bytes)? > 0 {
            start += self.prepare(&mut bytes[start..], self.given + start as u64);
            bytes.truncate(start);
        }
        if bytes.is_empty() {
            bytes = [if is_mid_line { self.dialect.line_end } else { "" }, END_MARK].concat().into();
            self.has_ended = true;
        }
        self.ready = Cursor::new(bytes);
        Ok(())
    }

    /// Empties a comment, and drops padding so that a quote may follow it. Returns the length of what is left.
    fn prepare(&mut self, line: &mut [u8], offset: u64) -> usize {
        let Dialect { separator, quote, escape, trims, .. } = self.dialect;
        if self.place == Place::FieldStart {
            let start = self.dialect.comment.as_deref().unwrap_or_default();
            if !start.is_empty() && line.starts_with(start.as_bytes()) {
                let ending = line.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count();
                line.rotate_right(ending);
                self.comments += 1;
                return ending;
            }
            if !trims && quote.is_none_or(|quote| !line.contains(&quote)) {
                return line.len();
            }
        }
        let mut kept = 0;
        for at in 0..line.len() {
            let byte = line[at];
            self.place = match self.place {
                Place::Quoted if Some(byte) == quote => Place::AfterQuote,
                Place::Quoted if Some(byte) == escape => Place::AfterEscape,
                Place::Quoted | Place::AfterEscape => Place::Quoted,
                Place::FieldStart | Place::AfterQuote if Some(byte) == quote => Place::Quoted,
                _ if byte == separator || byte == b'\r' || byte == b'\n' => Place::FieldStart,
                Place::FieldStart if trims && byte == b' ' => continue,
                Place::FieldStart | Place::Unquoted => Place::Unquoted,
                _ if byte == b' ' => Place::AfterQuoteAndSpace,
                _ => {
                    self.strays.push_back(offset + kept as u64);
                    Place::Unquoted
                }
            };
            (line[kept], kept) = (byte, kept + 1);
        }
        kept
    }
}

impl<R: BufRead> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_ended && self.ready.fill_buf()?.is_empty() {
            self.refill()?;
        }
        self.ready.read(buffer)
    }
}
