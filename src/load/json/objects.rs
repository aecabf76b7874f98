//! Cuts a file into its objects, and mends what hands and scripts add: comments, last commas, and a bare `NaN`.

use std::io::BufRead;

use datafusion::common::Result;

use crate::load::text::{NOT_UTF8, TextFile};

const MOST_OBJECT_BYTES: usize = 256 << 20;
const ENDS_EARLY: &str = "the object ends early";

pub(super) struct Object {
    pub(super) line: usize,
    pub(super) text: String,
    /// Why it is no object, if that is plain already.
    pub(super) problem: Option<&'static str>,
    /// Whether `NaN` or `Infinity` has been put in quotes.
    pub(super) has_non_finite: bool,
}

pub(super) struct Objects<'a> {
    file: &'a TextFile,
    text: Box<dyn BufRead>,
    line: usize,
    is_at_margin: bool,
    /// The lists around the objects that are still open.
    lists: usize,
    pub(super) nulls: usize,
}

impl<'a> Objects<'a> {
    pub(super) fn open(file: &'a TextFile) -> Result<Self> {
        Ok(Self { file, text: Box::new(file.open()?), line: 1, is_at_margin: true, lists: 0, nulls: 0 })
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.text.fill_buf().map_err(self.file.unreadable())?.first().copied())
    }

    /// Every line end comes as `\n`.
    fn take(&mut self) -> Result<Option<u8>> {
        let Some(byte) = self.peek()? else { return Ok(None) };
        self.text.consume(1);
        if byte == b'\r' && self.peek()? == Some(b'\n') {
            self.text.consume(1);
        }
        self.is_at_margin = matches!(byte, b'\r' | b'\n');
        self.line += usize::from(self.is_at_margin);
        Ok(Some(if self.is_at_margin { b'\n' } else { byte }))
    }

    /// Copies up to a byte that `stops`, or a line end.
    fn copy_until(&mut self, into: &mut Vec<u8>, stops: impl Fn(u8) -> bool) -> Result<()> {
        loop {
            let bytes = self.text.fill_buf().map_err(self.file.unreadable())?;
            let length =
                bytes.iter().position(|byte| stops(*byte) || matches!(byte, b'\r' | b'\n')).unwrap_or(bytes.len());
            let is_done = length < bytes.len() || length == 0;
            into.extend_from_slice(&bytes[..length]);
            self.text.consume(length);
            if into.len() > MOST_OBJECT_BYTES {
                return Err(self.file.error_in_line(self.line, "an object may have at most 256 MiB"));
            }
            if is_done {
                return Ok(());
            }
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Object>> {
        loop {
            let (line, is_one_line, mut text) = (self.line, self.is_at_margin && self.lists == 0, vec![]);
            let (problem, has_non_finite) = match self.take()? {
                None if self.lists > 0 => return Err(self.file.error_in_line(line, "the file ends inside its list")),
                None => return Ok(None),
                Some(b' ' | b'\t' | b'\n' | b',') => continue,
                Some(b'[') => {
                    self.lists += 1;
                    continue;
                }
                Some(b']') if self.lists > 0 => {
                    self.lists -= 1;
                    continue;
                }
                Some(b'{') => self.object(&mut text, is_one_line)?,
                Some(first) => {
                    text.push(first);
                    let is_in_list = self.lists > 0 && !b"#/`".contains(&first);
                    self.copy_until(&mut text, |byte| is_in_list && b",]".contains(&byte))?;
                    let is_null = text.trim_ascii().strip_suffix(b",").unwrap_or(text.trim_ascii()) == b"null";
                    self.nulls += usize::from(is_null);
                    if is_null || [&b"#"[..], b"//", b"```"].iter().any(|start| text.starts_with(start)) {
                        continue;
                    }
                    (Some("each row must be a JSON object"), false)
                }
            };
            if text.iter().take(4).any(|byte| *byte == 0) {
                return Err(self.file.error_in_line(line, &NOT_UTF8.replace("windows-1252", "utf-16le")));
            }
            let text = String::from_utf8(text).map_err(|_| self.file.error_in_line(line, NOT_UTF8))?;
            return Ok(Some(Object { line, text, problem, has_non_finite }));
        }
    }

    /// What follows an opening brace. If that `is_at_margin`, so may be the next object's.
    fn object(&mut self, text: &mut Vec<u8>, is_at_margin: bool) -> Result<(Option<&'static str>, bool)> {
        let (mut open, mut has_non_finite) = (vec![b'{'], false);
        text.push(b'{');
        while !open.is_empty() {
            self.copy_until(text, |byte| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']' | b'/' | b'N' | b'I'))?;
            let last = text.trim_ascii_end().last().copied();
            match self.take()? {
                Some(b'"') if self.string(text)? => {}
                None | Some(b'"') => return Ok((Some(ENDS_EARLY), has_non_finite)),
                Some(b'\n')
                    if is_at_margin
                        && open.last() == Some(&b'{')
                        && last != Some(b':')
                        && self.peek()? == Some(b'{') =>
                {
                    return Ok((Some(ENDS_EARLY), has_non_finite));
                }
                Some(b'\n') => text.push(b' '),
                Some(b'/') if self.peek()? == Some(b'/') => self.copy_until(&mut vec![], |_| false)?,
                Some(first @ (b'N' | b'I')) => {
                    let mut word = Vec::from_iter(text.pop_if(|last| *last == b'-'));
                    word.push(first);
                    self.copy_until(&mut word, |byte| !byte.is_ascii_alphabetic())?;
                    let is_number = [&b"NaN"[..], b"Infinity", b"-Infinity"].contains(&&word[..]);
                    let quote = if is_number { &b"\""[..] } else { b"" };
                    text.extend([quote, &word, quote].concat());
                    has_non_finite |= is_number;
                }
                Some(byte) => {
                    if matches!(byte, b'}' | b']') {
                        open.pop();
                        text.truncate(text.trim_ascii_end().len() - usize::from(last == Some(b',')));
                    }
                    open.extend(matches!(byte, b'{' | b'[').then_some(byte));
                    text.push(byte);
                }
            }
        }
        Ok((None, has_non_finite))
    }

    /// What follows an opening quote. Says whether it ends in its line.
    fn string(&mut self, text: &mut Vec<u8>) -> Result<bool> {
        text.push(b'"');
        loop {
            self.copy_until(text, |byte| matches!(byte, b'"' | b'\\'))?;
            let byte = self.take()?.filter(|byte| *byte != b'\n');
            text.extend(byte);
            match byte {
                Some(b'\\') => text.extend(self.take()?),
                end => return Ok(end.is_some()),
            }
        }
    }
}
