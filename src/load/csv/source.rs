//! A file's text as the CSV parser gets it.

use std::io::{self, Read};

/// Follows the text, as a blank row. The parser accepts an unclosed quote, whose field then ends with this.
pub(super) const END_MARK: &str = "\u{2029}";

#[derive(Clone, Copy, PartialEq)]
enum Place {
    FieldStart,
    Unquoted,
    Quoted,
    AfterQuote,
}

pub(super) struct Source<R> {
    text: R,
    /// The separator, if the spaces after it are to go, so that a quote may follow them.
    padded: Option<u8>,
    place: Place,
    line_end: &'static str,
    last: u8,
    ending: Option<io::Cursor<String>>,
}

impl<R: Read> Source<R> {
    pub(super) fn new(text: R, padded: Option<u8>, line_end: &'static str) -> Self {
        Self { text, padded, place: Place::FieldStart, line_end, last: b'\n', ending: None }
    }

    /// Returns the length of what is left.
    fn drop_padding(&mut self, bytes: &mut [u8], separator: u8) -> usize {
        let mut kept = 0;
        for at in 0..bytes.len() {
            let byte = bytes[at];
            self.place = match (self.place, byte) {
                (Place::FieldStart, b' ') => continue,
                (Place::Quoted, b'"') => Place::AfterQuote,
                (Place::Quoted, _) | (Place::FieldStart | Place::AfterQuote, b'"') => Place::Quoted,
                _ if [separator, b'\r', b'\n'].contains(&byte) => Place::FieldStart,
                _ => Place::Unquoted,
            };
            (bytes[kept], kept) = (byte, kept + 1);
        }
        kept
    }
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(ending) = &mut self.ending {
                return ending.read(buffer);
            }
            let length = self.text.read(buffer)?;
            if length == 0 && !buffer.is_empty() {
                let line_end = if matches!(self.last, b'\r' | b'\n') { "" } else { self.line_end };
                self.ending = Some(io::Cursor::new([line_end, END_MARK].concat()));
                continue;
            }
            let kept = self.padded.map_or(length, |separator| self.drop_padding(&mut buffer[..length], separator));
            if let Some(last) = buffer[..kept].last() {
                self.last = *last;
            }
            if kept > 0 || buffer.is_empty() {
                return Ok(kept);
            }
        }
    }
}
