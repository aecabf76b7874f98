//! Avro's object container files.
//!
//! Only the codec `deflate` is known to every engine, and it has no checksum. But a writer chooses its own sync marker,
//! so ours ends in a checksum of the rest of the file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{Read, Write};

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde_json::Value;

use super::decoder::Decoder;
use super::encoder::Encoder;
use super::schema::AvroType;

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_MARKER: AvroType = AvroType::Fixed(16);
const CHECKED_MARKER: &[u8; 12] = b"serac.crc32:";
const MAX_BLOCK_BYTES: usize = 1 << 30;

pub(crate) struct AvroFile<'a> {
    header: HashMap<&'a str, &'a [u8]>,
    sync_marker: &'a [u8],
    blocks: Decoder<'a>,
}

impl<'a> AvroFile<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self> {
        let Some(rest) = bytes.strip_prefix(MAGIC) else { return exec_err!("it is not an Avro file") };
        let mut decoder = Decoder::new(rest);
        let mut header = HashMap::new();
        decoder.blocks(|decoder| {
            header.insert(decoder.string(&AvroType::Bytes)?, decoder.bytes(&AvroType::Bytes)?);
            Ok(())
        })?;
        let (head, sync_marker) = (&bytes[..bytes.len() - decoder.rest().len()], decoder.bytes(&SYNC_MARKER)?);
        let block = decoder.rest().strip_suffix(sync_marker).unwrap_or(decoder.rest());
        if sync_marker.starts_with(CHECKED_MARKER) && sync_marker != marker_of(head, block) {
            return exec_err!("it fails its checksum");
        }
        Ok(Self { header, sync_marker, blocks: decoder })
    }

    pub(crate) fn has_header(&self, key: &str) -> bool {
        self.header.contains_key(key)
    }

    pub(crate) fn records<T>(mut self, mut read: impl FnMut(&mut Decoder, &AvroType) -> Result<T>) -> Result<Vec<T>> {
        let schema = serde_json::from_slice(self.header.get("avro.schema").copied().unwrap_or_default())
            .map_err(|error| exec_datafusion_err!("invalid Avro schema: {error}"))?;
        let schema = AvroType::parse(&schema, &mut HashMap::new())?;
        let codec = self.header.get("avro.codec").copied().unwrap_or(b"null");
        let mut records = Vec::new();
        while !self.blocks.rest().is_empty() {
            let count = self.blocks.unsigned(&AvroType::Varint)?;
            let block = decompress(codec, self.blocks.bytes(&AvroType::Bytes)?)?;
            let mut decoder = Decoder::new(&block);
            decoder.repeat(count, |decoder| {
                records.push(read(decoder, &schema)?);
                Ok(())
            })?;
            if !decoder.rest().is_empty() || self.blocks.bytes(&SYNC_MARKER)? != self.sync_marker {
                return exec_err!("an Avro block is corrupt");
            }
        }
        Ok(records)
    }
}

fn decompress<'a>(codec: &[u8], block: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    let limit = MAX_BLOCK_BYTES as u64;
    let mut output = Vec::new();
    match codec {
        b"null" => return Ok(block.into()),
        b"deflate" => drop(DeflateDecoder::new(block).take(limit).read_to_end(&mut output)?),
        b"zstandard" => drop(zstd::Decoder::new(block)?.take(limit).read_to_end(&mut output)?),
        b"snappy" => {
            let corrupt = || exec_datafusion_err!("a Snappy block is corrupt");
            let (data, checksum) = block.split_last_chunk().ok_or_else(corrupt)?;
            snap::raw::decompress_len(data).ok().filter(|len| *len <= MAX_BLOCK_BYTES).ok_or_else(corrupt)?;
            output = snap::raw::Decoder::new().decompress_vec(data).map_err(|_| corrupt())?;
            if crc32fast::hash(&output) != u32::from_be_bytes(*checksum) {
                return Err(corrupt());
            }
        }
        other => return exec_err!("unsupported Avro codec '{}'", String::from_utf8_lossy(other)),
    }
    Ok(output.into())
}

/// Encodes `records` as a deflated container file of one block, so that no cut of it but the bare
/// header looks whole.
pub(crate) fn write_container<T>(
    schema: &Value,
    header: &[(&str, String)],
    records: &[T],
    mut write: impl FnMut(&mut Encoder, &T) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut file = Encoder::default();
    file.fixed(MAGIC);
    let own_header = [("avro.schema", schema.to_string()), ("avro.codec", "deflate".into())];
    file.list(own_header.iter().chain(header), |file, (key, value)| {
        file.bytes(key);
        file.bytes(value);
    });
    if records.is_empty() {
        return Ok([&file.output[..], &marker_of(&file.output, &[])].concat());
    }
    let (mut values, mut block) = (Encoder::default(), Encoder::default());
    records.iter().try_for_each(|record| write(&mut values, record))?;
    let mut deflate = DeflateEncoder::new(Vec::new(), Compression::fast());
    deflate.write_all(&values.output)?;
    block.unsigned(records.len() as u64);
    block.bytes(deflate.finish()?);
    let marker = marker_of(&file.output, &block.output);
    Ok([&file.output[..], &marker, &block.output, &marker].concat())
}

/// Whether Serac wrote the file.
pub(crate) fn is_own_avro(bytes: &[u8]) -> bool {
    bytes.last_chunk::<16>().is_some_and(|marker| marker.starts_with(CHECKED_MARKER))
}

fn marker_of(head: &[u8], block: &[u8]) -> Vec<u8> {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(head);
    checksum.update(block);
    [&CHECKED_MARKER[..], &checksum.finalize().to_be_bytes()].concat()
}
