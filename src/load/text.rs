//! A file's text, read on a thread of its own.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::ObjectStoreExt;
use tokio::runtime::Handle;

use super::options::FileOptions;
use crate::runtime::unreadable;
use crate::storage::Object;

pub(super) const NOT_UTF8: &str = "the text is not UTF-8; give its encoding, as in (encoding => 'windows-1252')";

const LONGEST_QUOTE: usize = 60;

#[derive(Clone, Debug)]
pub(super) struct TextFile {
    object: Object,
    pub(super) name: String,
    compression: FileCompressionType,
    encoding: Option<&'static Encoding>,
    skipped_lines: usize,
}

impl TextFile {
    pub(super) fn new(compression: FileCompressionType, object: Object, name: String, options: &FileOptions) -> Self {
        let encoding = options.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
        Self { object, name, compression, encoding, skipped_lines: options.skip_rows.unwrap_or(0) }
    }

    /// What follows the skipped lines. Bytes that should be UTF-8 and are not come as they are.
    pub(super) fn open(&self) -> Result<impl BufRead + use<>> {
        let runtime = Handle::current();
        let parts =
            runtime.block_on(self.object.store.get(&self.object.path)).map_err(self.unreadable())?.into_stream();
        let bytes = self.compression.convert_read(Download { runtime, parts, part: Bytes::new() })?;
        let text =
            DecodeReaderBytesBuilder::new().encoding(self.encoding).utf8_passthru(true).strip_bom(true).build(bytes);
        let mut text = BufReader::with_capacity(1 << 16, text);
        for _ in 0..self.skipped_lines {
            if text.skip_until(b'\n').map_err(self.unreadable())? == 0 {
                break;
            }
        }
        Ok(text)
    }

    pub(super) fn unreadable<E: Into<DataFusionError>>(&self) -> impl Fn(E) -> DataFusionError {
        move |error| unreadable(&self.name)(error)
    }

    /// `line` counts from 1, after the skipped lines.
    pub(super) fn line(&self, line: usize) -> usize {
        line.saturating_add(self.skipped_lines)
    }

    pub(super) fn place(&self, line: usize) -> String {
        format!("{}, line {}", self.name, self.line(line))
    }

    pub(super) fn error_in_line(&self, line: usize, problem: &str) -> DataFusionError {
        exec_datafusion_err!("{}: {problem}", self.place(line))
    }
}

/// For a message.
pub(super) fn quoted(value: &str) -> String {
    format!("'{}'", value.chars().take(LONGEST_QUOTE).collect::<String>())
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

struct Download {
    runtime: Handle,
    parts: BoxStream<'static, object_store::Result<Bytes>>,
    part: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.part.is_empty() {
            match self.runtime.block_on(self.parts.try_next())? {
                Some(part) => self.part = part,
                None => return Ok(0),
            }
        }
        self.part.split_to(buffer.len().min(self.part.len())).as_ref().read(buffer)
    }
}
