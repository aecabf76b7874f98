//! Gives each page of a column chunk its checksum. The `parquet` crate checks them, but writes none.

use bytes::Bytes;
use datafusion::common::{Result, internal_err};
use datafusion::parquet::basic::PageType;
use datafusion::parquet::column::writer::ColumnCloseResult;
use integer_encoding::VarInt;

use super::thrift::Value;

/// In Thrift, a field starts with a byte whose high half counts on from the id of the one before.
const NEXT_ID: u8 = 0x10;
const NEXT_I32: u8 = NEXT_ID | 5;

/// `pages` are a chunk that has no checksums. The new description has offsets from the start of the new bytes.
pub(super) fn with_checksums(
    mut pages: &[u8],
    mut description: ColumnCloseResult,
) -> Result<(Bytes, ColumnCloseResult)> {
    let (old_length, mut data_pages) = (pages.len(), vec![]);
    let mut chunk = Vec::with_capacity(old_length + old_length / 256 + 64);
    while !pages.is_empty() {
        let (start, whole) = (chunk.len(), pages);
        let fields = Value::take_struct(&mut pages)?;
        // A header starts with the page's type and its two sizes, and the checksum is the fourth field.
        let leading @ [kind, _, stored] = [1, 2, 3].map(|id| fields.field(id).int().unwrap_or_default());
        let (before, after) =
            whole[..whole.len() - pages.len()].split_at(leading.iter().map(|value| 1 + value.required_space()).sum());
        let Some(body) = pages.split_off(..stored as usize) else { return internal_err!("a new page is cut short") };
        let checksum = (crc32fast::hash(body) as i32).encode_var_vec();
        for part in [before, &[NEXT_I32], &checksum, &[after[0] - NEXT_ID], &after[1..], body] {
            chunk.extend_from_slice(part);
        }
        data_pages.extend((kind != PageType::DICTIONARY_PAGE as i64).then_some(start..chunk.len()));
    }

    let locations = description.offset_index.iter_mut().flat_map(|index| &mut index.page_locations);
    for (location, page) in locations.zip(&data_pages) {
        (location.offset, location.compressed_page_size) = (page.start as i64, page.len() as i32);
    }
    let data_start = data_pages.first().map_or(chunk.len(), |page| page.start) as i64;
    let uncompressed_size = description.metadata.uncompressed_size() + (chunk.len() - old_length) as i64;
    let metadata = (description.metadata.into_builder())
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(uncompressed_size)
        .set_dictionary_page_offset((data_start > 0).then_some(0))
        .set_data_page_offset(data_start)
        .build()?;
    let bytes_written = chunk.len() as u64;
    Ok((chunk.into(), ColumnCloseResult { bytes_written, metadata, ..description }))
}
