//! A search of a table's files that sees through their compression, and does not ask Serac.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use datafusion_serac::datafusion::error::Result;
use datafusion_serac::datafusion::parquet::file::reader::{FileReader, SerializedFileReader};
use flate2::read::DeflateDecoder;

const AVRO_MARKER_BYTES: usize = 16;

/// The files at or below `path` that hold `needle`.
pub(super) fn files_holding(path: &Path, needle: &[u8]) -> Result<Vec<PathBuf>> {
    if path.is_dir() {
        let found = fs::read_dir(path)?.map(|entry| files_holding(&entry?.path(), needle));
        return Ok(found.collect::<Result<Vec<_>>>()?.concat());
    }
    let mut bytes = fs::read(path)?;
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("parquet") => bytes.extend(parquet_pages(path)?),
        Some("avro") => bytes.extend(avro_blocks(&bytes)?),
        _ => {}
    }
    Ok(position(&bytes, needle).map(|_| path.into()).into_iter().collect())
}

/// Dictionary pages too.
fn parquet_pages(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (SerializedFileReader::new(File::open(path)?)?, Vec::new());
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group)?;
        for column in 0..group.num_columns() {
            for page in group.get_column_page_reader(column)? {
                bytes.extend_from_slice(page?.buffer());
            }
        }
    }
    Ok(bytes)
}

/// One marker ends the header and every block. A block is two numbers, then deflated records.
fn avro_blocks(file: &[u8]) -> Result<Vec<u8>> {
    let (mut rest, marker) = file.split_at(file.len() - AVRO_MARKER_BYTES);
    let mut bytes = Vec::new();
    while let Some(at) = position(rest, marker) {
        rest = &rest[at + AVRO_MARKER_BYTES..];
        DeflateDecoder::new(after_number(after_number(rest))).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn after_number(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|byte| **byte >= 0x80).count() + 1..]
}

fn position(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    bytes.windows(needle.len()).position(|window| window == needle)
}
