//! The rows of a file that may hold one of some values, by the bounds of its row groups and pages.

use datafusion::arrow::array::{Array, ArrayRef, BooleanBufferBuilder, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Field;
use datafusion::common::Result;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::file::metadata::ParquetMetaData;
use itertools::Itertools;

/// `keys` ascend, have no NULL, and are of the type of `field`, which is the file's column `leaf`.
pub(crate) fn rows_that_may_hold(
    footer: &ParquetMetaData,
    leaf: usize,
    field: &Field,
    keys: &ArrayRef,
) -> Result<BooleanBuffer> {
    let bounds = StatisticsConverter::from_column_index(leaf, field, footer.file_metadata().schema_descr())?;
    let groups = footer.row_groups();
    let in_groups = may_hold(keys, &bounds.row_group_mins(groups)?, &bounds.row_group_maxes(groups)?)?;
    let mut rows = BooleanBufferBuilder::new(0);
    for (group, (own, may_hold)) in groups.iter().zip(in_groups).enumerate() {
        let pages = may_hold.then(|| pages_of(footer, &bounds, [group, leaf], keys)).flatten();
        let pages = pages.unwrap_or(vec![(own.num_rows() as usize, may_hold)]);
        pages.into_iter().for_each(|(count, may_hold)| rows.append_n(count, may_hold));
    }
    Ok(rows.finish())
}

/// Each page's number of rows, and whether it may hold a key. `None` without a page index that adds up.
fn pages_of(
    footer: &ParquetMetaData,
    bounds: &StatisticsConverter,
    [group, leaf]: [usize; 2],
    keys: &ArrayRef,
) -> Option<Vec<(usize, bool)>> {
    let (columns, offsets) = (footer.column_index()?, footer.offset_index()?);
    columns.get(group)?.get(leaf)?;
    let starts = offsets.get(group)?.get(leaf)?.page_locations.iter().map(|page| page.first_row_index);
    let edges = starts.chain([footer.row_group(group).num_rows()]).collect_vec();
    let (least, greatest) = (
        bounds.data_page_mins(columns, offsets, [&group]).ok()?,
        bounds.data_page_maxes(columns, offsets, [&group]).ok()?,
    );
    let pages = may_hold(keys, &least, &greatest).ok()?;
    let counts = edges.iter().tuple_windows().map(|(start, end)| (end - start) as usize);
    (edges[0] == 0 && edges.is_sorted() && edges.len() == pages.len() + 1).then(|| counts.zip(pages).collect())
}

/// For each pair of bounds, whether a key lies between them. A NULL bound is unknown.
fn may_hold(keys: &ArrayRef, least: &ArrayRef, greatest: &ArrayRef) -> Result<Vec<bool>> {
    let with = |bounds: &ArrayRef| make_comparator(keys, bounds, SortOptions::default());
    let (with_least, with_greatest) = (with(least)?, with(greatest)?);
    let has_key_inside = |part: usize| {
        let mut search = 0..keys.len();
        while !search.is_empty() {
            match search.start.midpoint(search.end) {
                key if with_least(key, part).is_lt() => search.start = key + 1,
                key if with_greatest(key, part).is_gt() => search.end = key,
                _ => return true,
            }
        }
        false
    };
    Ok((0..least.len()).map(|part| least.is_null(part) || greatest.is_null(part) || has_key_inside(part)).collect())
}
