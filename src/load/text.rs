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

#[derive(Clone, Debug)]
pub(super) struct TextFile {
    object: Object,
    compression: FileCompressionType,
    encoding: Option<&'static Encoding>,
    pub(super) skipped_lines: usize,
}

impl TextFile {
    pub(super) fn new(compression: FileCompressionType, object: Object, options: &FileOptions) -> Self {
        let encoding = options.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
        Self { object, compression, encoding, skipped_lines: options.skip_rows }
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
        move |error| unreadable(&self.object.location())(error)
    }

    /// `line` counts from 1, after the skipped lines.
    pub(super) fn error_in_line(&self, line: usize, problem: &str) -> DataFusionError {
        exec_datafusion_err!("{}, line {}: {problem}", self.object.location(), line.saturating_add(self.skipped_lines))
    }

    /// The line in which the first text after `offset` stands.
    pub(super) fn line_at(&self, offset: u64) -> Result<usize> {
        let (mut line, mut last) = (1, 0);
        for (byte, at) in self.open()?.bytes().zip(0..) {
            match byte? {
                b'\n' if last == b'\r' => last = b'\n',
                end @ (b'\r' | b'\n') => (line, last) = (line + 1, end),
                _ if at >= offset => break,
                other => last = other,
            }
        }
        Ok(line)
    }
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
