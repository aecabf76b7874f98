//! What a reader may take from a footer that anyone may have written.

use datafusion::common::{Result, exec_err};
use datafusion::parquet::basic::{LogicalType, Type as PhysicalType};
use datafusion::parquet::file::metadata::ParquetMetaData;

/// The reader trusts these numbers, and panics on some wrong ones.
pub(crate) fn check_places(footer: &ParquetMetaData, file_size: u64) -> Result<()> {
    let is_inside = |start: i64, length: i64| start >= 0 && length >= 0 && start as u64 + length as u64 <= file_size;
    for chunk in footer.row_groups().iter().flat_map(|group| group.columns()) {
        let extras = [
            (chunk.column_index_offset(), chunk.column_index_length()),
            (chunk.offset_index_offset(), chunk.offset_index_length()),
            (chunk.bloom_filter_offset(), chunk.bloom_filter_length()),
        ];
        if !is_inside(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()), chunk.compressed_size())
            || !extras.iter().all(|(start, length)| is_inside(start.unwrap_or(0), length.unwrap_or(0).into()))
        {
            return exec_err!("its footer places a part of column {} outside the file", chunk.column_path());
        }
    }
    Ok(())
}

/// DataFusion reads a missing null count as zero, and trusts bounds from before Parquet defined their order.
pub(crate) fn has_sound_statistics(footer: &ParquetMetaData, leaf: usize) -> bool {
    let mut statistics = footer.row_groups().iter().filter_map(|group| group.column(leaf).statistics());
    let column = footer.file_metadata().schema_descr().column(leaf);
    column.physical_type() != PhysicalType::INT96
        && !matches!(column.logical_type_ref(), Some(LogicalType::Geometry(_) | LogicalType::Geography(_)))
        && statistics.all(|own| {
            own.null_count_opt().is_some() && (!own.is_min_max_deprecated() || own.min_bytes_opt().is_none())
        })
}
